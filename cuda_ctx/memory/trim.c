/* The thread that trims the pools. A free starts it. It trims once a second, and ends when a round
 * finds nothing more to do, so an idle process has no such thread.
 *
 * It is not a task, because a program that only uses the GPU runs no scheduler, and an unfinished
 * task refuses a shutdown. It is not attached, and touches no collected object. */
#include "cuda_ctx/memory/trim.h"
#include "atomics/futex.h"
#include "base/os/thread.h"
#include "cuda_ctx/memory/pool.h"
#include "sched/mutator.h"
#include <stdlib.h>
#include <weft/runtime.h>

enum { PERIOD = 1000 * 1000 * 1000 };

/* A free turns the state to WANTED, and each round turns it to RUNNING as it begins. The thread
 * ends only by turning RUNNING to ENDED, so no free goes unseen. */
enum { ENDED, RUNNING, WANTED };
static _Atomic int state;
static _Atomic uint32_t stopping; /* a futex */

static weft__lock lock; /* over the rest */
static weft__os_thread thread;
static bool joinable, stops_at_exit, exiting;

/* False if the thread has been told to stop. */
static bool sleep_for_period(void) {
    uint64_t deadline = weft_now() + PERIOD;
    while (!stopping && weft__futex_wait(&stopping, false, deadline)) continue;
    return !stopping;
}

static void run(void *unused) {
    (void)unused;
    while (sleep_for_period()) {
        state = RUNNING;
        bool unfinished = false;
        for (weft__context *each = weft__contexts; each; each = each->next)
            if (each->slot == 0) unfinished |= weft__pool_trim(each->device);
        if (!unfinished && atomic_compare_exchange_strong(&state, &(int){RUNNING}, ENDED)) break;
    }
}

static void join(void) {
    if (joinable) weft__os_thread_join(thread);
    joinable = false;
}

void weft__trim_stop(void) {
    weft__lock_acquire(&lock);
    stopping = true;
    weft__futex_wake(&stopping, 1);
    join();
    stopping = false;
    state = ENDED;
    weft__lock_release(&lock);
}

/* The driver ends in an exit handler of its own, which is older and so runs after this one. */
static void stop_at_exit(void) {
    if (weft__gpu_forked) return;
    weft__lock_acquire(&lock);
    exiting = true;
    weft__lock_release(&lock);
    weft__trim_stop();
}

/* If the system refuses the thread, the next free tries again. */
static void start(void *unused) {
    weft__lock_acquire(&lock);
    join();
    if (!stops_at_exit) stops_at_exit = atexit(stop_at_exit) == 0;
    joinable = !exiting && weft__os_thread_start(&thread, run, unused,
                                                 (weft__os_thread_options){"weft gpu trim"}) == 0;
    if (!joinable) state = ENDED;
    weft__lock_release(&lock);
}

void weft__trim_later(void) {
    if (state != WANTED && atomic_exchange(&state, WANTED) == ENDED) weft__run_safe(start, NULL);
}
