/* Chooses the injected delays and failures at random. Only checked builds compile this file. */
#include "base/os/chaos.h"
#include "atomics/cpu.h"
#include "atomics/futex.h"
#include "atomics/platform.h"
#include "atomics/relaxed.h"
#include "base/util/hash.h"
#include <errno.h>
#include <weft/runtime.h>

static const _Atomic uint64_t off;
weft__chaos_controls weft__chaos_control = {&off, &off};

/* Each thread has its own random stream, and the shared counters are relaxed. Otherwise drawing a
 * number would synchronise the threads, and hide races. */
WEFT__THREAD_LOCAL(uint64_t, stream, 0)
WEFT__THREAD_LOCAL(uint64_t, stream_seed, 0)
static _Atomic uint64_t streams;

static uint64_t next_draw(void) {
    uint64_t wanted = weft__relaxed_load(weft__chaos_control.seed);
    if (*stream_seed() != wanted) {
        *stream_seed() = wanted;
        *stream() = weft__mix(wanted) ^
                    weft__mix(atomic_fetch_add_explicit(&streams, 1, memory_order_relaxed));
    }
    return weft__random(stream());
}

__attribute__((noinline)) bool weft__chaos_draw_failure(void) {
    uint64_t odds = weft__relaxed_load(weft__chaos_control.one_in);
    if (!odds || next_draw() % odds != 0) return false;
    atomic_fetch_add_explicit(weft__chaos_control.failures, 1, memory_order_relaxed);
    errno = ENOMEM;
    return true;
}

__attribute__((noinline)) void weft__chaos_delay(void) {
    if (!weft__relaxed_load(weft__chaos_control.seed)) return;
    uint64_t draw = next_draw(), length = draw >> 32;
    if (draw % 1024 == 0) {
        weft__futex_sleep(weft_now() + length % 200000);
    } else if (draw % 128 == 1) {
        weft__futex_yield();
    } else if (draw % 16 == 2) {
        for (uint64_t spin = length % 128; spin > 0; spin--) weft__cpu_relax();
    }
}
