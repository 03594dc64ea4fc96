/* The static schedule. Part k goes to worker k, and a caller that is not one of those takes part 0.
 * A busy worker is not waited for: its part is queued like any task. */
#include "sched/loop.h"
#include "sched/mail.h"
#include "sched/queue.h"
#include "sched/scheduler.h"
#include "sched/worker.h"
#include "sched/world.h"
#include <weft/error.h>

static uint64_t bound(const weft__loop *loop, uint64_t part) {
    return (uint64_t)((unsigned __int128)loop->count * part / loop->limit);
}

static void run_part(weft_task *self, weft__loop *loop, uint64_t part) {
    if (!loop->failed) weft__loop_run_body(self, loop, bound(loop, part), bound(loop, part + 1));
}

static void run_given_part(weft_task *self, weft__loop *loop) {
    run_part(self, loop, self->extra[0]);
}

static void *run_sent(void *arg) {
    weft__loop *loop = arg;
    weft_task *self = weft__thread_self()->task;
    weft__loop_take_part(self, loop, run_given_part);
    weft__mail_open(self->thread); /* before the caller can start its next loop */
    weft__job_finish(&loop->job, loop->caller);
    return NULL;
}

weft_task *weft__loop_part(weft__thread *thread, weft__loop *loop, int part) {
    weft_task *task =
        weft__task_new(thread, WEFT__TASK_JOB, weft__peek(&weft__job_stack_size.value));
    if (task) {
        task->extra[0] = (uintptr_t)part;
        weft__loop_enlist(loop, task, run_sent);
    } else {
        /* At the highest position it displaces no cause, which could not be freed here. */
        weft__cause cause = {"no stack for a part of a static loop (job_stack_size)"};
        weft__loop_note(loop, UINT64_MAX, WEFT_ENOMEM, &cause);
        weft__job_finish(&loop->job, loop->caller);
    }
    return task;
}

void weft__loop_static(weft_task *self, weft__loop *loop) {
    if (loop->limit > (unsigned)weft__cores()) loop->limit = (unsigned)weft__cores();
    if (loop->limit > loop->count) loop->limit = (unsigned)loop->count;
    int parts = (int)loop->limit;
    weft__thread *thread = self->thread;
    int own = thread->is_worker && thread->index < parts ? thread->index : 0;
    weft__poke(&loop->job.thieves, parts - 1);
    weft__critical_begin(thread);
    for (int part = 0; part < parts; part++) {
        if (part == own || weft__mail_send(weft__worker(part), loop)) continue;
        weft_task *task = weft__loop_part(thread, loop, part);
        if (!task) continue;
        weft__queue_count_urgent(task, -1);
        weft__queue_push(thread, &task->work);
    }
    weft__critical_end(thread);
    run_part(self, loop, own);
}
