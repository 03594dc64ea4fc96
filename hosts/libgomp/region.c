/* Parallel regions: how many members one gets, which team runs it, and each member's start and end.
 *
 * A plain thread keeps a team for its outermost regions, so threadprivate data persists between
 * them. Host tasks and nested regions borrow theirs from team_pool.c. */
#include "hosts/libgomp/share.h"
#include "hosts/libgomp/task.h"
#include <limits.h>
#include <string.h>

_Thread_local gomp_member *gomp_current;

/* Reading the setting is slow, and it seldom changes. So a thread reads it again only while it runs
 * by itself, and the number of available cores then differs. */
static unsigned threads_setting(bool is_alone) {
    static _Thread_local unsigned cores;
    if (cores && (!is_alone || weft_cores_available() == cores)) return cores;
    int64_t count;
    gomp_check(weft_stat("sched.threads", &count));
    return cores = (unsigned)count;
}

/* ---- Members. ---- */

static inline void set_up_member(gomp_member *self, gomp_team *team, unsigned number) {
    const gomp_region *region = &team->region;
    *self = (gomp_member){team,
                          &self->implicit,
                          team->queues ? &team->queues[number] : NULL,
                          number,
                          .allocator = region->allocator,
                          .implicit = {&region->icvs, .group = region->group}};
}

static inline void begin_member(gomp_member *self, gomp_team *team, unsigned number) {
    set_up_member(self, team, number);
    self->outer = gomp_current;
    gomp_current = self;
    if (gomp_place_count > 0) gomp_bind(self);
    if (gomp_global.displays_affinity) gomp_display_affinity_if_changed();
}

static inline void end_member(gomp_member *self) {
    gomp_task_end(&self->implicit);
    gomp_current = self->outer;
}

static inline void finish_part(gomp_member *self) {
    if (!gomp_has_fast_barriers(self->team) && (self->team->threads || self->team->queues))
        gomp_task_barrier(self);
}

static void run_member(unsigned number, void *arg) {
    gomp_team *team = arg;
    gomp_member self;
    begin_member(&self, team, number);
    if (team->region.loop) gomp_loop_enter(&self, team->region.loop);
    team->region.fn(team->region.data);
    finish_part(&self);
    end_member(&self);
}

/* A member that has finished its part no longer has a record. */
void gomp_help_with_tasks(unsigned number, void *team) {
    if (gomp_current && gomp_current->team == team) {
        gomp_task_barrier(gomp_current);
        return;
    }
    gomp_member self;
    begin_member(&self, team, number);
    gomp_task_barrier(&self);
    end_member(&self);
}

/* Readies the team for another region. Only what has changed is written. */
static void tidy_team(gomp_team *team) {
    while (team->fulfillers > 0) weft_yield();
    if (team->first_share) gomp_shares_free(team);
    if (team->singles) team->singles = 0;
    if (!gomp_global.can_cancel) return;
    team->arrived = 0;
    team->is_canceled = false;
}

/* ---- Initial tasks. ---- */

static void set_up_initial(gomp_initial *initial) {
    *initial = (gomp_initial){.league_size = 1};
    initial->team.region = (gomp_region){.initial = initial,
                                         .allocator = gomp_global.allocator,
                                         .icvs = gomp_global.icvs,
                                         .size = 1};
    set_up_member(&initial->member, &initial->team, 0);
    initial->member.binding.count = gomp_place_count;
}

static void tidy_initial(gomp_initial *initial) {
    gomp_task_end(&initial->member.implicit);
    tidy_team(&initial->team);
    gomp_queues_free(&initial->team);
}

static void destroy_initial(void *arg) {
    gomp_initial *initial = arg;
    tidy_initial(initial);
    gomp_team_free(initial->own_team);
    free(initial);
}

gomp_member *gomp_initial_member(void) {
    static const weft_local key = {destroy_initial};
    gomp_initial *initial = weft_local_get(&key);
    if (!initial) {
        set_up_initial(initial = gomp_allocate(1, sizeof *initial, alignof(gomp_initial)));
        gomp_check(weft_local_set(&key, initial));
    }
    return &initial->member;
}

/* The pin keeps a host task on the thread whose gomp_current this sets. */
void gomp_run_as_initial(void (*fn)(void *data), void *data, unsigned thread_limit) {
    gomp_initial initial;
    set_up_initial(&initial);
    if (thread_limit) initial.team.region.icvs.thread_limit = thread_limit;
    gomp_check(weft_pin());
    gomp_member *outer = gomp_current;
    initial.member.binding.place = outer ? outer->binding.place : 0;
    gomp_current = &initial.member;
    fn(data);
    finish_part(&initial.member);
    gomp_current = outer;
    weft_unpin();
    tidy_initial(&initial);
    if (initial.own_team) gomp_team_give_back(initial.own_team, threads_setting(false));
}

/* ---- The number of members. ---- */

static unsigned at_most(unsigned value, unsigned most) { return value < most ? value : most; }

static unsigned wanted_threads(const gomp_icvs *icvs, bool is_alone) {
    return icvs->threads ? icvs->threads : threads_setting(is_alone);
}

/* A target region inside a region stands for another device, so it counts as running alone. */
static bool is_among_others(const gomp_member *self) {
    const gomp_region *region = &self->team->region;
    if (region->level > 0) return region->active_level > 0 || region->began_among_others;
    bool is_target_in_region = gomp_current && gomp_current->outer;
    return weft_in_parallel() && !is_target_in_region;
}

/* Whether a region without num_threads must make do with the idle cores. */
static bool must_shrink(const gomp_member *self) {
    return is_among_others(self) &&
           !(self->team->region.level > 0 && self->task->icvs->is_for_this_level);
}

/* Among other work the answer is all or one. OpenBLAS resizes its shared buffers, with no lock,
 * whenever it is told any other number. */
unsigned gomp_max_threads(void) {
    const gomp_member *self = gomp_self();
    const gomp_region *region = &self->team->region;
    bool shrinks = must_shrink(self);
    unsigned threads = wanted_threads(self->task->icvs, !shrinks);
    /* Inside an active region, programs size arrays by this for the team that they are in. */
    if (!shrinks || region->active_level > 0) return threads;
    if (weft_cores_available() < at_most(threads, threads_setting(false))) threads = 1;
    return region->initial->promised = threads;
}

/* Takes up to `wanted` members from what the thread limit leaves. */
static unsigned take_within_limit(gomp_initial *initial, unsigned wanted, unsigned limit) {
    for (unsigned busy = initial->busy, size;;) {
        size = at_most(wanted, busy < limit ? limit - busy : 1);
        if (atomic_compare_exchange_weak(&initial->busy, &busy, busy + size - 1)) return size;
    }
}

/* A program that has asked omp_get_max_threads may have divided its work by the answer. */
static unsigned choose_size(const gomp_member *self, unsigned threads) {
    const gomp_icvs *icvs = self->task->icvs;
    const gomp_region *outer = &self->team->region;
    if (threads == 1 || outer->active_level >= icvs->max_active_levels) return 1;
    bool shrinks = !threads && must_shrink(self);
    if (!threads) threads = wanted_threads(icvs, !shrinks);
    unsigned promised = outer->active_level == 0 ? outer->initial->promised : 0;
    if (shrinks && promised)
        threads = at_most(threads, promised);
    else if (shrinks || icvs->is_dynamic)
        threads = at_most(threads, weft_cores_available());
    if (icvs->thread_limit == UINT_MAX) return threads;
    return take_within_limit(outer->initial, threads, icvs->thread_limit);
}

/* ---- Regions. ---- */

/* What the leader keeps while a region is under way. */
typedef struct run {
    gomp_member leader;
    gomp_team *team;
    bool is_borrowed;
    gomp_team alone; /* the team, in a region of one member */
} run;

static gomp_region describe(const gomp_member *parent, unsigned threads, unsigned flags) {
    enum { BIND_BITS = 7 };
    const gomp_region *outer = &parent->team->region;
    gomp_region region = {.parent = parent,
                          .initial = outer->initial,
                          .allocator = parent->allocator,
                          .icvs = *parent->task->icvs,
                          .size = choose_size(parent, threads),
                          .level = outer->level + 1,
                          .began_among_others = is_among_others(parent)};
    region.active_level = outer->active_level + (region.size > 1);
    region.bind = region.icvs.bind && flags & BIND_BITS ? flags & BIND_BITS : region.icvs.bind;
    region.icvs.bind = (uint8_t)region.bind;
    region.icvs.is_for_this_level = region.level < gomp_global.thread_levels;
    if (region.icvs.is_for_this_level) region.icvs.threads = gomp_global.threads[region.level];
    if (region.level < gomp_global.bind_levels)
        region.icvs.bind = (uint8_t)gomp_global.binds[region.level];
    return region;
}

static gomp_team *choose_team(run *self, const gomp_region *region) {
    gomp_initial *initial = region->initial;
    self->is_borrowed = false;
    if (region->size == 1) return memset(&self->alone, 0, sizeof self->alone);
    self->is_borrowed = region->level > 1 || weft_in_parallel();
    if (self->is_borrowed) return gomp_team_borrow();
    if (!initial->own_team) initial->own_team = gomp_team_borrow();
    return initial->own_team;
}

static inline void begin_region(run *self, const gomp_region *region) {
    gomp_team *team = self->team = choose_team(self, region);
    if (memcmp(&team->region, region, sizeof *region) != 0) team->region = *region;
    if (team->threads && team->queue_count < region->size) gomp_queues_make(team, region->size);
    if (gomp_place_count > 0) gomp_prepare_binding();
    gomp_check(weft_team_begin(team->threads, region->size, run_member, team));
    begin_member(&self->leader, team, 0);
    if (region->loop) gomp_loop_enter(&self->leader, region->loop);
}

static inline void end_region(run *self) {
    gomp_team *team = self->team;
    const gomp_region *region = &team->region;
    finish_part(&self->leader);
    /* This restores a thread-local, so it comes before weft_team_end unpins the caller. */
    end_member(&self->leader);
    weft_team_end(team->threads, region->size);
    if (region->icvs.thread_limit != UINT_MAX) region->initial->busy -= region->size - 1;
    tidy_team(team);
    if (!team->threads && team->queues) gomp_queues_free(team);
    if (self->is_borrowed) gomp_team_give_back(team, threads_setting(false));
}

static void run_region(const gomp_region *region) {
    run self;
    begin_region(&self, region);
    region->fn(region->data);
    end_region(&self);
}

void gomp_parallel(void (*fn)(void *data), void *data, unsigned threads, unsigned flags,
                   const gomp_loop *loop) {
    gomp_region region = describe(gomp_self(), threads, flags);
    region.fn = fn;
    region.data = data;
    region.loop = loop;
    run_region(&region);
}

void GOMP_parallel(void (*fn)(void *data), void *data, unsigned threads, unsigned flags) {
    gomp_parallel(fn, data, threads, flags, NULL);
}

/* `data` begins with a pointer to the reductions. The caller combines as many copies as the result
 * says. */
unsigned GOMP_parallel_reductions(void (*fn)(void *data), void *data, unsigned threads,
                                  unsigned flags) {
    gomp_region region = describe(gomp_self(), threads, flags);
    gomp_group group = {.reductions = *(uintptr_t **)data};
    gomp_reductions_allocate(group.reductions, region.size);
    region.fn = fn;
    region.data = data;
    region.group = &group;
    run_region(&region);
    return region.size;
}

/* ---- A region in two calls, as gcc before 4.9 makes it. ---- */

typedef struct split_run {
    run run; /* first, so that gomp_current points to the split_run too */
    gomp_loop loop;
} split_run;

void gomp_parallel_start(void (*fn)(void *data), void *data, unsigned threads,
                         const gomp_loop *loop) {
    split_run *self = gomp_allocate(1, sizeof *self, alignof(split_run));
    gomp_region region = describe(gomp_self(), threads, 0);
    region.fn = fn;
    region.data = data;
    if (loop) region.loop = memcpy(&self->loop, loop, sizeof *loop);
    begin_region(&self->run, &region);
}

void GOMP_parallel_start(void (*fn)(void *data), void *data, unsigned threads) {
    gomp_parallel_start(fn, data, threads, NULL);
}

void GOMP_parallel_end(void) {
    split_run *self = (split_run *)gomp_current;
    end_region(&self->run);
    free(self);
}
