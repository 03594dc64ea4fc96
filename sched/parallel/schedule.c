/* Choosing a loop's schedule, and the two schedules that balance their load: the splitting and the
 * queued. schedule.h lists them all. */
#include "sched/parallel/schedule.h"
#include "sched/run/core.h"
#include "sched/run/monitor.h"
#include "sched/run/queue.h"
#include "sched/run/suspend.h"
#include "sched/run/timeline.h"
#include "sched/thread/world.h"
#include <weft/error.h>

/* ---- Sizing chunks. ---- */

/* A loop that adapts has no grain size to tune. Each task starts with chunks of one iteration,
 * times them, and grows or shrinks them towards CHUNK_TICKS. A chunk of that length repays the cost
 * of claiming it, and does not keep much work from thieves.
 *
 * A fine-grained loop (grain.c) also bounds the length of its chunks, unless that would multiply a
 * cost that the body has for each call. So its tasks time each call until one is cheap, and apply
 * the bound from then on. If no call is cheap because the iterations are slow, the chunks stay
 * short anyway. */
enum {
    CHUNK_TICKS = 10000,
    CHEAP_CALL_TICKS = 500,
    MOST_GROWTH = 16, /* from one chunk to the next, since later iterations may cost more */
    MOST_UNTIMED = 4, /* reading the clock costs more than a claim, so full-size chunks share one */
};

typedef struct chunk_sizer {
    uint64_t chunk;   /* the length of the task's next chunk */
    uint64_t most;    /* the greatest length */
    uint64_t since;   /* in ticks: the last reading of the clock */
    unsigned untimed; /* chunks since that reading */
    bool probes;      /* the loop is fine-grained, but `most` is not yet its bound */
} chunk_sizer;

static chunk_sizer new_sizer(const weft__loop *loop, uint64_t now) {
    return (chunk_sizer){.chunk = loop->adapts ? 1 : loop->chunk,
                         .most = loop->chunk,
                         .since = now,
                         .probes = loop->grain.fine_chunk > 0};
}

/* Runs a chunk, and applies the fine-grained bound if this call or an earlier one was cheap. */
__attribute__((noinline)) static void probe_chunk(chunk_sizer *sizer, weft_task *self,
                                                  weft__loop *loop, uint64_t from, uint64_t to) {
    uint64_t began = weft__cpu_ticks();
    weft__loop_run_chunk(self, loop, from, to);
    if (!weft__relaxed_load(&loop->grain.call_ticks)) {
        uint64_t ticks = weft__cpu_ticks() - began;
        if (ticks >= CHEAP_CALL_TICKS) return;
        weft__relaxed_store(&loop->grain.call_ticks, (unsigned)ticks + 1);
    }
    sizer->most = loop->grain.fine_chunk;
    sizer->probes = false;
}

static inline void run_sized_chunk(chunk_sizer *sizer, weft_task *self, weft__loop *loop,
                                   uint64_t from, uint64_t to) {
    if (weft__unlikely(sizer->probes))
        probe_chunk(sizer, self, loop, from, to);
    else
        weft__loop_run_chunk(self, loop, from, to);
}

/* After a chunk of `length` iterations: sizes the next chunk. A thief also gives way here if a
 * thread is waiting for a core, or tasks have waited for a whole time slice. */
static void after_chunk(chunk_sizer *sizer, weft_task *self, const weft__loop *loop,
                        uint64_t length) {
    /* The only running interactive task may have no core of its own to give up. */
    if (weft__unlikely(self != loop->caller &&
                       (weft__core_wanted() || weft__slice_has_expired(self->thread))) &&
        !weft__queue_runs_alone(self))
        weft__give_way(self);
    if (!loop->adapts || (++sizer->untimed < MOST_UNTIMED && length == sizer->most)) return;
    uint64_t now = weft__cpu_ticks(), ticks = (now - sizer->since) / sizer->untimed;
    sizer->untimed = 0;
    uint64_t growth = ticks < CHUNK_TICKS / MOST_GROWTH ? MOST_GROWTH : ticks < CHUNK_TICKS ? 2 : 1;
    sizer->since = now;
    if (ticks > 2 * CHUNK_TICKS)
        sizer->chunk = length / (ticks / CHUNK_TICKS) + 1;
    else if (__builtin_mul_overflow(length, growth, &sizer->chunk))
        sizer->chunk = UINT64_MAX;
    if (sizer->chunk > sizer->most) sizer->chunk = sizer->most;
}

/* ---- What all the schedules use. ---- */

void weft__loop_fail_as_canceled(weft_task *self, weft__loop *loop, uint64_t at) {
    weft__loop_fail(self, loop, at, weft_fail(WEFT_ECANCELED, "the loop was canceled"));
}

void weft__loop_list(weft_task *self, weft__loop *loop, const weft__job_type *type) {
    loop->job.type = type;
    weft__critical_lock(self->thread, &self->jobs.lock);
    if (!self->jobs.list.first) weft__relaxed_store(&self->jobs.listed_at, loop->started);
    weft__list_append(&self->jobs.list, &loop->job.link);
    weft__jobs_unlock_and_publish(self);
    weft__critical_end(self->thread);
}

void weft__loop_unlist(weft_task *self, weft__loop *loop) {
    weft__critical_lock(self->thread, &self->jobs.lock);
    weft__list_remove(&self->jobs.list, &loop->job.link);
    weft__critical_unlock(self->thread, &self->jobs.lock);
}

void weft__loop_enlist(weft__loop *loop, weft_task *thief, void *(*fn)(void *)) {
    weft__check(loop->job.thieves > 0); /* the thief has been counted */
    weft__relaxed_store_plain(&thief->life.fn, fn);
    thief->life.value = loop;
    if (loop->adapts && !weft__relaxed_load(&loop->grain.is_timed))
        weft__relaxed_store(&loop->grain.is_timed, true);
    weft__job_enlist(&loop->job, loop->number, loop->caller, thief);
}

void weft__loop_trace_share(const weft__loop *loop, uint64_t began, uint64_t from, uint64_t to) {
    static const weft__event_type span = {"loop", "range", .numbers = {{"begin"}, {"end"}}};
    weft__span_end(&span, began, (int64_t)(loop->begin + from), (int64_t)(loop->begin + to));
}

/* ---- The splitting schedule. ----
 *
 * The loop starts as one range, which the caller lists as a job. A range's owner takes chunks from
 * the front. A thief takes the back half of what is left, and lists that as a range of its own. So
 * a range is divided only when a core is free to run the half, which is the aim of Tzannes et al.,
 * "Lazy Binary-Splitting" (2010). */

typedef struct range {
    weft__job job;
    weft__loop *loop;
    uint64_t next, end; /* what is left; under the lock of the owner's jobs */
} range;

static void *range_thief(void *arg);

static bool can_split_range(const weft__job *job) {
    const range *self = (const range *)job;
    const weft__loop *loop = self->loop;
    return self->next < self->end && !loop->failed && loop->job.thieves + 1 < loop->limit;
}

static void split_range(weft__job *job, weft_task *owner, weft_task *thief) {
    range *self = (range *)job;
    weft__check(weft__spin_is_held(&owner->jobs.lock) && self->next < self->end);
    thief->arguments.range.to = self->end;
    thief->arguments.range.from = self->end = self->next + (self->end - self->next) / 2;
    self->loop->job.thieves++;
    weft__loop_enlist(self->loop, thief, range_thief);
}

static const weft__job_type range_type = {can_split_range, split_range};

/* Lists the range as a job, and runs chunks of it until none is left. `since` is the tick at which
 * the loop began, from which thieves count the steal delay. It is 0 for a stolen range, which may
 * be split again at once. */
static void run_range(weft_task *self, weft__loop *loop, uint64_t first, uint64_t end,
                      uint64_t since) {
    range own = {{.type = &range_type, .process_generation = loop->job.process_generation},
                 loop,
                 first,
                 end};
    chunk_sizer sizer = new_sizer(loop, since ? since : weft__cpu_ticks());
    weft__critical_lock(self->thread, &self->jobs.lock);
    if (!self->jobs.list.first) weft__relaxed_store(&self->jobs.listed_at, since);
    weft__list_append(&self->jobs.list, &own.job.link);
    for (;;) {
        uint64_t from = own.next, end_now = weft__relaxed_load(&loop->failed) ? from : own.end;
        weft__check(from <= own.end && own.end <= end);
        bool last = end_now - from <= sizer.chunk;
        uint64_t to = own.next = last ? end_now : from + sizer.chunk;
        if (last) weft__list_remove(&self->jobs.list, &own.job.link);
        weft__jobs_unlock_and_publish(self);
        weft__critical_end(self->thread);
        weft__chaos();

        if (from < to) run_sized_chunk(&sizer, self, loop, from, to);
        if (last) break;
        after_chunk(&sizer, self, loop, to - from);
        weft__critical_lock(self->thread, &self->jobs.lock);
    }
}

static void run_stolen_range(weft_task *self, weft__loop *loop) {
    uint64_t began = weft__span_begin(), from = self->arguments.range.from,
             to = self->arguments.range.to;
    run_range(self, loop, from, to, 0);
    if (weft__unlikely(began)) weft__loop_trace_share(loop, began, from, to);
}

static void *range_thief(void *arg) {
    weft__loop *loop = arg;
    weft__loop_run_as_thief(weft__thread_self()->task, loop, run_stolen_range);
    weft__job_finish(&loop->job, loop->caller);
    return NULL;
}

static void run_splitting(weft_task *self, weft__loop *loop) {
    run_range(self, loop, 0, loop->count, loop->started);
}

/* ---- The queued schedule. ----
 *
 * Every task claims its next chunk from loop->next, so chunks start in order. A thief takes no
 * particular iterations: it only joins in. */

static void take_chunks(weft_task *self, weft__loop *loop) {
    chunk_sizer sizer = new_sizer(loop, weft__cpu_ticks());
    for (uint64_t from = loop->next; from < loop->count && !loop->failed;) {
        uint64_t to = loop->count - from > sizer.chunk ? from + sizer.chunk : loop->count;
        weft__chaos();
        if (!atomic_compare_exchange_weak(&loop->next, &from, to)) continue;
        run_sized_chunk(&sizer, self, loop, from, to);
        after_chunk(&sizer, self, loop, to - from);
        from = loop->next;
    }
}

static void *queued_thief(void *arg) {
    weft__loop *loop = arg;
    weft__loop_run_as_thief(weft__thread_self()->task, loop, take_chunks);
    weft__job_finish(&loop->job, loop->caller);
    return NULL;
}

static bool can_split_queued(const weft__job *job) {
    const weft__loop *loop = (const weft__loop *)job;
    return loop->next < loop->count && !loop->failed && job->thieves + 1 < loop->limit;
}

static void split_queued(weft__job *job, weft_task *owner, weft_task *thief) {
    weft__loop *loop = (weft__loop *)job;
    weft__check(owner == loop->caller && job->thieves + 1 < loop->limit);
    job->thieves++;
    weft__loop_enlist(loop, thief, queued_thief);
}

static void run_queued(weft_task *self, weft__loop *loop) {
    static const weft__job_type type = {can_split_queued, split_queued};
    weft__loop_list(self, loop, &type);
    take_chunks(self, loop);
    weft__loop_unlist(self, loop);
}

/* ---- Choosing a schedule. ---- */

enum {
    AUTO_CHUNKS_PER_CORE = 4,    /* at least, which bounds the length of a chunk */
    DYNAMIC_CHUNKS_PER_CORE = 8, /* unless the host gives a chunk length */
    EXTRA_TASKS = 256, /* the default limit is this many above the cores, for bodies that wait */
};

weft__loop_share *weft__loop_schedule(weft__loop *loop, const weft_loop_options *options) {
    unsigned cores = (unsigned)weft__cores();
    loop->limit = options->limit ? options->limit : cores + EXTRA_TASKS;
    if (weft__finds_races() && loop->limit > 1) return weft__loop_choose_isolating(loop, options);
    switch (options->schedule) {
    case WEFT_SCHEDULE_STATIC: return weft__loop_run_static;
    case WEFT_SCHEDULE_GREEDY: loop->chunk = 1; return run_queued;
    case WEFT_SCHEDULE_DYNAMIC:
        loop->chunk = options->chunk ? options->chunk
                                     : (loop->count - 1) / (cores * DYNAMIC_CHUNKS_PER_CORE) + 1;
        return run_queued;
    case WEFT_SCHEDULE_AUTO: break;
    }
    loop->adapts = true;
    /* Only the queued schedule keeps a limit exactly, since all of its thieves are counted under
     * one lock. */
    unsigned width = options->limit > cores ? options->limit : cores;
    loop->chunk = (loop->count - 1) / ((uint64_t)width * AUTO_CHUNKS_PER_CORE) + 1;
    if (cores > 1 && loop->limit > 1) weft__grain_choose(loop);
    return options->limit ? run_queued : run_splitting;
}
