/* The dynamic and greedy schedules, and the default one under a limit. Every task takes its next
 * range from one counter. Stealing the loop means joining in. */
#include "base/runtime/check.h"
#include "sched/parallel/loop.h"
#include "sched/thread/world.h"

static void take_ranges(weft_task *self, weft__loop *loop) {
    weft__pace pace = {loop->adapts ? 1 : loop->chunk, weft__cpu_ticks()};
    for (uint64_t from = loop->next; from < loop->count && !loop->failed;) {
        uint64_t to = loop->count - from > pace.chunk ? from + pace.chunk : loop->count;
        weft__chaos();
        if (!atomic_compare_exchange_weak(&loop->next, &from, to)) continue;
        weft__loop_run_body(self, loop, from, to);
        weft__pace_update(&pace, self, loop, to - from);
        from = loop->next;
    }
}

static void *join_in(void *arg) {
    weft__loop *loop = arg;
    weft__loop_take_part(weft__thread_self()->task, loop, take_ranges);
    weft__job_finish(&loop->job, loop->caller);
    return NULL;
}

static bool can_split(const weft__job *job) {
    const weft__loop *loop = (const weft__loop *)job;
    return loop->next < loop->count && !loop->failed && job->thieves + 1 < loop->limit;
}

static void split(weft__job *job, weft_task *owner, weft_task *thief) {
    (void)owner;
    job->thieves++;
    weft__loop_enlist((weft__loop *)job, thief, join_in);
}

void weft__loop_queued(weft_task *self, weft__loop *loop) {
    static const weft__job_type type = {can_split, split};
    weft__loop_list(self, loop, &type);
    take_ranges(self, loop);
    weft__loop_unlist(self, loop);
}
