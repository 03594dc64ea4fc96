/* The list of thread records. A new record is linked in between stops of the world, so the list
 * does not change while a stopper walks it. */
#include "sched/thread/thread.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "sched/context/thread_stack.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/unwind_barrier.h"
#include "sched/thread/world.h"
#include <string.h>

static weft__thread *_Atomic threads;
WEFT__CURRENT(weft__thread *, weft__current_thread)
WEFT__CURRENT(weft_task *, weft_running_task)

void (*weft__longjmp_checker)(const weft_task *self);

weft__thread *weft__threads(void) { return threads; }

static void publish(void *record) {
    weft__thread *thread = record;
    thread->next = threads;
    thread->number = thread->next ? thread->next->number + 1 : 0;
    threads = thread;
}

static weft__thread *take_record(void) {
    for (weft__thread *thread = threads; thread; thread = thread->next)
        if (!thread->in_use && !atomic_exchange(&thread->in_use, true)) return thread;
    weft__thread *thread = weft__pages_map_records(sizeof *thread);
    if (!thread) return NULL;
    thread->in_use = true;
    thread->fairness.random = (uintptr_t)thread;
    weft__world_between_stops(publish, thread);
    return thread;
}

void weft__thread_note_identity(weft__thread *thread) {
    thread->os.id = weft__os_thread_id();
    thread->os.cpu_clock = weft__os_cpu_clock();
}

weft__thread *weft__thread_claim(void) {
    weft__thread *thread = take_record();
    if (!thread) return NULL;
    if (weft__thread_stack_adopt(&thread->stack) != 0 || !weft__interrupt_attach(thread)) {
        thread->in_use = false;
        return NULL;
    }
    weft__thread_note_identity(thread);
    thread->exceptions = NULL;
    weft__world_arrive(thread);
    weft__current_write(weft__current_thread, thread);
    return thread;
}

void weft__thread_release(weft__thread *thread) {
    weft__world_depart(thread);
    weft__current_write(weft__current_thread, (weft__thread *)NULL);
    weft__interrupt_detach(thread);
    thread->os.id = 0;
    thread->in_use = false;
}

/* The id changes last. Until then no interrupt succeeds, so no pause scans the old stack. */
bool weft__thread_inherit(int ended_id) {
    weft__thread *thread = threads;
    while (thread && thread->os.id != ended_id) thread = thread->next;
    if (!thread || weft__thread_stack_adopt(&thread->stack) != 0) return false;
    weft__current_write(weft__current_thread, thread);
    weft__thread_set_task(thread, thread->task);
    thread->exceptions = NULL;
    weft__thread_note_identity(thread);
    return true;
}

/* The thread may have been in the middle of changing its caches, so their contents are abandoned.
 * The deques are not cleared here, so that the child does not have to copy their pages. */
void weft__thread_forget(weft__thread *thread) {
    void *heap = thread->heap;
    char *signal_stack = thread->signal_stacks.own;
    size_t from = offsetof(weft__thread, in_use);
    memset((char *)thread + from, 0, sizeof *thread - from);
    thread->heap = heap;
    thread->signal_stacks.own = signal_stack;
    thread->fairness.random = (uintptr_t)thread;
}

/* ---- The list of active threads. A thread that leaves it keeps its `next_active`, and one that
 * joins goes in front. So a reader that holds no lock still meets every thread that stays. ---- */

weft__thread *_Atomic weft__active_threads;
static weft__spin active_lock; /* guards changes of the list */

void weft__thread_activate_slowly(weft__thread *thread) {
    weft__spin_lock(&active_lock);
    if (!thread->is_active) {
        weft__thread *first = weft__active_threads;
        thread->previous_active = NULL;
        thread->next_active = first;
        if (first) first->previous_active = thread;
        weft__active_threads = thread;
        thread->is_active = true;
    }
    weft__spin_unlock(&active_lock);
}

void weft__thread_deactivate_if(weft__thread *thread, bool (*is_dormant)(weft__thread *thread)) {
    weft__spin_lock(&active_lock);
    if (atomic_exchange(&thread->is_active, false)) {
        weft__chaos();
        weft__thread *previous = thread->previous_active, *next = thread->next_active;
        if (is_dormant && !is_dormant(thread)) {
            thread->is_active = true;
        } else {
            *(previous ? &previous->next_active : &weft__active_threads) = next;
            if (next) next->previous_active = previous;
        }
    }
    weft__spin_unlock(&active_lock);
}

/* In a child of fork(), no thread holds a core or has queued work. */
static void forget_active_threads(void) {
    for (weft__thread *thread = threads; thread; thread = thread->next)
        if (thread->is_active) thread->is_active = false;
    weft__active_threads = NULL;
    weft__spin_unlock(&active_lock);
}

WEFT__ATFORK(.child = forget_active_threads)
