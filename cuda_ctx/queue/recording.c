/* Adding work to a graph, from its owner and from thieves. All of it goes to one capturing stream,
 * under a mutex, so the graph runs it in the order of the calls.
 *
 * A job has room for one byte, so a thief inherits only the recording's number. It finds the
 * recording by that number, among those of the tasks that it works for. */
#include "cuda_ctx/queue/recording.h"
#include "sched/task_state.h"
#include <string.h>
#include <weft/error.h>
#include <weft/gc.h>

static weft__lock lock;       /* over these two */
static weft__list recordings; /* each is kept alive by its owner's stack */
static uint8_t last_number;

/* A fork takes the number when it is shared, so the older ones are shared first. */
void weft__recording_begin(weft__recording *recording, weft_task *self) {
    weft__forks_mark(self);
    recording->owner = self;
    weft__lock_acquire(&lock);
    *weft__recording_number(self) = recording->number = last_number = last_number % UINT8_MAX + 1;
    weft__list_append(&recordings, &recording->link);
    weft__lock_release(&lock);
}

/* In a forked child, a task that has vanished may hold either lock. */
void weft__recording_end(weft__recording *recording, weft_task *self) {
    *weft__recording_number(self) = 0;
    if (weft__gpu_forked) return;
    weft__lock_acquire(&lock);
    weft__list_remove(&recordings, &recording->link);
    weft__lock_release(&lock);
    weft_mutex_lock(&recording->mutex);
    recording->ended = true;
    weft_mutex_unlock(&recording->mutex);
}

static bool works_for(const weft_task *task, const weft_task *owner) {
    while (task != owner && weft__task_is_thief(task)) task = weft__thief_owner(task);
    return task == owner;
}

weft__recording *weft__recording_inherited(weft_task *thief) {
    weft__recording *found = NULL;
    weft__lock_acquire(&lock);
    for (weft__link *link = recordings.first; link && !found; link = link->next) {
        weft__recording *each = weft__container(link, weft__recording, link);
        if (each->number == *weft__recording_number(thief) && works_for(thief, each->owner))
            found = each;
    }
    weft__lock_release(&lock);
    return found;
}

/* Spans that touch are joined, so that a graph's launch has few to claim. */
static int record_access(weft__recording *recording, weft__access next) {
    for (size_t i = 0; i < recording->count; i++) {
        weft__span *span = &recording->accesses[i].span;
        if (recording->accesses[i].array->memory != next.array->memory ||
            span->write != next.span.write || span->begin > next.span.end ||
            next.span.begin > span->end)
            continue;
        if (next.span.begin < span->begin) span->begin = next.span.begin;
        if (next.span.end > span->end) span->end = next.span.end;
        return 0;
    }
    if (recording->count == recording->capacity) {
        size_t capacity = 2 * recording->capacity + 16;
        weft__access *grown = weft_gc_alloc(capacity * sizeof *grown);
        if (!grown) return WEFT_ENOMEM;
        if (recording->count) memcpy(grown, recording->accesses, recording->count * sizeof *grown);
        recording->accesses = grown;
        recording->capacity = capacity;
    }
    recording->accesses[recording->count++] = next;
    return 0;
}

typedef struct addition {
    const weft__work *work;
    weft__cu_stream stream;
} addition;

static int issue(void *arg) {
    const addition *self = arg;
    return self->work->issue(self->stream, self->work->arg);
}

static int add_locked(weft__recording *recording, const weft__work *work) {
    if (recording->ended)
        return weft_fail(WEFT_EINVAL, "the recording ended before this fork was joined");
    int error = 0;
    for (size_t i = 0; i < work->count && !error; i++)
        error = record_access(recording, work->accesses[i]);
    if (error || !work->issue) return error;
    return (work->blocks ? weft__context_run_blocking : weft__context_run)(
        recording->context, issue, &(addition){work, recording->stream});
}

int weft__recording_add(weft__recording *recording, const weft__work *work,
                        const weft__stream *stream) {
    int error = work->claimed ? 0 : weft__work_claim(work, stream);
    if (error) return error;
    weft_mutex_lock(&recording->mutex);
    error = add_locked(recording, work);
    weft_mutex_unlock(&recording->mutex);
    if (!work->claimed) weft__work_drop(work);
    return error;
}
