/* Starting and ending a loop, and what each task that takes part in one needs. */
#include "sched/parallel/loop.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "sched/run/call.h"
#include "sched/run/core.h"
#include "sched/run/queue.h"
#include "sched/thread/world.h"
#include <weft/error.h>

enum {
    CHUNK_TICKS = 10000, /* how long a range should take */
    MOST_GROWTH = 16,    /* from one range to the next, as later iterations may cost more */
    SPLIT_RANGES = 4,    /* for each core, at least */
    MOST_UNTIMED = 4,    /* of the largest ranges in a row; the clock costs more than a claim */
    DYNAMIC_RANGES = 8,
    SPARE_BODIES = 256, /* under way beyond one for each core, when bodies wait */
    LEAST_SPIN_TICKS = 20000,
    MOST_SPIN_TICKS = 3000000,
};

static const weft__event_type loop_span = {"loop", "loop", .numbers = {{"begin"}, {"end"}}},
                              part_span = {"loop", "range", .numbers = {{"begin"}, {"end"}}};

void weft__loop_trace_part(const weft__loop *loop, uint64_t began, uint64_t from, uint64_t to) {
    weft__span_end(&part_span, began, (int64_t)(loop->begin + from), (int64_t)(loop->begin + to));
}

void weft__loop_fail(weft_task *self, weft__loop *loop, uint64_t at, int result) {
    weft__cause cause = {0};
    weft__cause_swap(&cause);
    loop->failed = true;
    /* In a forked child the caller is alone in the loop, and a lost task may have had the lock. */
    if (weft__job_is_from_parent_process(&loop->job)) weft__spin_unlock(&loop->failure_lock);
    weft__critical_lock(self->thread, &loop->failure_lock);
    if (!loop->result || at < loop->failure_at) {
        weft__cause higher = loop->cause;
        loop->failure_at = at;
        loop->result = result;
        loop->cause = cause;
        cause = higher;
    }
    weft__critical_unlock(self->thread, &loop->failure_lock);
    weft__cause_clear(&cause);
}

void weft__loop_cancel(weft_task *self, weft__loop *loop, uint64_t at) {
    weft__loop_fail(self, loop, at, weft_fail(WEFT_ECANCELED, "the loop was canceled"));
}

void weft__pace_update(weft__pace *pace, weft_task *self, const weft__loop *loop, uint64_t length) {
    /* One interactive task may overdraw the cores, so that one has none to give up. */
    if (weft__unlikely(self != loop->caller && weft__core_wanted()) &&
        !weft__queue_runs_alone(self))
        weft_yield();
    if (!loop->adapts || (++pace->untimed < MOST_UNTIMED && length == loop->chunk)) return;
    uint64_t now = weft__cpu_ticks(), ticks = (now - pace->since) / pace->untimed;
    pace->untimed = 0;
    uint64_t growth = ticks < CHUNK_TICKS / MOST_GROWTH ? MOST_GROWTH : ticks < CHUNK_TICKS ? 2 : 1;
    pace->since = now;
    if (ticks > 2 * CHUNK_TICKS)
        pace->chunk = length / (ticks / CHUNK_TICKS) + 1;
    else if (__builtin_mul_overflow(length, growth, &pace->chunk) || pace->chunk > loop->chunk)
        pace->chunk = loop->chunk;
}

static void share_with_scratch(weft_task *self, weft__loop *loop, weft__loop_share *share) {
    size_t size = loop->scratch_size;
    char *memory = size < PTRDIFF_MAX ? weft__alloc_no_error(size + 2 * WEFT__CACHE_LINE) : NULL;
    if (!memory) {
        weft_fail(WEFT_ENOMEM, "out of memory for %zu bytes of scratch space", size);
        weft__loop_fail(self, loop, 0, WEFT_ENOMEM);
        return;
    }
    self->scratch = memory + (-(uintptr_t)memory % WEFT__CACHE_LINE);
    weft__root_range held = {.owner = self};
    weft__root_range_add(&held, self->scratch, size);
    share(self, loop);
    weft__root_range_remove(&held);
    weft__free(memory);
}

typedef struct share_call {
    weft_task *self;
    weft__loop *loop;
    weft__loop_share *share;
} share_call;

static void call_share(void *arg) {
    const share_call *call = arg;
    if (call->loop->scratch_size)
        share_with_scratch(call->self, call->loop, call->share);
    else
        call->share(call->self, call->loop);
}

static inline void run_share(weft_task *self, weft__loop *loop, weft__loop_share *share) {
    void *outer = self->scratch;
    self->scratch = NULL;
    weft__call_behind_barrier(self, call_share, &(share_call){self, loop, share}, "a loop body");
    self->scratch = outer;
}

void *weft_scratch(void) {
    const weft__thread *thread = weft__thread_self();
    return thread ? thread->task->scratch : NULL;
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

/* Thieves of thieves also answer to the caller, since it alone is sure to outlast them. */
void weft__loop_enlist(weft__loop *loop, weft_task *thief, void *(*fn)(void *)) {
    weft__relaxed_store_plain(&thief->life.fn, fn);
    thief->life.value = loop;
    weft__job_enlist(&loop->job, loop->caller, thief);
}

void weft__loop_take_part(weft_task *self, weft__loop *loop, weft__loop_share *share) {
    weft__relaxed_store(&self->jobs.open, 1);
    run_share(self, loop, share);
    weft__relaxed_store(&self->jobs.open, 0);
    weft__task_clean_up(self);
}

static weft__loop_share *choose_schedule(weft__loop *loop, const weft_loop_options *options) {
    unsigned cores = (unsigned)weft__cores();
    loop->limit = options->limit ? options->limit : cores + SPARE_BODIES;
    switch (options->schedule) {
    case WEFT_SCHEDULE_STATIC: return weft__loop_static;
    case WEFT_SCHEDULE_GREEDY: loop->chunk = 1; return weft__loop_queued;
    case WEFT_SCHEDULE_DYNAMIC:
        loop->chunk =
            options->chunk ? options->chunk : (loop->count - 1) / (cores * DYNAMIC_RANGES) + 1;
        return weft__loop_queued;
    case WEFT_SCHEDULE_AUTO: break;
    }
    loop->adapts = true;
    /* Only the queue, with its one lock, can keep a limit exactly. */
    unsigned width = options->limit > cores ? options->limit : cores;
    loop->chunk = (loop->count - 1) / ((uint64_t)width * SPLIT_RANGES) + 1;
    return options->limit ? weft__loop_queued : weft__loop_split;
}

/* The longer the loop took, the less a spin adds to it, and the further apart its ends may be. */
static uint64_t spin_budget_for(const weft__loop *loop) {
    if (loop->job.thieves == 0) return 0;
    uint64_t ticks = LEAST_SPIN_TICKS + (weft__cpu_ticks() - loop->started) / 2;
    return ticks < MOST_SPIN_TICKS ? ticks : MOST_SPIN_TICKS;
}

/* Ending and beginning again spares a plain thread from queueing for its core after the wait. */
void weft__loop_await(weft_task *self, weft__loop *loop) {
    weft__job_spin(self, &loop->job, spin_budget_for(loop));
    if (loop->job.thieves == 0) return;
    weft__parallel_end(self, &loop->job, 0);
    weft__parallel_begin(self);
}

static inline int run(int64_t begin, int64_t end, int (*body)(int64_t, int64_t, void *), void *arg,
                      const weft_loop_options *options) {
    if (!body) return weft_fail(WEFT_EINVAL, "a loop needs a body");
    if (begin >= end) return 0;
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    weft__loop loop = {.body = body,
                       .arg = arg,
                       .begin = (uint64_t)begin,
                       .count = (uint64_t)end - (uint64_t)begin,
                       .scratch_size = options->scratch_size,
                       .caller = self};
    weft__job_init(&loop.job, NULL, self);
    error = weft__parallel_begin(self);
    uint64_t began = weft__span_begin();
    loop.started = weft__cpu_ticks();
    if (!error) run_share(self, &loop, choose_schedule(&loop, options));
    weft__parallel_end(self, &loop.job, spin_budget_for(&loop));
    if (weft__unlikely(began))
        weft__span_end(&loop_span, began, (int64_t)loop.begin, (int64_t)(loop.begin + loop.count));
    if (weft__unlikely(loop.job.thieves > 0)) {
        error = weft_fail(WEFT_ECANCELED, "a part of the loop did not survive a fork");
    } else if (loop.result) {
        error = loop.result;
        weft__cause_swap(&loop.cause);
        weft__cause_clear(&loop.cause);
    }
    weft__leave(self);
    return error;
}

int weft_for(int64_t begin, int64_t end, int (*body)(int64_t begin, int64_t end, void *arg),
             void *arg) {
    static const weft_loop_options defaults;
    return run(begin, end, body, arg, &defaults);
}

int weft_for_with(int64_t begin, int64_t end, int (*body)(int64_t begin, int64_t end, void *arg),
                  void *arg, const weft_loop_options *options) {
    weft_loop_options known = {0};
    int error = weft__options_read(&known, sizeof known, options, "weft_loop_options");
    if (error) return error;
    if ((unsigned)known.schedule > WEFT_SCHEDULE_GREEDY)
        return weft_fail(WEFT_EINVAL, "%d is not a schedule", (int)known.schedule);
    if (known.chunk && known.schedule != WEFT_SCHEDULE_DYNAMIC)
        return weft_fail(WEFT_EINVAL, "only the dynamic schedule takes a chunk");
    return run(begin, end, body, arg, &known);
}
