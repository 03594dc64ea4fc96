/* The default schedule. A loop starts as one range. Its owner takes chunks from the front, and a
 * thief takes the back half of what is left, as a range of its own. */
#include "base/runtime/check.h"
#include "sched/parallel/loop.h"
#include "sched/run/scheduler.h"
#include "sched/run/worker.h"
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

/* The dynamic and greedy schedules, and the default one under a limit. Every task takes its next
 * range from one counter. Stealing the loop means joining in. */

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

static bool can_split_queued(const weft__job *job) {
    const weft__loop *loop = (const weft__loop *)job;
    return loop->next < loop->count && !loop->failed && job->thieves + 1 < loop->limit;
}

static void split_queued(weft__job *job, weft_task *owner, weft_task *thief) {
    (void)owner;
    job->thieves++;
    weft__loop_enlist((weft__loop *)job, thief, join_in);
}

void weft__loop_queued(weft_task *self, weft__loop *loop) {
    static const weft__job_type type = {can_split_queued, split_queued};
    weft__loop_list(self, loop, &type);
    take_ranges(self, loop);
    weft__loop_unlist(self, loop);
}

/* The static schedule. Part k goes to worker k, and a caller that is not one of those takes part 0.
 * A busy worker is not waited for: its part is left for any thief, or else for the caller. */

_Static_assert(WEFT__MOST_WORKERS - 1 <= UINT16_MAX, "a part's number fits in `left`");

static uint64_t bound(const weft__loop *loop, uint64_t part) {
    return (uint64_t)((unsigned __int128)loop->count * part / loop->limit);
}

static void run_part(weft_task *self, weft__loop *loop, uint64_t part) {
    if (!loop->failed) weft__loop_run_body(self, loop, bound(loop, part), bound(loop, part + 1));
}

static void run_given_part(weft_task *self, weft__loop *loop) {
    uint64_t began = weft__span_begin(), part = self->arguments.part;
    run_part(self, loop, part);
    if (weft__unlikely(began))
        weft__loop_trace_part(loop, began, bound(loop, part), bound(loop, part + 1));
}

static void *run_sent(void *arg) {
    weft__loop *loop = arg;
    weft_task *self = weft__thread_self()->task;
    weft__loop_take_part(self, loop, run_given_part);
    weft__mailbox_open(self->thread); /* before the caller can start its next loop */
    weft__job_finish(&loop->job, loop->caller);
    return NULL;
}

static void give_part(weft__loop *loop, weft_task *thief, int part) {
    thief->arguments.part = (uint64_t)part;
    weft__loop_enlist(loop, thief, run_sent);
}

/* In a critical section. */
static void leave_part(weft__loop *loop, int part) {
    weft__spin_lock(&loop->caller->jobs.lock);
    loop->left[loop->left_count++] = (uint16_t)part;
    weft__spin_unlock(&loop->caller->jobs.lock);
}

/* If there is no stack for a task, the worker's part is left to the caller. */
static weft_task *receive_part(weft__message *message, weft__thread *thread) {
    weft__loop *loop = weft__container(message, weft__loop, message);
    int part = thread->worker.index;
    weft_task *task =
        weft__task_new(thread, WEFT__TASK_JOB, weft__relaxed_load(&weft__job_stack_size.value));
    if (task) {
        give_part(loop, task, part);
    } else {
        leave_part(loop, part);
        weft__job_finish(&loop->job, loop->caller);
    }
    return task;
}

static bool can_split_static(const weft__job *job) {
    return ((const weft__loop *)job)->left_count > 0;
}

static void split_static(weft__job *job, weft_task *owner, weft_task *thief) {
    (void)owner;
    weft__loop *loop = (weft__loop *)job;
    job->thieves++;
    give_part(loop, thief, loop->left[--loop->left_count]);
}

static void run_left_parts(weft_task *self, weft__loop *loop) {
    while (loop->left_count > 0) {
        weft__critical_lock(self->thread, &self->jobs.lock);
        int part = loop->left_count > 0 ? loop->left[--loop->left_count] : -1;
        weft__critical_unlock(self->thread, &self->jobs.lock);
        if (part >= 0) run_part(self, loop, part);
    }
}

void weft__loop_static(weft_task *self, weft__loop *loop) {
    static const weft__job_type type = {can_split_static, split_static};
    if (loop->limit > (unsigned)weft__cores()) loop->limit = (unsigned)weft__cores();
    if (loop->limit > loop->count) loop->limit = (unsigned)loop->count;
    int parts = (int)loop->limit;
    weft__thread *thread = self->thread;
    int own = thread->is_worker && thread->worker.index < parts ? thread->worker.index : 0;
    loop->left = __builtin_alloca(parts * sizeof *loop->left);
    loop->message.receive = receive_part;
    weft__relaxed_store(&loop->job.thieves, parts - 1);
    weft__critical_begin(thread);
    for (int part = parts - 1; part >= 0; part--) {
        if (part == own || weft__mailbox_send(weft__worker(part), &loop->message)) continue;
        leave_part(loop, part);
        loop->job.thieves--;
    }
    weft__critical_end(thread);

    bool listed = loop->left_count > 0;
    if (listed) weft__loop_list(self, loop, &type);
    run_part(self, loop, own);
    run_left_parts(self, loop);
    if (listed) weft__loop_unlist(self, loop);
    weft__loop_await(self, loop);
    run_left_parts(self, loop); /* those for which a worker found no stack */
    loop->left = NULL;
}
