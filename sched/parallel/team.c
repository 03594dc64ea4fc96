/* Teams. Each member but the leader is a thread that attaches as a plain thread does. Teams need no
 * workers, and do not start the scheduler.
 *
 * Time is divided into phases, each of which ends at a barrier or at a region's end. To end one,
 * each member stores the phase's number in a cache line of its own, and the leader reads them all.
 * The leader begins the next phase with one store to `signal`, which all members watch. So a region
 * or a barrier takes two transfers of cache lines in a row, and no line has two writers.
 *
 * No wake-up is lost, because all of these accesses are seq_cst. A member first counts itself in
 * `sleepers`, and the leader first sets `awaited`, and each then tests its condition again. Whoever
 * changes a condition reads those afterwards.
 *
 * The leader takes the cores of all members at once, and gives back at once those that are left at
 * the end. A member that has finished its part and goes to sleep gives its own back earlier.
 * Between regions, members spin without cores, for as long as nothing else needs the processors. */
#include "base/os/race.h"
#include "base/os/thread.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "sched/run/call.h"
#include "sched/run/core.h"
#include "sched/run/monitor.h"
#include "sched/run/queue.h"
#include "sched/run/scheduler.h"
#include "sched/run/suspend.h"
#include "sched/run/task_state.h"
#include "sched/run/worker.h"
#include "sched/thread/hidden.h"
#include "sched/thread/interrupt.h"
#include <stdlib.h>
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/team.h>

enum { COUNT_BITS = 16, DEFAULT_SPIN_NS = 1000000 };

/* `signal` and `cores` each hold a phase and a count. */
static uint64_t pack(uint64_t phase, unsigned count) { return phase << COUNT_BITS | count; }
static uint64_t phase_of(uint64_t word) { return word >> COUNT_BITS; }
static unsigned count_of(uint64_t word) { return word & ((1 << COUNT_BITS) - 1); }

typedef struct member {
    /* Twice the last phase that it has finished, plus one if it has run the deferred function. */
    alignas(WEFT__LINE_PAIR) _Atomic uint64_t arrival;

    alignas(WEFT__LINE_PAIR) weft_task *_Atomic task;
    atomic_bool is_asleep;
    weft_team *team;
    unsigned number;
    weft__os_thread thread;
    void *memory; /* the block that this is in */

    alignas(WEFT__LINE_PAIR) uint64_t phase; /* only the member itself uses these */
    bool has_run_deferred;
    bool is_in_leaders_count; /* it has finished its part, but its core is in `cores` */
} member;

struct weft_team {
    /* The present phase, and how many members take part. A count of 0 tells them all to exit. */
    alignas(WEFT__LINE_PAIR) _Atomic uint64_t signal;
    weft_team_fn *fn;
    void *arg;
    uint8_t inherited;
    _Atomic uint64_t deferred_in; /* the last phase in which weft_team_defer was called */
    weft_team_fn *_Atomic deferred;

    alignas(WEFT__LINE_PAIR) _Atomic unsigned sleepers;
    _Atomic unsigned awaited; /* the member that the leader is asleep for, or 0 */
    weft_task
        *_Atomic leader; /* as in members[0], but a late member may read it as that array moves */
    member **members;
    unsigned member_count;
    uint64_t spin_ns;
    size_t stack_size;
    unsigned generation; /* of the process that has the threads */
    void *memory;

    /* The phase that began the region, and the members' cores that the leader has yet to give back.
     */
    alignas(WEFT__LINE_PAIR) _Atomic uint64_t cores;
    atomic_bool is_busy;
};

/* ---- Spinning. ---- */

static int count_cores(void) {
    int cores = weft__cores();
    return cores > 0 ? cores : weft__scheduler_threads();
}

static bool is_work_waiting(void) {
    return weft__cores() > 0 &&
           (weft__cores_awaited() || weft__queues_first_level() < WEFT__LEVELS);
}

/* `state` holds the time of the first check, above a count of the steps. */
__attribute__((noinline)) static bool may_go_on_spinning(const weft_team *team, uint64_t *state,
                                                         bool is_between_regions) {
    enum { STEP_BITS = 10 };
    uint64_t now = weft_now() << STEP_BITS, steps = *state % (1 << STEP_BITS);
    if (*state == steps) *state += now;
    if ((now - (*state - steps)) >> STEP_BITS >= (team ? team->spin_ns : DEFAULT_SPIN_NS))
        return false;
    /* A leader sets `cores` before it takes them, so they are not counted twice here. */
    int wanted = weft__cores_taken();
    if (is_between_regions && count_of(team->cores) == 0) wanted += (int)count_of(team->signal) - 1;
    if (wanted > count_cores() || is_work_waiting()) return false;
    if (steps < (1 << STEP_BITS) - 1) return true;
    *state -= steps;
    weft__futex_yield(); /* another process may have put two members on one processor */
    return true;
}

static inline bool spin(const weft_team *team, uint64_t *state, bool is_between_regions) {
    enum { STEPS_PER_CHECK = 64 };
    weft__cpu_relax();
    weft__thread *thread = weft__thread_self();
    if (thread && weft__world_wants(thread)) weft__safepoint(thread);
    return (++*state + 1) % STEPS_PER_CHECK != 0 ||
           may_go_on_spinning(team, state, is_between_regions);
}

bool weft_team_spin(const weft_team *team, uint64_t *state) { return spin(team, state, false); }

unsigned weft_cores_available(void) {
    if (is_work_waiting()) return 1;
    const weft__thread *thread = weft__thread_self();
    int idle = weft__cores() > 0 ? weft__cores_idle() : count_cores() - weft__cores_taken();
    int available = idle + (thread && thread->core.is_held);
    return available > 1 ? (unsigned)available : 1;
}

bool weft_in_parallel(void) {
    const weft__thread *thread = weft__thread_self();
    return thread && (thread->is_worker || weft__relaxed_load(&thread->task->jobs.open) > 0);
}

/* ---- Cores. ---- */

static void release_cores(weft__thread *thread, int count) {
    weft__critical_begin(thread);
    weft__cores_release_many(count);
    weft__critical_end(thread);
}

/* While a task is a member, weft_shutdown is refused and a loop leaves the task its core. */
static void enter_region(weft_task *self) {
    weft__relaxed_store(&self->jobs.open, weft__relaxed_load(&self->jobs.open) + 1);
    self->calls.teams++;
    weft__critical_begin(self->thread);
    weft__core_hold(self->thread);
    weft__critical_end(self->thread);
}

/* Returns whether the task no longer holds its core, which the caller must then see released. */
static bool leave_region(weft_task *self) {
    weft__thread *thread = self->thread;
    unsigned open = weft__relaxed_load(&self->jobs.open) - 1;
    bool gives_up_core = open == 0 && !thread->is_worker && thread->core.is_held;
    self->calls.teams--;
    if (gives_up_core) {
        weft__critical_begin(thread);
        atomic_store_explicit(&thread->core.is_held, false, memory_order_release);
        weft__slice_end(thread, NULL);
        weft__critical_end(thread);
    }
    atomic_store_explicit(&self->jobs.open, open, memory_order_release);
    return gives_up_core;
}

/* After a member's part of the region, which began in or before its present phase. */
static void give_core_back(member *self) {
    if (!self->is_in_leaders_count) return;
    self->is_in_leaders_count = false;
    _Atomic uint64_t *cores = &self->team->cores;
    for (uint64_t seen = *cores; phase_of(seen) <= self->phase && count_of(seen) > 0;)
        if (atomic_compare_exchange_weak(cores, &seen, seen - 1)) {
            release_cores(weft__thread_self(), 1);
            return;
        }
}

/* ---- Waiting. ---- */

static bool has_deferred_to_run(const member *self) {
    return self->team->deferred_in == self->phase && !self->has_run_deferred;
}

static uint64_t arrival_of(const member *self) { return 2 * self->phase + self->has_run_deferred; }

/* The leader waits for the member `other`. The rest, which pass NULL, wait for a phase that they
 * take part in. */
static inline bool is_wait_over(const member *self, const member *other) {
    if (has_deferred_to_run(self)) return true;
    if (other) return other->arrival >= arrival_of(self);
    uint64_t signal = self->team->signal;
    unsigned count = count_of(signal);
    return phase_of(signal) > self->phase && (self->number < count || count == 0);
}

static bool has_lost_members(const weft_team *team) {
    return team->generation != weft__process_generation;
}

static int sleep_until_over(member *self, const member *other) {
    weft_team *team = self->team;
    weft_task *task = weft__thread_self()->task;
    give_core_back(self);
    if (other) team->awaited = other->number;
    self->is_asleep = true;
    team->sleepers++;
    while (!is_wait_over(self, other) && !has_lost_members(team))
        weft__suspend_uninterruptibly(
            task, task->calls.teams ? "the members of team" : "a region of team", team);
    team->sleepers--;
    self->is_asleep = false;
    if (other) team->awaited = 0;
    return 0;
}

static inline void await(member *self, const member *other, bool is_between_regions) {
    for (uint64_t state = 0; !is_wait_over(self, other);) {
        if (spin(self->team, &state, is_between_regions)) continue;
        if (weft__may_hide_frames())
            weft__call_hidden(sleep_until_over, self, other);
        else
            sleep_until_over(self, other);
        return;
    }
}

static void wake_sleepers(weft_team *team, unsigned count) {
    if (weft__likely(team->sleepers == 0)) return;
    for (unsigned number = 0; number < count; number++)
        if (team->members[number]->is_asleep) weft__wake(team->members[number]->task);
}

/* ---- Phases. ---- */

static void begin_phase(weft_team *team, unsigned count) {
    member *leader = team->members[0];
    leader->phase++;
    leader->has_run_deferred = false;
    weft__race_release(&team->signal);
    weft__chaos();
    team->signal = pack(leader->phase, count);
    wake_sleepers(team, count > 0 ? count : team->member_count);
}

typedef struct member_call {
    weft_team_fn *fn;
    unsigned number;
    void *arg;
} member_call;

static void make_call(void *arg) {
    const member_call *call = arg;
    call->fn(call->number, call->arg);
}

static void call_host(weft_task *task, weft_team_fn *fn, unsigned number, void *arg) {
    weft__call_behind_barrier(task, make_call, &(member_call){fn, number, arg}, "a team's region");
}

/* A member that has left the region enters it again, on a core that it takes by itself. */
static void run_deferred(member *self) {
    weft_task *task = weft__thread_self()->task;
    bool has_left = task->calls.teams == 0;
    if (has_left) {
        if (!self->is_in_leaders_count) weft__cores_seize_many(1);
        enter_region(task);
    }
    self->has_run_deferred = true;
    weft__race_acquire(&self->team->deferred_in);
    call_host(task, self->team->deferred, self->number, self->team->arg);
    if (has_left && leave_region(task) && !self->is_in_leaders_count)
        release_cores(task->thread, 1);
}

/* On the leader: waits until all members have finished the phase. A member defers before it
 * arrives, so the last test cannot miss that. */
static void gather(weft_team *team, unsigned count) {
    member *self = team->members[0];
    for (unsigned number = 2; number < count; number++) __builtin_prefetch(team->members[number]);
    for (unsigned number = 1; number < count || has_deferred_to_run(self);) {
        if (!has_deferred_to_run(self)) {
            await(self, team->members[number++], false);
            continue;
        }
        run_deferred(self);
        number = 1;
    }
    weft__race_acquire(&team->awaited);
}

/* On any other member: finishes the phase, and waits for the next that it takes part in. Returns
 * the signal that began that one. */
static uint64_t arrive(member *self, bool is_between_regions) {
    weft_team *team = self->team;
    do {
        if (has_deferred_to_run(self)) run_deferred(self);
        weft__race_release(&team->awaited);
        weft__chaos();
        self->arrival = arrival_of(self);
        if (team->awaited == self->number) weft__wake(team->leader);
        await(self, NULL, is_between_regions);
    } while (has_deferred_to_run(self));
    weft__race_acquire(&team->signal);
    uint64_t signal = team->signal;
    self->phase = phase_of(signal);
    self->has_run_deferred = false;
    return signal;
}

void weft_team_barrier(weft_team *team, unsigned number) {
    int error;
    weft_task *self = team ? weft__enter(&error) : NULL;
    if (!self) return;
    if (number > 0) {
        arrive(team->members[number], false);
    } else {
        unsigned count = count_of(weft__relaxed_load(&team->signal));
        gather(team, count);
        begin_phase(team, count);
    }
    weft__leave(self);
}

void weft_team_defer(weft_team *team, weft_team_fn *fn) {
    uint64_t signal = team->signal;
    if (team->deferred_in == phase_of(signal)) return;
    team->deferred = fn;
    weft__race_release(&team->deferred_in);
    team->deferred_in = phase_of(signal);
    wake_sleepers(team, count_of(signal));
}

/* ---- The members' threads. ---- */

/* On the creator's stack. */
typedef struct startup {
    member *self;
    weft__os_thread_traits traits;
    _Atomic uint32_t is_done; /* a futex */
    int error;
} startup;

static void run_member(void *arg) {
    startup *report = arg;
    member *self = report->self;
    weft_team *team = self->team;
    weft__os_thread_set_traits(&report->traits);
    weft__interrupt_unblock();
    weft_task *task = weft_self();
    self->task = task;
    report->error = task ? 0 : WEFT_ENOMEM;
    report->is_done = true;
    weft__futex_wake(&report->is_done, 1);
    if (!task) return;

    weft__race_ignore_end(); /* this thread runs the host's code */
    while (count_of(arrive(self, true)) > 0) {
        self->is_in_leaders_count = false;
        *weft__inherited(task, WEFT__INHERITED_BY_ALL) = team->inherited;
        enter_region(task);
        call_host(task, team->fn, self->number, team->arg);
        if (has_lost_members(team)) exit(EXIT_SUCCESS); /* as a task that has forked does */
        self->is_in_leaders_count = leave_region(task);
    }
    weft__race_ignore_begin();
}

static void start_and_await(void *arg) {
    startup *report = arg;
    member *self = report->self;
    int error =
        weft__os_thread_start(&self->thread, run_member, report,
                              (weft__os_thread_options){"weft member", self->team->stack_size});
    while (!error && !report->is_done) weft__futex_wait(&report->is_done, false, WEFT_FOREVER);
    if (!error && report->error) weft__os_thread_join(self->thread);
    if (error) report->error = WEFT_ERRNO(error);
}

/* Zeroed and aligned to WEFT__LINE_PAIR. *memory is the block to free. */
static void *allocate_apart(size_t size, void **memory) {
    char *block = *memory = weft__alloc(size + WEFT__LINE_PAIR);
    return block ? block + (-(uintptr_t)block % WEFT__LINE_PAIR) : NULL;
}

static int add_member(weft_team *team) {
    void *memory;
    member *made = allocate_apart(sizeof *made, &memory);
    if (!made) return WEFT_ENOMEM;
    made->memory = memory;
    made->team = team;
    made->number = team->member_count;
    made->phase = phase_of(team->signal);
    made->has_run_deferred = true; /* that phase is over */
    startup report = {made, weft__os_thread_get_traits()};
    if (made->number > 0) weft__run_safe(start_and_await, &report);
    if (!report.error) {
        team->members[team->member_count++] = made;
        return 0;
    }
    weft__free(memory);
    return weft_fail(WEFT_ENOMEM, "cannot start a thread for member %u of a team: %s",
                     team->member_count, weft_strerror(report.error));
}

static void join_members(void *arg) {
    const weft_team *team = arg;
    for (unsigned number = 1; number < team->member_count; number++)
        weft__os_thread_join(team->members[number]->thread);
}

static void free_members(weft_team *team) {
    while (team->member_count > 0) weft__free(team->members[--team->member_count]->memory);
}

/* In a child of fork(), the team starts afresh. */
__attribute__((noinline)) static int grow(weft_team *team, unsigned count) {
    if (has_lost_members(team)) {
        free_members(team);
        team->sleepers = team->awaited = 0;
        team->generation = weft__process_generation;
    }
    member **members = weft__resize_no_error((void *)team->members, count * sizeof(member *));
    if (!members) return weft_fail(WEFT_ENOMEM, "out of memory for a team of %u", count);
    team->members = members;
    int error = 0;
    while (!error && team->member_count < count) error = add_member(team);
    return error;
}

int weft_team_new(weft_team **team) { return weft_team_new_with(team, NULL); }

int weft_team_new_with(weft_team **team, const weft_team_options *options) {
    if (!team) return weft_fail(WEFT_EINVAL, "there is no place for the team");
    weft_team_options known = {0};
    void *memory;
    int error = weft__options_read(&known, sizeof known, options, "weft_team_options");
    weft_team *made = *team = error ? NULL : allocate_apart(sizeof *made, &memory);
    if (!made) return error ? error : WEFT_ENOMEM;
    made->memory = memory;
    made->stack_size = known.stack_size;
    made->spin_ns = known.spin_ns ? known.spin_ns : DEFAULT_SPIN_NS;
    made->generation = weft__process_generation;
    return 0;
}

void weft_team_free(weft_team *team) {
    if (!team) return;
    if (team->member_count > 1 && !has_lost_members(team)) {
        begin_phase(team, 0);
        weft__blocking(join_members, team);
    }
    free_members(team);
    weft__free((void *)team->members);
    weft__free(team->memory);
}

/* ---- Regions. ---- */

static int claim(weft_team *team, unsigned count) {
    if (atomic_exchange(&team->is_busy, true) && !has_lost_members(team))
        return weft_fail(WEFT_EBUSY, "the team has a region under way");
    int error = count > team->member_count || has_lost_members(team) ? grow(team, count) : 0;
    if (error) team->is_busy = false;
    return error;
}

int weft_team_begin(weft_team *team, unsigned count, weft_team_fn *fn, void *arg) {
    if (count < 1 || count > WEFT__MOST_WORKERS)
        return weft_fail(WEFT_EINVAL, "a region has 1 to %d members, not %u", WEFT__MOST_WORKERS,
                         count);
    if (count > 1 && (!team || !fn))
        return weft_fail(WEFT_EINVAL, "a region needs a team and a function");
    int error = 0;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    if (team && (error = claim(team, count))) {
        weft__leave(self);
        return error;
    }
    weft__pin(self);
    int cores = (int)count - self->thread->core.is_held;
    if (team) weft__relaxed_store(&team->cores, pack(team->members[0]->phase + 1, count - 1));
    if (cores > 0) weft__cores_seize_many(cores);
    enter_region(self);
    if (!team) return 0;
    if (team->members[0]->task != self) {
        team->members[0]->task = self;
        team->leader = self;
    }
    team->fn = fn;
    team->arg = arg;
    team->inherited = *weft__inherited(self, WEFT__INHERITED_BY_ALL);
    begin_phase(team, count);
    return 0;
}

void weft_team_end(weft_team *team, unsigned count) {
    weft_task *self = weft__thread_self()->task;
    int cores = 0;
    if (team) {
        gather(team, count);
        if (!has_lost_members(team)) cores = (int)count_of(atomic_exchange(&team->cores, 0));
        atomic_store_explicit(&team->is_busy, false, memory_order_release);
    }
    cores += leave_region(self);
    if (cores > 0) release_cores(self->thread, cores);
    weft__unpin(self);
    weft__leave(self);
}

int weft_team_run(weft_team *team, unsigned count, weft_team_fn *fn, void *arg) {
    if (!fn) return weft_fail(WEFT_EINVAL, "a region needs a function");
    int error = weft_team_begin(team, count, fn, arg);
    if (error) return error;
    call_host(weft__thread_self()->task, fn, 0, arg);
    weft_team_end(team, count);
    return 0;
}
