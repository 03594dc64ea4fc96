/* The static schedule. Part k goes to worker k, and a caller that is not one of those takes part 0.
 * A busy worker is not waited for: its part is queued like any task. */
#include "sched/core.h"
#include "sched/loop.h"
#include "sched/mail.h"
#include "sched/queue.h"
#include "sched/scheduler.h"
#include "sched/worker.h"
#include "sched/world.h"

static uint64_t bound(const weft__loop *loop, uint64_t part, uint64_t parts) {
    return (uint64_t)((unsigned __int128)loop->count * part / parts);
}

static void run_part(weft_task *self, weft__loop *loop, uint64_t part, uint64_t parts) {
    if (!loop->failed)
        weft__loop_run_body(self, loop, bound(loop, part, parts), bound(loop, part + 1, parts));
}

static void run_given_part(weft_task *self, weft__loop *loop) {
    run_part(self, loop, self->extra[0], self->extra[1]);
}

static void *run_sent(void *arg) {
    weft__loop *loop = arg;
    weft_task *self = weft__thread_self()->task;
    weft__loop_take_part(self, loop, run_given_part);
    weft__mail_open(self->thread); /* before the caller can start its next loop */
    weft__job_finish(&loop->job, loop->caller);
    return NULL;
}

/* False if there is no stack for it. */
static bool send_part(weft_task *self, weft__loop *loop, uint64_t part, uint64_t parts) {
    weft__thread *thread = self->thread;
    weft__critical_begin(thread);
    weft_task *task =
        weft__task_new(thread, WEFT__TASK_JOB, weft__peek(&weft__job_stack_size.value));
    if (task) {
        task->extra[0] = part;
        task->extra[1] = parts;
        weft__loop_enlist(loop, task, run_sent);
        if (!weft__mail_send(weft__worker((int)part), task)) weft__queue_push(thread, &task->work);
    }
    weft__critical_end(thread);
    return task;
}

void weft__loop_static(weft_task *self, weft__loop *loop) {
    uint64_t parts = (uint64_t)weft__cores();
    if (parts > loop->limit) parts = loop->limit;
    if (parts > loop->count) parts = loop->count;
    const weft__thread *thread = self->thread;
    uint64_t own =
        thread->is_worker && (uint64_t)thread->index < parts ? (uint64_t)thread->index : 0;
    for (uint64_t part = 0; part < parts; part++)
        if (part != own && !send_part(self, loop, part, parts)) run_part(self, loop, part, parts);
    run_part(self, loop, own, parts);
}
