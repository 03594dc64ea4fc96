/* A trim has these stages, in this order:
 *
 *   caches    empties the caches of threads that have been asleep or detached since the last trim
 *   waiters   discards the unused stack pages of tasks that have waited since the last trim
 *   cooling   makes the pools' warm stacks cold (context/stack.c)
 *   chunks    unmaps cold stacks (context/chunk.c)
 *   records   discards the pages of pooled task records (thread/task_table.c)
 *
 * The first two need no clock: one trim marks a thread or a task and asks for another trim, and
 * that one acts if the mark is still there.
 *
 * Only candidates are looked at, so a task that goes on waiting costs nothing after its second
 * trim. A trim clears `wait.is_trim_candidate` and then reads the task's state. A suspension sets
 * the state and then reads `wait.is_trim_candidate`. All four are seq_cst, so either the trim sees
 * the wait, or the task becomes a candidate again. */
#include "sched/run/trim.h"
#include "base/os/pages.h"
#include "base/unwind/backtrace.h"
#include "sched/context/stack_memory.h"
#include "sched/run/cancel.h"
#include "sched/run/suspend.h"
#include "sched/thread/task_table.h"
#include "sched/thread/world.h"
#include <string.h>
#include <weft/runtime.h>

enum { STEP_NS = 150000, WAITERS_AT_ONCE = 32, STACK_BYTES_AT_ONCE = 8 << 20 };

/* Only the service thread uses this. */
static struct {
    enum { NO_TRIM, CACHES, WAITERS, COOLING, CHUNKS, RECORDS } stage;
    weft__thread *next_thread;
    weft__task_walk candidates;
    char *last_window;
} trim;

/* ---- Threads' caches. ---- */

/* The values of a thread's `cache_state`. The thread changes OWNED to RELEASED, and any state but
 * EMPTYING to OWNED. A trim makes the other changes. */
enum { OWNED, RELEASED, RELEASED_AND_MARKED, EMPTYING };

void weft__trim_release_caches(weft__thread *thread) {
    if (!thread->task_cache.first && !weft__stack_cache_is_used(&thread->stack_cache)) return;
    thread->cache_state = RELEASED;
    weft__ask_for_trim();
}

void weft__trim_reacquire_caches(weft__thread *thread) {
    unsigned round = 0;
    for (uint32_t state; (state = thread->cache_state) != OWNED; weft__spin_pause(&round))
        if (state != EMPTYING &&
            atomic_compare_exchange_strong(&thread->cache_state, &state, OWNED))
            return;
}

static bool change_cache_state(weft__thread *thread, uint32_t from, uint32_t to) {
    return thread->cache_state == from &&
           atomic_compare_exchange_strong(&thread->cache_state, &from, to);
}

static void empty_caches_if(weft__thread *thread, uint32_t state) {
    if (!change_cache_state(thread, state, EMPTYING)) return;
    weft__chaos();
    weft__stack_cache_flush(&thread->stack_cache);
    weft__task_table_flush(&thread->task_cache);
    weft__check(thread->cache_state == EMPTYING);
    thread->cache_state = OWNED;
}

/* It also waits for the caches that another thread is emptying. */
static void empty_lent_caches(void) {
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        empty_caches_if(thread, RELEASED);
        empty_caches_if(thread, RELEASED_AND_MARKED);
        for (unsigned round = 0; thread->cache_state == EMPTYING;) weft__spin_pause(&round);
    }
}

WEFT__REGISTER static void register_emptying(void) { weft__empty_lent_caches = empty_lent_caches; }

static bool trim_next_cache(void) {
    weft__thread *thread = trim.next_thread;
    if (!thread) return false;
    trim.next_thread = thread->next;
    empty_caches_if(thread, RELEASED_AND_MARKED);
    if (change_cache_state(thread, RELEASED, RELEASED_AND_MARKED)) weft__ask_for_trim();
    return true;
}

/* ---- The stacks of tasks that have waited long. ---- */

void weft__trim_add_candidate(weft_task *task) {
    task->wait.is_trim_candidate = true;
    weft__task_table_set_candidate(task, true);
    weft__ask_for_trim();
}

/* The flag is tested first, because a write would bring back the page of a discarded record. */
static void remove_candidate(weft_task *task) {
    weft__task_table_set_candidate(task, false);
    if (task->wait.is_trim_candidate) task->wait.is_trim_candidate = false;
}

/* Whether the pages below a suspended stack's pointer are unused. They are in use if the host has
 * switched to a stack of its own, even to one that is a local array on this stack. So the frames
 * must be seen to lead from the pointer to the top. */
static bool is_unused_below_pointer(const weft__stack *stack) {
    static weft__stack_checker checker;
    uintptr_t pointer = (uintptr_t)stack->pointer;
    return weft__stack_contains(stack, stack->pointer) &&
           weft__stack_is_one_chain(&checker, pointer, (uintptr_t)stack->high,
                                    pointer + weft__switch_layout.frame_record,
                                    pointer + weft__switch_layout.size);
}

static void discard_unused_parts(weft_task *const *tasks, size_t count) {
    const weft__stack *batch[WEFT__CHUNK_STACKS];
    size_t used = 0;
    for (size_t index = 0; index < count; index++) __builtin_prefetch(tasks[index]->stack->pointer);
    for (size_t index = 0; index < count; index++) {
        for (const weft__stack *stack = tasks[index]->stack; stack;
             stack = stack->entry ? stack->resumer : NULL) {
            batch[used] = stack;
            if (!is_unused_below_pointer(stack) || ++used < WEFT__CHUNK_STACKS) continue;
            weft__stacks_discard(batch, used);
            used = 0;
        }
    }
    weft__chaos();
    weft__stacks_discard(batch, used);
}

static bool trim_some_waiters(void) {
    weft_task *held[WAITERS_AT_ONCE], *task;
    size_t count = 0, seen = 0, bytes = 0;
    while (seen < WAITERS_AT_ONCE && bytes < STACK_BYTES_AT_ONCE &&
           (task = weft__task_walk_next(&trim.candidates))) {
        seen++;
        remove_candidate(task);
        if (weft__suspend_hold(task)) {
            held[count++] = task;
            bytes += (size_t)(task->stack->high - task->stack->low);
        } else if (weft__suspend_mark(task)) {
            weft__trim_add_candidate(task);
        }
    }
    discard_unused_parts(held, count);
    for (size_t index = 0; index < count; index++) weft__suspend_let_go(held[index]);
    return seen > 0;
}

/* ---- Task records. ---- */

/* A free record may still be linked in a run queue, by a stale offer, or among the undelivered
 * cancellations. The lock shows that the thief who took the last offer has let go of it too. */
static bool is_referenced(weft_task *task) {
    weft__spin_lock(&task->jobs.lock);
    bool is_offered = task->jobs.is_offered;
    weft__spin_unlock(&task->jobs.lock);
    return is_offered || weft__cancel_may_be_undelivered(task);
}

/* ---- Whole trims. ---- */

/* Does a small piece of the current stage. False if there was none left. */
static bool work_on_stage(void) {
    switch (trim.stage) {
    case CACHES: return trim_next_cache();
    case WAITERS: return trim_some_waiters();
    case COOLING: return weft__stacks_cool();
    case CHUNKS: return weft__stacks_unmap();
    default: return weft__task_table_trim(&trim.last_window, is_referenced);
    }
}

bool weft__trim_is_under_way(void) { return trim.stage != NO_TRIM; }

bool weft__trim_step(void) {
    if (trim.stage == NO_TRIM) {
        trim.stage = CACHES;
        trim.next_thread = weft__threads();
        trim.candidates = weft__task_walk_begin(WEFT__TASKS_TO_TRIM);
        trim.last_window = NULL;
    }
    for (uint64_t end = weft_now() + STEP_NS; trim.stage != NO_TRIM && weft_now() < end;)
        if (!work_on_stage()) trim.stage = trim.stage == RECORDS ? NO_TRIM : trim.stage + 1;
    return weft__trim_is_under_way();
}

static void repeat(bool (*step)(void)) {
    for (bool more = true; more;) {
        weft__thread *thread = weft__critical_begin_any();
        more = step();
        weft__critical_end_any(thread);
    }
}

void weft__trim_stacks(void) {
    weft__thread *thread = weft__critical_begin_any();
    empty_lent_caches();
    weft__critical_end_any(thread);
    repeat(weft__stacks_cool);
    repeat(weft__stacks_unmap);
}

void weft__trim_all(void) {
    weft__trim_stacks();
    trim.stage = RECORDS;
    trim.last_window = NULL;
    repeat(work_on_stage);
    trim.stage = NO_TRIM;
}

/* In a child of fork(). Caches that were being emptied are abandoned. */
static void forget_trim(void) {
    trim.stage = NO_TRIM;
    for (weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        if (thread->cache_state != EMPTYING) continue;
        thread->task_cache = (weft__free_list){0};
        memset(&thread->stack_cache, 0, sizeof thread->stack_cache);
        thread->cache_state = OWNED;
    }
}

WEFT__ATFORK(.child = forget_trim)
