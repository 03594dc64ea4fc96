/* Attaching and detaching threads. */
#include "sched/thread/thread.h"
#include "base/os/pages.h"
#include "base/runtime/subsystem.h"
#include "sched/context/thread_stack.h"
#include "sched/debug/dump_signal.h"
#include "sched/debug/fault.h"
#include "sched/run/atfork_child.h"
#include "sched/run/call.h"
#include "sched/run/last_thread.h"
#include "sched/run/random.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/task_table.h"
#include "sched/thread/world.h"
#include <string.h>
#include <unistd.h>
#include <weft/error.h>
#include <weft/runtime.h>

static weft__thread *_Atomic threads;
__attribute__((used)) _Thread_local weft__thread *weft__current_thread;
static pthread_key_t exit_key;

weft__thread *weft__threads(void) { return threads; }

static void publish(void *record) {
    weft__thread *thread = record;
    thread->next = threads;
    threads = thread;
}

static weft__thread *claim_record(void) {
    for (weft__thread *thread = threads; thread; thread = thread->next)
        if (!thread->in_use && !atomic_exchange(&thread->in_use, true)) return thread;
    weft__thread *thread = weft__pages_map_records(sizeof *thread);
    if (!thread) return NULL;
    thread->in_use = true;
    thread->random = (uintptr_t)thread;
    weft__world_between_stops(publish, thread);
    return thread;
}

/* Ends the critical section that the caller is in. */
static void release_record(weft__thread *thread) {
    weft__world_depart(thread);
    weft__current_thread = NULL;
    weft__interrupt_detach(thread);
    thread->in_use = false;
}

static void note_identity(weft__thread *thread) {
    thread->handle = pthread_self();
    thread->id = gettid();
    clockid_t clock;
    pthread_getcpuclockid(pthread_self(), &clock);
    thread->processor_clock = clock;
}

__attribute__((noinline)) int weft__thread_attach(weft__task_kind kind) {
    weft__thread *thread = claim_record();
    if (!thread) return weft_fail(WEFT_ENOMEM, "out of memory for a thread's record");
    if (weft__thread_stack_adopt(&thread->stack) != 0 ||
        pthread_setspecific(exit_key, thread) != 0 || !weft__interrupt_attach(thread)) {
        thread->in_use = false;
        return weft_fail(WEFT_ENOMEM, "out of memory for attaching a thread");
    }
    note_identity(thread);
    thread->exceptions = NULL;
    thread->is_hidden = false;
    thread->is_worker = kind == WEFT__TASK_WORKER;
    weft__world_arrive(thread);
    weft__current_thread = thread;

    weft_task *own = weft__task_table_take(&thread->task_cache, kind);
    if (!own) {
        release_record(thread);
        return weft_fail(WEFT_ENOMEM, "out of memory for a thread's task");
    }
    weft__random_derive(&own->random, 0, 0);
    own->pins = 1;
    own->stack = &thread->stack;
    weft__relaxed_store_plain(&own->thread, thread);
    thread->task = own;
    thread->own = own;
    weft__critical_end(thread);
    return 0;
}

__attribute__((noinline)) void weft__thread_detach(weft__thread *thread) {
    weft_task *own = thread->own;
    own->pins++; /* so that no destroy function detaches too */
    weft__locals_destroy(own);
    weft__critical_begin(thread);
    weft__relaxed_store_plain(&own->thread, NULL);
    own->stack = NULL;
    thread->task = NULL;
    thread->own = NULL;
    weft__task_table_give(&thread->task_cache, own);
    release_record(thread);
}

static void leave_at_exit(void *unused) {
    (void)unused;
    weft__last_thread_watch();
    weft__thread *thread = weft__thread_self();
    if (!thread) return;
    if (thread->own->region) weft__region_abandon(thread->own);
    weft__thread_detach(thread);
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
    if (task->parallel > 0 || task->pins > 1)
        return weft_fail(WEFT_EBUSY,
                         "the thread is in a loop, a blocking region or a pinned section");
    weft__thread_detach(thread);
    return 0;
}

/* A worker goes on as a plain thread, with no core. */
static void carry_on_alone(weft__thread *thread) {
    note_identity(thread);
    thread->is_worker = thread->tied = false;
    thread->has_core = thread->in_region = false;
    thread->blocked_at = 0;
    thread->woken = NULL;
    thread->bell = 0;
}

/* Its caches may be half changed, so what they held is lost. The deque's pages are not copied. */
static void blank_record(weft__thread *thread) {
    weft__thread *next = thread->next;
    void *heap = thread->heap;
    char *signal_stack = thread->signal_stack;
    size_t from = offsetof(weft__thread, next);
    memset((char *)thread + from, 0, sizeof *thread - from);
    thread->next = next;
    thread->heap = heap;
    thread->signal_stack = signal_stack;
    thread->random = (uintptr_t)thread;
}

static void forget_other_threads(void) {
    for (weft__thread *thread = threads; thread; thread = thread->next) {
        weft__deque_forget(&thread->deque);
        thread->signal = thread->pose = 0; /* a dump may have been at any record, even a free one */
        if (thread == weft__thread_self()) {
            carry_on_alone(thread);
        } else if (thread->in_use) {
            blank_record(thread);
        }
    }
}

WEFT__ATFORK(.child = forget_other_threads)

static int start(void) {
    int error = weft__dump_signal_listen();
    if (error) return error;
    if (pthread_key_create(&exit_key, leave_at_exit) != 0)
        return weft_fail(WEFT_ENOMEM, "the process has no thread-specific key left");
    weft__interrupt_install();
    weft__faults_watch();
    return 0;
}

static weft__setting *const settings[] = {&weft__stop_signal, &weft__dump_signal, NULL};
weft__subsystem weft__attachment = {"runtime", settings, .permanent = true, .start = start};

WEFT__REGISTER static void register_subsystem(void) {
    weft__subsystem_register(&weft__attachment);
    weft__survivor_register();
}
