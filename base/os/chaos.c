/* Seeded delays at delicate points, and seeded refusals by the system. Only checked builds have
 * this file. */
#include "atomics/futex.h"
#include "atomics/relaxed.h"
#include "base/runtime/check.h"
#include "base/runtime/subsystem.h"
#include "base/util/hash.h"
#include <errno.h>
#include <weft/runtime.h>

static weft__setting seed = {"chaos_seed", WEFT__SETTING_BITS, .live = true}; /* 0: no delays */
/* One request in that many fails, or none if it is 0. */
static weft__setting one_in = {"chaos_failures", WEFT__SETTING_COUNT, 0, UINT32_MAX, .live = true};
static _Atomic int64_t failures;

/* Each thread draws from a stream of its own, and the counts are relaxed, so that the draws do
 * not order the threads. */
static _Thread_local uint64_t stream, stream_seed;
static _Atomic uint64_t streams;

static uint64_t next_draw(void) {
    uint64_t wanted = weft__relaxed_load(&seed.value);
    if (stream_seed != wanted) {
        stream_seed = wanted;
        stream = weft__mix(wanted) ^
                 weft__mix(atomic_fetch_add_explicit(&streams, 1, memory_order_relaxed));
    }
    return weft__random(&stream);
}

__attribute__((noinline)) bool weft__chaos_draw_failure(void) {
    uint64_t odds = weft__relaxed_load(&one_in.value);
    if (!odds || next_draw() % odds != 0) return false;
    atomic_fetch_add_explicit(&failures, 1, memory_order_relaxed);
    errno = ENOMEM;
    return true;
}

__attribute__((noinline)) void weft__chaos_delay(void) {
    if (!weft__relaxed_load(&seed.value)) return;
    uint64_t draw = next_draw(), length = draw >> 32;
    if (draw % 1024 == 0) {
        weft__futex_sleep(weft_now() + length % 200000);
    } else if (draw % 128 == 1) {
        weft__futex_yield();
    } else if (draw % 16 == 2) {
        for (uint64_t spin = length % 128; spin > 0; spin--) weft__cpu_relax();
    }
}

WEFT__REGISTER static void register_subsystem(void) {
    static weft__setting *const settings[] = {&seed, &one_in, NULL};
    static const weft__counter counters[] = {{"chaos.failures", &failures}, {0}};
    static weft__subsystem part = {"chaos", settings, counters};
    weft__subsystem_register(&part);
}
