/* The list of thread records. A new record is linked in between stops of the world, so the list
 * does not change while a stopper walks it. */
#include "sched/thread/thread.h"
#include "base/os/pages.h"
#include "sched/context/thread_stack.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/unwind_barrier.h"
#include "sched/thread/world.h"
#include <string.h>

static weft__thread *_Atomic threads;
static weft__thread *_Atomic first_in_use;
static weft__spin in_use_lock; /* guards changes of first_in_use; no running thread holds it */
__attribute__((used)) _Thread_local weft__thread *weft__current_thread;

void (*weft__longjmp_checker)(const weft_task *self);

weft__thread *weft__threads(void) { return threads; }
weft__thread *weft__threads_in_use(void) { return first_in_use; }

static void publish(void *record) {
    weft__thread *thread = record;
    thread->next = threads;
    thread->number = thread->next ? thread->next->number + 1 : 0;
    threads = thread;
}

static weft__thread *last_unused(void) {
    weft__thread *last = NULL;
    for (weft__thread *thread = threads; thread; thread = thread->next)
        if (!thread->in_use) last = thread;
    return last;
}

static void note_in_use(weft__thread *thread) {
    weft__spin_lock(&in_use_lock);
    if (!first_in_use || first_in_use->number < thread->number) first_in_use = thread;
    weft__spin_unlock(&in_use_lock);
}

static void give_record(weft__thread *thread) {
    weft__spin_lock(&in_use_lock);
    thread->in_use = false;
    while (first_in_use && !first_in_use->in_use) first_in_use = first_in_use->next;
    weft__spin_unlock(&in_use_lock);
}

static weft__thread *take_record(void) {
    for (weft__thread *unused; (unused = last_unused());)
        if (!atomic_exchange(&unused->in_use, true)) return unused;
    weft__thread *thread = weft__pages_map_records(sizeof *thread);
    if (!thread) return NULL;
    thread->in_use = true;
    thread->fairness.random = (uintptr_t)thread;
    weft__world_between_stops(publish, thread);
    return thread;
}

void weft__thread_note_identity(weft__thread *thread) {
    thread->os.handle = weft__os_thread_self();
    thread->os.id = weft__os_thread_id();
    thread->os.cpu_clock = weft__os_cpu_clock();
}

weft__thread *weft__thread_claim(void) {
    weft__thread *thread = take_record();
    if (!thread) return NULL;
    if (weft__thread_stack_adopt(&thread->stack) != 0 || !weft__interrupt_attach(thread)) {
        give_record(thread);
        return NULL;
    }
    note_in_use(thread);
    weft__thread_note_identity(thread);
    thread->exceptions = NULL;
    weft__world_arrive(thread);
    weft__current_thread = thread;
    return thread;
}

void weft__thread_release(weft__thread *thread) {
    weft__world_depart(thread);
    weft__current_thread = NULL;
    weft__interrupt_detach(thread);
    give_record(thread);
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

static void unlock_in_child(void) { weft__spin_unlock(&in_use_lock); }

WEFT__ATFORK(.child = unlock_in_child)
