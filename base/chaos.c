/* Seeded delays at delicate points. Only checked builds have this file. */
#include "atomics/futex.h"
#include "atomics/relaxed.h"
#include "base/checked.h"
#include "base/part.h"
#include "base/random.h"
#include <weft/runtime.h>

static weft__setting seed = {"chaos_seed", WEFT__SETTING_BITS, .live = true}; /* 0: no delays */

/* Each thread draws from a stream of its own, so that the draws do not order the threads. */
static _Thread_local uint64_t stream, stream_seed;
static _Atomic uint64_t streams;

__attribute__((noinline)) void weft__chaos_delay(void) {
    uint64_t wanted = weft__peek(&seed.value);
    if (!wanted) return;
    if (stream_seed != wanted) {
        stream_seed = wanted;
        stream = weft__mix(wanted) ^ weft__mix(streams++);
    }
    uint64_t draw = weft__random(&stream), length = draw >> 32;
    if (draw % 1024 == 0) {
        weft__futex_sleep(weft_now() + length % 200000);
    } else if (draw % 128 == 1) {
        weft__futex_yield();
    } else if (draw % 16 == 2) {
        for (uint64_t spin = length % 128; spin > 0; spin--) weft__cpu_relax();
    }
}

WEFT__REGISTER static void register_part(void) {
    static weft__setting *const settings[] = {&seed, NULL};
    static weft__part part = {"chaos", settings};
    weft__part_register(&part);
}
