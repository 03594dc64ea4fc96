/* weft_for: starting and ending a parallel loop, and the frame in which each task runs its share.
 *
 * The caller builds a weft__loop on its stack, and runs its own share under one of the schedules in
 * schedule.h. Other cores join in by stealing. The caller then waits for those thieves, spinning
 * first, and returns the failure with the lowest position, if there was one. Each share runs behind
 * an unwind barrier, with scratch space of its own. */
#include "sched/parallel/loop.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "sched/run/call.h"
#include "sched/run/cancel.h"
#include "sched/run/task.h"
#include "sched/run/timeline.h"
#include "sched/thread/root_range.h"
#include "sched/thread/world.h"
#include <weft/cancel.h>
#include <weft/error.h>

void weft__loop_fail(weft_task *self, weft__loop *loop, uint64_t at, int result) {
    weft__check(result != 0 && at < loop->count);
    weft__cause cause = {0};
    weft__cause_swap(&cause);
    loop->failed = true;
    /* In a child process the caller is alone in the loop, and a thief may have held the lock at the
     * fork(). */
    if (weft__job_is_from_parent_process(&loop->job)) weft__spin_unlock(&loop->failure_lock);
    weft__critical_lock(self->thread, &loop->failure_lock);
    if (!loop->result || at < loop->failure_at) {
        weft__cause replaced = loop->cause;
        loop->failure_at = at;
        loop->result = result;
        loop->cause = cause;
        cause = replaced;
    }
    weft__critical_unlock(self->thread, &loop->failure_lock);
    weft__cause_clear(&cause);
}

/* ---- Running a share. ---- */

typedef struct weft__share {
    weft_task *self;
    weft__loop *loop;
    weft__loop_share *run;
    void *scratch;
} weft__share;

/* The scratch space has cache lines of its own, and is a root while the share runs. */
static void run_with_scratch(weft__share *share) {
    weft__loop *loop = share->loop;
    size_t size = loop->scratch_size;
    char *memory = size < PTRDIFF_MAX ? weft__alloc_no_error(size + 2 * WEFT__CACHE_LINE) : NULL;
    if (!memory) {
        weft_fail(WEFT_ENOMEM, "out of memory for %zu bytes of scratch space", size);
        weft__loop_fail(share->self, loop, 0, WEFT_ENOMEM);
        return;
    }
    share->scratch = memory + (-(uintptr_t)memory % WEFT__CACHE_LINE);
    weft__root_range roots = {.owner = share->self};
    weft__root_range_add(&roots, share->scratch, size);
    share->run(share->self, loop);
    if (loop->scratch_destroy) loop->scratch_destroy(share->scratch, loop->arg);
    weft__root_range_remove(&roots);
    weft__free(memory);
}

static void call_share(void *arg) {
    weft__share *share = arg;
    if (share->loop->scratch_size)
        run_with_scratch(share);
    else
        share->run(share->self, share->loop);
}

/* Loops nest, so the share of an outer loop is put back afterwards. */
static inline void run_share(weft_task *self, weft__loop *loop, weft__loop_share *run) {
    weft__share *outer = self->share, share = {self, loop, run};
    self->share = &share;
    weft__call_behind_barrier(self, call_share, &share, "a loop body");
    self->share = outer;
}

static const weft__share *innermost_share(void) {
    const weft_task *self = weft__task_self();
    return self ? self->share : NULL;
}

void *weft_scratch(void) {
    const weft__share *share = innermost_share();
    return share ? share->scratch : NULL;
}

void weft_cancel_loop(void) {
    const weft__share *share = innermost_share();
    if (share)
        weft__cancel_jobs(share->loop->caller,
                          weft__job_key(&share->loop->job, share->loop->number));
}

void weft__loop_run_as_thief(weft_task *self, weft__loop *loop, weft__loop_share *share) {
    weft__check(self->kind == WEFT__TASK_JOB && weft__relaxed_load(&self->jobs.open) == 0);
    weft__check(loop->job.thieves > 0);
    /* While a job is open, a task that waits first offers what it has listed to other thieves. */
    weft__relaxed_store(&self->jobs.open, 1);
    run_share(self, loop, share);
    weft__relaxed_store(&self->jobs.open, 0);
    weft__task_clean_up(self);
}

/* ---- Starting and ending. ---- */

enum { LEAST_SPIN_TICKS = 20000, MOST_SPIN_TICKS = 3000000 };

static const weft__event_type loop_span = {"loop", "loop", .numbers = {{"begin"}, {"end"}}};

/* The budget grows with the loop's duration:
 * spinning then adds proportionally less, and the tasks are likely to finish further apart. */
uint64_t weft__loop_spin_budget(const weft__loop *loop) {
    if (loop->job.thieves == 0) return 0;
    uint64_t ticks = LEAST_SPIN_TICKS + (weft__cpu_ticks() - loop->started) / 2;
    return ticks < MOST_SPIN_TICKS ? ticks : MOST_SPIN_TICKS;
}

/* weft__parallel_end gives up a plain thread's core before it waits, and weft__parallel_begin
 * seizes one at once. An ordinary wait would make the thread queue for a core when it wakes. */
void weft__loop_await_thieves(weft_task *self, weft__loop *loop) {
    if (loop->job.thieves == 0) return;
    weft__job_spin(self, &loop->job, weft__loop_spin_budget(loop));
    if (loop->job.thieves == 0) return;
    weft__parallel_end(self, &loop->job, 0);
    weft__parallel_begin(self);
}

static inline int run(int64_t begin, int64_t end, int (*body)(int64_t, int64_t, void *), void *arg,
                      const weft_loop_options *options, uintptr_t hosts_body,
                      uint64_t block_length) {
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
                       .scratch_destroy = options->scratch_destroy,
                       .caller = self,
                       .grain = {.body = hosts_body, .block_length = block_length}};
    weft__job_init(&loop.job, NULL, self);
    error = weft__parallel_begin(self);
    /* weft__forks_mark also shares earlier forks. They are likely to be larger than this loop, so
     * thieves should find them first. */
    loop.number = self->jobs.last_number = weft__forks_mark(self);
    uint64_t began = weft__span_begin();
    loop.started = weft__cpu_ticks();
    if (!error) run_share(self, &loop, weft__loop_schedule(&loop, options));
    weft__parallel_end(self, &loop.job, weft__loop_spin_budget(&loop));
    weft__check(loop.job.thieves == 0 || weft__job_is_from_parent_process(&loop.job));
    weft__cancel_job_ends(self, &loop.job, loop.number);
    if (weft__relaxed_load(&loop.grain.is_timed)) weft__grain_account(&loop);
    if (weft__unlikely(began))
        weft__span_end(&loop_span, began, (int64_t)loop.begin, (int64_t)(loop.begin + loop.count));
    if (weft__unlikely(loop.job.thieves > 0)) {
        error = weft_fail(WEFT_ECANCELED, "a part of the loop did not survive a fork()");
    } else if (loop.result) {
        weft__check(loop.failed);
        error = loop.result;
        weft__cause_swap(&loop.cause);
        weft__cause_clear(&loop.cause);
    }
    weft__leave(self);
    return error;
}

static const weft_loop_options defaults;

int weft_for(int64_t begin, int64_t end, int (*body)(int64_t begin, int64_t end, void *arg),
             void *arg) {
    return run(begin, end, body, arg, &defaults, (uintptr_t)body, 0);
}

int weft__loop_over_blocks(uint64_t blocks, int (*body)(int64_t first, int64_t last, void *arg),
                           void *arg, uintptr_t hosts_body, uint64_t block_length) {
    return run(0, (int64_t)blocks, body, arg, &defaults, hosts_body, block_length);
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
    if (known.scratch_destroy && !known.scratch_size)
        return weft_fail(WEFT_EINVAL, "scratch_destroy needs a scratch_size");
    return run(begin, end, body, arg, &known, (uintptr_t)body, 0);
}
