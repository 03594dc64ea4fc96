/* The default schedule. A loop starts as one range. Its owner takes chunks from the front, and a
 * thief takes the back half of what is left, as a range of its own. */
#include "base/runtime/check.h"
#include "sched/parallel/loop.h"
#include "sched/run/job.h"
#include "sched/thread/world.h"

typedef struct range {
    weft__job job;
    weft__loop *loop;
    uint64_t next, end; /* under its task's jobs_lock */
} range;

static void *run_stolen(void *arg);

static bool can_split(const weft__job *job) {
    const range *self = (const range *)job;
    const weft__loop *loop = self->loop;
    return self->next < self->end && !loop->failed && loop->job.thieves + 1 < loop->limit;
}

static void split(weft__job *job, weft_task *owner, weft_task *thief) {
    range *self = (range *)job;
    thief->arguments.range.to = self->end;
    thief->arguments.range.from = self->end = self->next + (self->end - self->next) / 2;
    (void)owner;
    self->loop->job.thieves++;
    weft__loop_enlist(self->loop, thief, run_stolen);
}

static const weft__job_type range_type = {can_split, split};

/* since is when the work began, for thieves to judge whether it is worth taking. */
static void run_range(weft_task *self, weft__loop *loop, uint64_t first, uint64_t end,
                      uint64_t since) {
    range own = {{.type = &range_type, .process_generation = loop->job.process_generation},
                 loop,
                 first,
                 end};
    weft__pace pace = {1, since ? since : weft__cpu_ticks()};
    weft__critical_lock(self->thread, &self->jobs.lock);
    if (!self->jobs.list.first) weft__relaxed_store(&self->jobs.listed_at, since);
    if (self->head.newest) weft__forks_share(self); /* they are older, and so larger */
    weft__list_append(&self->jobs.list, &own.job.link);
    for (;;) {
        uint64_t from = own.next, end_now = weft__relaxed_load(&loop->failed) ? from : own.end;
        bool last = end_now - from <= pace.chunk;
        uint64_t to = own.next = last ? end_now : from + pace.chunk;
        if (last) weft__list_remove(&self->jobs.list, &own.job.link);
        weft__jobs_unlock_and_publish(self);
        weft__critical_end(self->thread);
        weft__chaos();

        if (from < to) weft__loop_run_body(self, loop, from, to);
        if (last) break;
        weft__pace_update(&pace, self, loop, to - from);
        weft__critical_lock(self->thread, &self->jobs.lock);
    }
}

static void run_stolen_range(weft_task *self, weft__loop *loop) {
    uint64_t began = weft__span_begin(), from = self->arguments.range.from,
             to = self->arguments.range.to;
    run_range(self, loop, from, to, 0);
    if (weft__unlikely(began)) weft__loop_trace_part(loop, began, from, to);
}

static void *run_stolen(void *arg) {
    weft__loop *loop = arg;
    weft__loop_take_part(weft__thread_self()->task, loop, run_stolen_range);
    weft__job_finish(&loop->job, loop->caller);
    return NULL;
}

void weft__loop_split(weft_task *self, weft__loop *loop) {
    run_range(self, loop, 0, loop->count, loop->started);
}
