/* What starts a collection: allocation debt, a request from the host or from the idle thread, or
 * the "gc_every" setting. The thread that takes the lock `collecting` runs the collection itself,
 * so one runs at a time.
 *
 * While some thread cannot be stopped, debt starts no collection, and the heap grows towards its
 * limit. Only a caller that needs the collection waits for that thread. */
#include "gc/trigger.h"
#include "atomics/platform.h"
#include "base/os/module.h"
#include "base/runtime/lock.h"
#include "gc/heap/trim.h"
#include "gc/idle.h"
#include "gc/policy.h"
#include "gc/weak/finalizer_task.h"
#include "sched/mutator.h"
#include "sched/pause.h"
#include "sched/task_state.h"
#include <weft/error.h>
#include <weft/runtime.h>

static weft__lock collecting;
static const weft__thread *_Atomic collector; /* the thread that holds `collecting` */
/* A collection became due in the host's critical section, and should run when the section ends.
 * Functions that use this thread-local are not inlined, because their caller may have changed
 * thread since it computed the address. */
WEFT__THREAD_LOCAL(bool, deferred, false)

/* The value of weft__cycle_awaits_loader for the last wait that this thread was found to cause. */
WEFT__THREAD_LOCAL(uint64_t, caused_wait, 0)

static void do_nothing(void *unused) { (void)unused; }
static void take_and_release_loader_lock(void *unused) { weft__modules_hold(do_nothing, unused); }

/* A deadline of 0 means not to wait. */
static bool try_to_lock(uint64_t deadline) {
    bool locked = weft__lock_try(&collecting) ||
                  (deadline && weft__lock_acquire_until(&collecting, deadline));
    if (locked) collector = weft__thread_self();
    return locked;
}

/* Takes `collecting`, unless that would deadlock. The caller may be in a callback of
 * dl_iterate_phdr, and so hold the dynamic loader's lock, which the current collection is waiting
 * for. glibc does not say who holds that lock, but the lock is recursive. So a caller that can take
 * it three times, while the collection stays in the same wait, must be its owner. */
__attribute__((noinline)) static bool lock_unless_inside_loader(weft__stop_kind stop) {
    enum { BETWEEN_PROBES_NS = 100000000, PROBES = 3 };
    if (*caused_wait() && *caused_wait() == weft__cycle_awaits_loader) return false;
    if (stop == WEFT__STOP_SURELY) weft__world_await_overdue();
    uint64_t seen = 0;
    for (int probes = 0; !try_to_lock(weft_now() + BETWEEN_PROBES_NS);) {
        if (stop != WEFT__STOP_SURELY && weft__world_is_delayed()) return false;
        if (weft__cycle_awaits_loader) weft__run_safe(take_and_release_loader_lock, NULL);
        uint64_t waiting = weft__cycle_awaits_loader;
        probes = waiting && waiting == seen ? probes + 1 : 1;
        seen = waiting;
        if (probes < PROBES) continue;
        *caused_wait() = seen;
        return false;
    }
    return true;
}

/* If the finalizer task fails to start, the next collection or wait for finalizers tries again. */
static void unlock_and_finalize(void) {
    static unsigned generation; /* of the process that last collected */
    bool is_first_in_child = generation != weft__process_generation;
    generation = weft__process_generation;
    collector = NULL;
    weft__lock_release(&collecting);
    /* A child that only allocates starts no subsystem, and would never get its threads back. */
    if (is_first_in_child) weft__subsystems_resume();
    weft__finalizer_task_start();
}

bool weft__may_collect(void) {
    const weft__thread *thread = weft__thread_self();
    return weft__cycle_disabled == 0 && thread->task->head.critical == 0 && collector != thread;
}

bool weft__collect(const weft__cycle_request *request) {
    if (!weft__may_collect() || !lock_unless_inside_loader(request->stop)) return false;
    bool ran = weft__cycle_run(request);
    unlock_and_finalize();
    return ran;
}

void weft__trim_heap(size_t keep) {
    if (!lock_unless_inside_loader(WEFT__STOP_IF_ABLE)) return;
    weft__space_trim(keep);
    unlock_and_finalize();
}

void weft__collect_now(void) {
    if (!weft__may_collect()) return;
    /* The caller is running, so no pause is under way. A collection that is counted after this load
     * therefore began its pause after the call. */
    int64_t before = weft__gc_counts.full_collections;
    if (!lock_unless_inside_loader(WEFT__STOP_SURELY)) return;
    if (weft__gc_counts.full_collections == before)
        weft__cycle_run(&(weft__cycle_request){.full = true});
    unlock_and_finalize();
}

/* A task may do all of its allocating inside the host's critical sections, where it cannot collect.
 * Setting stop_put_off makes weft_gc_critical_end call weft_gc_safepoint, which can. */
__attribute__((noinline)) static void defer_if_in_critical_section(void) {
    weft_task_head *head = &weft__thread_self()->task->head;
    if (head->critical == 0) return;
    *deferred() = true;
    __atomic_store_n(&head->stop_put_off, true, __ATOMIC_RELAXED);
}

/* For "gc_every". Most of these collections are young, because only those expose missed barriers.
 * One that cannot run now stays due. */
static void collect_if_forced(uint64_t every) {
    enum { FULL_EVERY = 4 };
    static _Atomic uint64_t allocations, collections;
    if (++allocations < every) return;
    defer_if_in_critical_section();
    if (!weft__may_collect()) return;
    allocations = 0;
    weft__collect(&(weft__cycle_request){.full = ++collections % FULL_EVERY == 0 ||
                                                 !weft__generations.value});
}

/* If another thread is already starting a collection, a caller with little debt goes on allocating
 * until it is stopped. With more debt it waits, so that the heap cannot outgrow the budget by
 * much. */
void weft__collect_if_due(void) {
    uint64_t every = weft__relaxed_load(&weft__collect_every.value);
    size_t debt = weft__policy_debt();
    if (weft__likely(!every && debt == 0) || weft__subsystem_start(&weft__collector) != 0) return;
    if (every) collect_if_forced(every);
    if (debt == 0 || weft__world_is_delayed()) return;
    defer_if_in_critical_section();
    if (!weft__may_collect()) return;
    if (debt > 1 ? !lock_unless_inside_loader(WEFT__STOP_IF_ABLE) : !try_to_lock(0)) return;
    if (weft__policy_debt() > 0 && !weft__world_is_delayed())
        weft__cycle_run(&(weft__cycle_request){weft__policy_wants_full(), WEFT__STOP_IF_ABLE});
    unlock_and_finalize();
    weft__finalizer_task_keep_up(weft__thread_self()->task);
}

static void collect_on_request(bool full) {
    if (weft__may_hide_frames()) {
        weft__call_hidden(collect_on_request, full);
        return;
    }
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return;
    if (weft__subsystem_start(&weft__collector) == 0) {
        if (full || !weft__generations.value)
            weft__collect_now();
        else
            weft__collect(&(weft__cycle_request){.full = false});
    }
    weft__leave(self);
}

void weft_gc_collect(void) { collect_on_request(true); }
void weft_gc_collect_young(void) { collect_on_request(false); }

static weft__scope_kind disabling = {"weft_gc_disable", weft_gc_enable};

/* An attached caller does not run during a pause, and any later pause sees the count. So no
 * collection frees anything after this returns. */
void weft_gc_disable(void) {
    int error;
    weft_task *self = weft__enter(&error);
    weft__cycle_disabled++;
    if (!self) return;
    weft__scope_begin(self, &disabling);
    weft__leave(self);
}

int weft_gc_enable(void) {
    int count = weft__cycle_disabled;
    while (count > 0 && !atomic_compare_exchange_weak(&weft__cycle_disabled, &count, count - 1))
        continue;
    if (count == 0) return weft_fail(WEFT_EINVAL, "collection is not disabled");
    if (count == 1) weft__idle_note_use();
    weft_task *self = weft__task_self();
    if (self) weft__scope_end(self, &disabling);
    return 0;
}

__attribute__((noinline)) void weft_gc_safepoint(void) {
    weft__thread *thread = weft__thread_self();
    if (!thread) return;
    __atomic_store_n(&thread->task->head.stop_put_off, false, __ATOMIC_RELAXED);
    bool is_wanted = weft__world_wants(thread);
    if (weft__likely(!is_wanted && !*deferred())) return;
    if (weft__may_hide_frames()) {
        weft__call_hidden(weft_gc_safepoint);
        return;
    }
    if (is_wanted) weft__safepoint(thread);
    if (!*deferred()) return;
    *deferred() = false;
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return;
    weft__collect_if_due();
    weft__leave(self);
}

void weft_gc_critical_begin_ffi(weft_task *self) { weft_gc_critical_begin(self); }
void weft_gc_critical_end_ffi(weft_task *self) { weft_gc_critical_end(self); }

WEFT__ATFORK(.lock = &collecting)

WEFT__REGISTER static void register_scope(void) { weft__scope_register(&disabling); }
