/* When collections run, and on whose thread: because they are due, asked for or owed. One runs at a
 * time, and none while collection is disabled. */
#include "gc/trigger.h"
#include "base/os/module.h"
#include "base/runtime/lock.h"
#include "gc/policy.h"
#include "gc/weak/finalizer_task.h"
#include "sched/mutator.h"
#include "sched/pause.h"
#include "sched/task_state.h"
#include <weft/error.h>
#include <weft/runtime.h>

static weft__lock collecting;
static const weft__thread *_Atomic collector; /* the thread that has that lock */
static _Atomic int disabled;
/* A collection, at the end of the critical bracket. What touches it is kept out of line: its caller
 * may have changed thread. */
static _Thread_local bool owed;

static void do_nothing(void *unused) { (void)unused; }
static void pass_loader_lock(void *unused) { weft__modules_hold(do_nothing, unused); }

static bool try_to_lock(uint64_t deadline) {
    bool locked = weft__lock_try(&collecting) ||
                  (deadline && weft__lock_acquire_until(&collecting, deadline));
    if (locked) collector = weft__thread_self();
    return locked;
}

/* False if the caller is in a callback of dl_iterate_phdr, and so has the loader's lock, for which
 * the collection under way is waiting. glibc does not say who has that lock. But it is recursive,
 * so a caller that can take it three times over while the collection stays blocked must be its
 * owner. */
__attribute__((noinline)) static bool lock_unless_inside_loader(void) {
    enum { BETWEEN_LOOKS_NS = 100000000, LOOKS = 3 };
    static _Thread_local uint64_t held_up; /* the wait that this thread was last found to cause */
    if (held_up && held_up == weft__collection_awaits_loader) return false;
    uint64_t seen = 0;
    for (int looks = 0; !try_to_lock(weft_now() + BETWEEN_LOOKS_NS);) {
        if (weft__collection_awaits_loader) weft__run_safe(pass_loader_lock, NULL);
        uint64_t waiting = weft__collection_awaits_loader;
        looks = waiting && waiting == seen ? looks + 1 : 1;
        seen = waiting;
        if (looks < LOOKS) continue;
        held_up = seen;
        return false;
    }
    return true;
}

/* If the task cannot start now, the next collection or a wait for finalizers tries again. */
static void unlock_and_finalize(void) {
    collector = NULL;
    weft__lock_release(&collecting);
    weft__finalizer_task_start();
}

bool weft__collection_is_disabled(void) { return disabled > 0; }

bool weft__may_collect(void) {
    const weft__thread *thread = weft__thread_self();
    return disabled == 0 && thread->task->head.critical == 0 && collector != thread;
}

bool weft__collect(const weft__collection *wanted) {
    if (!weft__may_collect() || !lock_unless_inside_loader()) return false;
    bool ran = weft__collection_run(wanted);
    unlock_and_finalize();
    return ran;
}

void weft__collect_now(void) {
    if (!weft__may_collect()) return;
    /* The caller is running, so no pause is under way: any that is counted later began later. */
    int64_t before = weft__gc_counts.full_collections;
    if (!lock_unless_inside_loader()) return;
    if (weft__gc_counts.full_collections == before)
        weft__collection_run(&(weft__collection){.full = true});
    unlock_and_finalize();
}

/* Forced collections are young ones, which find missed barriers, and now and then full. */
static void collect_if_forced(uint64_t every) {
    enum { FULL_EVERY = 4 };
    static _Atomic uint64_t allocations;
    uint64_t count = ++allocations;
    if (count % every != 0) return;
    weft__collect(
        &(weft__collection){.full = count / every % FULL_EVERY == 0 || !weft__generations.value});
}

/* A task may do all of its allocating inside the bracket. */
__attribute__((noinline)) static void owe_if_in_bracket(void) {
    weft_task_head *head = &weft__thread_self()->task->head;
    if (head->critical == 0) return;
    owed = true;
    __atomic_store_n(&head->stop_put_off, true, __ATOMIC_RELAXED); /* see world.c */
}

/* Whoever finds a collection starting carries on a little, and helps once it is stopped. */
void weft__collect_if_due(void) {
    uint64_t every = weft__relaxed_load(&weft__collect_every.value);
    size_t overdraft = weft__policy_overdraft();
    if (weft__likely(!every && overdraft == 0) || weft__subsystem_start(&weft__collector) != 0)
        return;
    if (every) collect_if_forced(every);
    if (overdraft == 0) return;
    owe_if_in_bracket();
    if (!weft__may_collect()) return;
    if (overdraft > 1 ? !lock_unless_inside_loader() : !try_to_lock(0)) return;
    if (weft__policy_overdraft() > 0)
        weft__collection_run(&(weft__collection){.full = weft__policy_wants_full()});
    unlock_and_finalize();
    weft__finalizer_task_keep_up(weft__thread_self()->task);
}

/* Out of line, so that its frame is in what was wiped. */
__attribute__((noinline)) static void collect_on_request(bool full) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return;
    if (weft__subsystem_start(&weft__collector) == 0) {
        if (full || !weft__generations.value)
            weft__collect_now();
        else
            weft__collect(&(weft__collection){.full = false});
    }
    weft__leave(self);
}

/* Whoever asks expects an object that it has just dropped to go. */
static void wipe_and_collect(bool full) {
    weft__wipe_dead_frames();
    collect_on_request(full);
}

void weft_gc_collect(void) { wipe_and_collect(true); }
void weft_gc_collect_young(void) { wipe_and_collect(false); }

static weft__scope_kind disabling = {"weft_gc_disable", weft_gc_enable};

/* An attached caller cannot be here during a pause, and one that begins later sees the count. */
void weft_gc_disable(void) {
    int error;
    weft_task *self = weft__enter(&error);
    disabled++;
    if (!self) return;
    weft__scope_begin(self, &disabling);
    weft__leave(self);
}

int weft_gc_enable(void) {
    int count = disabled;
    while (count > 0 && !atomic_compare_exchange_weak(&disabled, &count, count - 1)) continue;
    if (count == 0) return weft_fail(WEFT_EINVAL, "collection is not disabled");
    weft_task *self = weft__task_self();
    if (self) weft__scope_end(self, &disabling);
    return 0;
}

__attribute__((noinline)) void weft_gc_safepoint(void) {
    weft__thread *thread = weft__thread_self();
    if (!thread) return;
    __atomic_store_n(&thread->task->head.stop_put_off, false, __ATOMIC_RELAXED); /* see world.c */
    if (weft__world_wants(thread)) weft__safepoint(thread);
    if (!owed) return;
    owed = false;
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return;
    weft__collect_if_due();
    weft__leave(self);
}

/* The assembly keeps the use even when this is inlined at link time. */
void weft_gc_keep_alive(const void *object) { __asm__ volatile("" : : "r"(object) : "memory"); }

WEFT__ATFORK(.lock = &collecting)

WEFT__REGISTER static void register_scope(void) { weft__scope_register(&disabling); }
