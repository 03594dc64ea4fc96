/* Attaching and detaching threads, and what happens when one exits. */
#include "sched/run/attach.h"
#include "base/os/race.h"
#include "sched/run/call.h"
#include "sched/run/queue.h"
#include "sched/run/random.h"
#include "sched/run/scheduler.h"
#include "sched/run/task.h"
#include "sched/run/task_state.h"
#include "sched/run/trim.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/task_table.h"
#include <stdlib.h>
#include <weft/error.h>
#include <weft/runtime.h>

/* ---- A thread's exit. ---- */

/* A process ends with its last thread, but Weft's own threads never end by themselves. So once the
 * main thread has called pthread_exit, this ends the process when only Weft's threads are left and
 * no task is unfinished. The system announces neither, so it polls. */
static void end_process_when_done(void *unused) {
    enum { FIRST_PAUSE_NS = 1000000, LONGEST_PAUSE_NS = 1000000000 };
    (void)unused;
    for (uint64_t pause = FIRST_PAUSE_NS;; pause += pause < LONGEST_PAUSE_NS ? pause : 0) {
        weft__futex_sleep(weft_now() + pause);
        /* A task may start a thread, and a thread a task, so tasks are counted before and after. */
        if (weft__scheduler_count_tasks() > 0) continue;
        weft__host_threads threads = weft__os_host_threads();
        if (threads == WEFT__HOST_THREADS_UNKNOWN) return;
        if (threads == WEFT__HOST_THREADS_ENDED && weft__scheduler_count_tasks() == 0) break;
    }
    weft__race_order_all();
    weft__race_ignore_end(); /* the sanitizer refuses to exit otherwise */
    exit(EXIT_SUCCESS);
}

static void on_thread_exit(void *unused) {
    weft__os_thread watcher;
    if (weft__os_thread_is_main() &&
        weft__os_thread_start(&watcher, end_process_when_done, NULL,
                              (weft__os_thread_options){"weft exit", .is_unawaited = true}) == 0)
        weft__os_thread_detach(watcher);
    (void)unused;
    weft__thread *thread = weft__thread_self();
    if (!thread) return;
    if (thread->own->calls.region) weft__region_abandon(thread->own);
    weft__thread_detach(thread);
}

static weft__exit_hook exit_hook = {on_thread_exit};

static void detach_ended_thread(int id) {
    if (weft__thread_inherit(id)) on_thread_exit(NULL);
}

/* ---- Attaching and detaching. ---- */

__attribute__((noinline)) int weft__thread_attach(weft__task_kind kind) {
    if (!weft__exit_hook_arm(&exit_hook, &exit_hook) &&
        !weft__os_after_thread_exit(detach_ended_thread))
        return weft_fail(WEFT_ENOMEM, "there is no room for a hook at the thread's exit");
    weft__thread *thread = weft__thread_claim();
    if (!thread) return weft_fail(WEFT_ENOMEM, "out of memory for attaching a thread");
    weft__trim_reacquire_caches(thread);
    thread->is_worker = kind == WEFT__TASK_WORKER;
    thread->worker.is_masked = false;

    weft_task *own = weft__task_new_record(thread, kind);
    if (!own) {
        weft__thread_release(thread);
        return weft_fail(WEFT_ENOMEM, "out of memory for a thread's task");
    }
    weft__random_derive(&own->random.stream, 0, 0);
    weft__pin(own);
    own->stack = &thread->stack;
    weft__relaxed_store_plain(&own->thread, thread);
    weft__thread_set_task(thread, own);
    thread->own = own;
    weft__critical_end(thread);
    return 0;
}

__attribute__((noinline)) void weft__thread_detach(weft__thread *thread) {
    weft_task *own = thread->own;
    weft__pin(own); /* so that a destroy function cannot detach the thread too */
    weft__locals_destroy(own);
    weft__critical_begin(thread);
    weft__queue_flush_all(thread);
    weft__thread_deactivate_if(thread, NULL);
    weft__relaxed_store_plain(&own->thread, NULL);
    own->stack = NULL;
    weft__thread_set_task(thread, NULL);
    thread->own = NULL;
    weft__task_table_give(&thread->task_cache, own);
    weft__trim_release_caches(thread);
    weft__thread_release(thread);
}

int weft_thread_attach(void) {
    if (weft__thread_self()) return 0;
    int error = weft__subsystem_start(&weft__attachment);
    return error ? error : weft__thread_attach(WEFT__TASK_THREAD);
}

weft_task *weft_self(void) { return weft_thread_attach() ? NULL : weft__thread_self()->task; }

int weft_thread_detach(void) {
    weft__thread *thread = weft__thread_self();
    if (!thread) return 0;
    weft_task *task = thread->task;
    if (task->stack != &thread->stack)
        return weft_fail(WEFT_EBUSY, "a task or a coroutine cannot detach its thread");
    if (task->jobs.open > 0 || task->calls.pins > 1)
        return weft_fail(WEFT_EBUSY,
                         "the thread is in a loop, a blocking region or a pinned section");
    weft__thread_detach(thread);
    return 0;
}

/* ---- The subsystem. ---- */

static int start(void) {
    weft__interrupt_install();
    return 0;
}

static weft__setting *const settings[] = {&weft__stop_signal, NULL};
weft__subsystem weft__attachment = {"runtime", settings, .permanent = true, .start = start};

WEFT__REGISTER static void register_subsystem(void) {
    weft__subsystem_register(&weft__attachment);
    weft__atfork_child_register();
}

/* debug/ registers itself, and nothing calls it. This reference keeps it in a static link. */
extern weft__subsystem weft__crash_reports;
__attribute__((used)) static const weft__subsystem *const link_debugging = &weft__crash_reports;
