/* Parallel loops. A loop starts as one range. Its owner takes chunks from the front, sized by how
 * long the last one took, and a thief takes the back half of what is left as a range of its own.
 * Positions are counted from the loop's begin, so that any two int64 bounds work. */
#include "base/checked.h"
#include "sched/call.h"
#include "sched/core.h"
#include "sched/job.h"
#include "sched/scheduler.h"
#include "sched/suspend.h"
#include "sched/world.h"
#include <string.h>
#include <weft/error.h>
#include <weft/loop.h>
#include <weft/runtime.h>

enum {
    CHUNK_TICKS = 10000, /* how long a chunk should take */
    MOST_GROWTH = 8,     /* from one chunk to the next, as later iterations may cost more */
    CHUNKS_PER_CORE = 4, /* at least */
    JOIN_TICKS = 20000,  /* of spinning, before the caller suspends */
    SPARE_THIEVES = 256, /* under way beyond one for each core, when bodies wait */
};

/* In the caller's frame, which outlasts every thief. */
typedef struct loop {
    int (*body)(int64_t begin, int64_t end, void *arg);
    void *arg;
    uint64_t begin, largest_chunk;
    uint32_t float_modes;
    weft_task *caller;
    atomic_bool failed;
    _Atomic unsigned thieves;

    weft__spin failure_lock; /* over the lowest failure so far */
    uint64_t failure_at;
    int result;
    weft__cause cause;
} loop;

typedef struct range {
    weft__job job;
    loop *loop;
    uint64_t next, end; /* under its task's jobs_lock */
} range;

static void *run_stolen(void *arg);

static bool can_split(const weft__job *job) {
    const range *self = (const range *)job;
    return self->next < self->end && !self->loop->failed &&
           self->loop->thieves < (unsigned)weft__cores() + SPARE_THIEVES;
}

static void split(weft__job *job, weft_task *thief) {
    range *self = (range *)job;
    thief->stolen[1] = self->end;
    thief->stolen[0] = self->end = self->next + (self->end - self->next) / 2;
    thief->fn = run_stolen;
    thief->value = self->loop;
    thief->float_modes = self->loop->float_modes;
    self->loop->thieves++;
}

static void record_failure(weft_task *self, loop *whole, uint64_t at, int result) {
    whole->failed = true;
    weft__cause cause = {0};
    weft__cause_swap(&cause);
    weft__critical_lock(self->thread, &whole->failure_lock);
    if (!whole->result || at < whole->failure_at) {
        weft__cause higher = whole->cause;
        whole->failure_at = at;
        whole->result = result;
        whole->cause = cause;
        cause = higher;
    }
    weft__critical_unlock(self->thread, &whole->failure_lock);
    weft__cause_clear(&cause);
}

static uint64_t next_chunk(const loop *whole, uint64_t chunk, uint64_t ticks) {
    if (ticks > 2 * CHUNK_TICKS) return chunk / (ticks / CHUNK_TICKS) + 1;
    uint64_t growth = ticks < CHUNK_TICKS / MOST_GROWTH ? MOST_GROWTH : ticks < CHUNK_TICKS ? 2 : 1;
    return chunk < whole->largest_chunk / growth ? chunk * growth : whole->largest_chunk;
}

/* With one core, the rest is offered only if a body waits. */
static void unlock_and_offer(weft_task *self) {
    if (weft__cores() > 1)
        weft__jobs_unlock_and_offer(self);
    else
        weft__spin_unlock(&self->jobs_lock);
    weft__critical_end(self->thread);
}

/* since is when the work began, for thieves to judge whether it is worth taking. */
static void run_range(weft_task *self, loop *whole, uint64_t first, uint64_t end, uint64_t since) {
    range own = {{.can_split = can_split, .split = split}, whole, first, end};
    uint64_t chunk = 1, before = since ? since : weft__cpu_ticks();
    weft__critical_lock(self->thread, &self->jobs_lock);
    if (!self->jobs.first) weft__poke(&self->jobs_since, since);
    weft__list_append(&self->jobs, &own.job.link);
    while (own.next < own.end && !whole->failed) {
        uint64_t from = own.next;
        uint64_t to = own.next = own.end - from > chunk ? from + chunk : own.end;
        unlock_and_offer(self);
        weft__chaos();

        int result =
            whole->body((int64_t)(whole->begin + from), (int64_t)(whole->begin + to), whole->arg);
        if (result) record_failure(self, whole, from, result);
        uint64_t now = weft__cpu_ticks();
        chunk = next_chunk(whole, to - from, now - before);
        before = now;
        weft__critical_lock(self->thread, &self->jobs_lock);
    }
    weft__list_remove(&self->jobs, &own.job.link);
    weft__critical_unlock(self->thread, &self->jobs_lock);
}

static void *run_stolen(void *arg) {
    loop *whole = arg;
    weft_task *self = weft__thread_self()->task, *caller = whole->caller;
    strcpy(self->name, "loop range");
    run_range(self, whole, self->stolen[0], self->stolen[1], 0);
    weft__locals_destroy(self); /* what they finish is part of the loop */
    weft__chaos();
    if (--whole->thieves == 0) weft__wake(caller);
    return NULL;
}

static void spin_for_thieves(const loop *whole) {
    if (whole->thieves == 0 || weft__cores() == 1) return;
    uint64_t start = weft__cpu_ticks();
    while (whole->thieves > 0 && weft__cpu_ticks() - start < JOIN_TICKS) weft__cpu_relax();
}

static int run_loop(weft_task *self, loop *whole, uint64_t count) {
    whole->largest_chunk = count / ((uint64_t)weft__cores() * CHUNKS_PER_CORE) + 1;
    bool borrows_core = !self->thread->has_core;
    if (borrows_core) weft__core_seize(self->thread);
    run_range(self, whole, 0, count, weft__cpu_ticks());
    spin_for_thieves(whole);
    if (borrows_core) {
        weft__critical_begin(self->thread);
        weft__core_release(self->thread);
        weft__critical_end(self->thread);
    }
    while (whole->thieves > 0) weft__suspend(self, "the rest of loop", whole, WEFT_FOREVER);
    if (whole->result) {
        weft__cause_swap(&whole->cause);
        weft__cause_clear(&whole->cause);
    }
    return whole->result;
}

int weft_for(int64_t begin, int64_t end, int (*body)(int64_t begin, int64_t end, void *arg),
             void *arg) {
    if (!body) return weft_fail(WEFT_EINVAL, "a loop needs a body");
    if (begin >= end) return 0;
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    self->loops++;
    error = weft__part_start(&weft__scheduler);
    if (!error) {
        loop whole = {body, arg, (uint64_t)begin, .float_modes = weft__cpu_float_modes(),
                      .caller = self};
        error = run_loop(self, &whole, (uint64_t)end - (uint64_t)begin);
    }
    self->loops--;
    weft__leave(self);
    return error;
}
