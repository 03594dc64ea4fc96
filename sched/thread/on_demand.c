/* The loop of a thread that runs on demand. */
#include "sched/thread/on_demand.h"
#include "sched/thread/world.h"
#include <weft/runtime.h>

static void serve(void *arg) {
    weft__on_demand *self = arg;
    for (bool is_last = false; !is_last;) {
        uint32_t seen = self->calls;
        is_last = self->is_ending;
        self->run();
        if (!is_last) weft__futex_wait(&self->calls, seen, WEFT_FOREVER);
    }
}

bool weft__on_demand_start(weft__on_demand *thread) {
    if (!thread->is_started)
        thread->is_started = weft__os_thread_start(&thread->handle, serve, thread,
                                                   (weft__os_thread_options){thread->name}) == 0;
    return thread->is_started;
}

void weft__on_demand_call(weft__on_demand *thread) {
    thread->calls++;
    weft__futex_wake(&thread->calls, 1);
}

static void join(void *thread) { weft__os_thread_join(((weft__on_demand *)thread)->handle); }

void weft__on_demand_stop(weft__on_demand *thread) {
    if (!thread->is_started) return;
    thread->is_ending = true;
    weft__on_demand_call(thread);
    weft__run_safe(join, thread);
    weft__on_demand_forget(thread);
}
