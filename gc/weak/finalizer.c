/* Finalization. A finalizer's record is in malloc memory, so it keeps its object and its argument
 * alive only when this file marks them. The record is always on exactly one list:
 *
 *   young          a candidate: the next collection tests its object's mark
 *   old            its object has survived a collection; a full collection makes it young again
 *   a queue's due  its object was unreachable, and is resurrected until the finalizer has run
 *   running        its function has been called, and has not returned
 *
 * Until it starts to run, the record is also in a hash table by object, so that the host can
 * replace or remove even a due finalizer. The argument is treated like an ephemeron's value, with
 * the object as the key. */
#include "gc/weak/finalizer.h"
#include "base/runtime/check.h"
#include "base/runtime/lock.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "gc/heap/space.h"
#include "gc/mark/mark.h"
#include "sched/mutator.h"
#include "sched/roots.h"
#include <weft/error.h>
#include <weft/sync.h>

typedef struct finalizer {
    weft__map_entry entry; /* the key is the object */
    void (*fn)(void *object, void *arg);
    void *arg;
    weft_gc_queue *queue;
    bool ordered;
    weft__link link;
    weft__list *list; /* the list that `link` is on */
} finalizer;

struct weft_gc_queue {
    weft__link link;
    weft__list due;
    bool needs_notify; /* finalizers have become due since `notify` was last called */
    void (*notify)(void *arg);
    void *arg;
    weft__root_range arg_root;
};

static weft__lock lock; /* guards the records, the table, the lists and the queues */
/* Held while `notify` functions run, so that no queue is freed meanwhile. Taken before `lock`. */
static weft_mutex notifying;
static weft__map registered;
static weft__list young, old, running;
static weft__list queues;        /* the host's */
static weft_gc_queue task_queue; /* the finalizer task's */
static _Atomic unsigned total_ran;

unsigned weft__finalizers_ran(void) { return total_ran; }

void weft__finalizers_lock(void) { weft__lock_acquire(&lock); }
void weft__finalizers_unlock(void) { weft__lock_release(&lock); }

static finalizer *record_of(const weft__link *link) {
    return weft__container(link, finalizer, link);
}

static void move(finalizer *record, weft__list *to) {
    if (record->list) weft__list_remove(record->list, &record->link);
    record->list = to;
    if (to) weft__list_append(to, &record->link);
}

static void drop(finalizer *record) {
    weft__check(record->list == &young || record->list == &old ||
                record->list == &record->queue->due);
    move(record, NULL);
    weft__map_remove(&registered, &record->entry);
    weft__free(record);
}

static int set_finalizer(void *object, void (*fn)(void *, void *), void *arg,
                         const weft_gc_finalize_options *options) {
    weft__finalizers_lock();
    finalizer *record = (finalizer *)weft__map_find(&registered, object);
    if (options->replaced) *options->replaced = record ? record->arg : NULL;
    if (!record && fn) record = (finalizer *)weft__map_add(&registered, object, sizeof *record);
    if (record && fn) {
        record->fn = fn;
        record->arg = arg;
        record->queue = options->queue ? options->queue : &task_queue;
        record->ordered = options->ordered;
        /* If the finalizer was due, it becomes due again only if its object is still
         * unreachable. */
        move(record, &young);
    } else if (record) {
        drop(record);
    }
    weft__finalizers_unlock();
    return fn && !record ? WEFT_ENOMEM : 0;
}

int weft_gc_finalize_with(void *object, void (*fn)(void *object, void *arg), void *arg,
                          const weft_gc_finalize_options *options) {
    weft_gc_finalize_options known = {0};
    int error = weft__options_read(&known, sizeof known, options, "weft_gc_finalize_options");
    if (!error) error = weft__space_check_object(object);
    weft_task *self = error ? NULL : weft__enter(&error);
    if (!self) return error;
    error = set_finalizer(object, fn, arg, &known);
    weft__leave(self);
    return error;
}

int weft_gc_finalize(void *object, void (*fn)(void *object, void *arg), void *arg) {
    return weft_gc_finalize_with(object, fn, arg, NULL);
}

/* ---- In a pause. ---- */

static void mark_records(const weft__link *link) {
    for (; link; link = link->next) {
        weft__mark_pointer(record_of(link)->entry.key);
        weft__mark_pointer(record_of(link)->arg);
    }
}

static void mark_all_due(void) {
    mark_records(task_queue.due.first);
    for (const weft__link *link = queues.first; link; link = link->next)
        mark_records(((const weft_gc_queue *)link)->due.first);
}

void weft__finalizers_mark_due(bool full) {
    mark_all_due();
    mark_records(running.first);
    if (!full) return;
    /* By way of `old`, to keep the order of registration. */
    while (young.first) move(record_of(young.first), &old);
    while (old.first) move(record_of(old.first), &young);
}

bool weft__finalizers_trace_arguments(bool forward) {
    bool marked = false;
    for (const weft__link *link = forward ? young.first : young.last; link;
         link = forward ? link->next : link->previous) {
        const finalizer *record = record_of(link);
        if (!weft__is_unmarked(record->arg) || weft__is_unmarked(record->entry.key)) continue;
        weft__mark_pointer(record->arg);
        weft__mark_drain();
        marked = true;
    }
    return marked;
}

void weft__finalizers_trace_ordered(void) {
    for (const weft__link *link = young.first; link; link = link->next) {
        const finalizer *record = record_of(link);
        if (record->ordered && weft__is_unmarked(record->entry.key))
            weft__mark_contents(record->entry.key);
    }
    weft__mark_drain();
}

bool weft__finalizers_find_due(void) {
    bool any = false, for_task = false;
    while (young.first) {
        finalizer *record = record_of(young.first);
        bool due = weft__is_unmarked(record->entry.key);
        weft__check(record->list == &young && (due || !weft__is_unmarked(record->arg)));
        move(record, due ? &record->queue->due : &old);
        record->queue->needs_notify |= due;
        any |= due;
        for_task |= due && (record->queue == &task_queue || record->queue->notify);
    }
    if (any) mark_all_due();
    weft__mark_drain();
    return for_task;
}

/* ---- Running due finalizers. ---- */

/* A cleanup handler, so that it also runs if the finalizer throws an exception to the caller of
 * weft_gc_queue_run. */
static void finish(finalizer *const *record) {
    total_ran++;
    weft__finalizers_lock();
    weft__check((*record)->list == &running);
    move(*record, NULL);
    weft__finalizers_unlock();
    weft__free(*record);
}

/* False if the queue is empty. Out of line, so that no pointer to the object or the argument stays
 * in the caller's frame. */
__attribute__((noinline)) static bool run_first(weft_gc_queue *queue) {
    weft__finalizers_lock();
    finalizer *first = queue->due.first ? record_of(queue->due.first) : NULL;
    if (first) {
        weft__check(first->queue == queue && first->list == &queue->due);
        weft__map_remove(&registered, &first->entry);
        move(first, &running);
    }
    weft__finalizers_unlock();
    if (!first) return false;
    __attribute__((cleanup(finish))) finalizer *record = first;
    record->fn(record->entry.key, record->arg);
    return true;
}

/* Finalizers that become due meanwhile are left for the next call. */
static size_t run_queue(weft_gc_queue *queue) {
    size_t count = 0, ran = 0;
    weft__finalizers_lock();
    for (const weft__link *link = queue->due.first; link; link = link->next) count++;
    weft__finalizers_unlock();
    while (ran < count && run_first(queue)) ran++;
    return ran;
}

/* Finds a queue whose `notify` should be called, and clears its flag. NULL if there is none. */
static const weft_gc_queue *next_to_notify(void) {
    weft__finalizers_lock();
    weft_gc_queue *queue = (weft_gc_queue *)queues.first;
    while (queue && !(queue->needs_notify && queue->notify))
        queue = (weft_gc_queue *)queue->link.next;
    if (queue) queue->needs_notify = false;
    weft__finalizers_unlock();
    return queue;
}

void weft__finalizers_run(void) {
    weft_mutex_lock(&notifying);
    for (const weft_gc_queue *queue; (queue = next_to_notify());) queue->notify(queue->arg);
    weft_mutex_unlock(&notifying);
    run_queue(&task_queue);
}

int weft_gc_queue_new(weft_gc_queue **queue, void (*notify)(void *arg), void *arg) {
    if (!queue) return weft_fail(WEFT_EINVAL, "there is no place for the new queue");
    weft_gc_queue *made = weft__alloc(sizeof *made);
    if (!made) return WEFT_ENOMEM;
    *made = (weft_gc_queue){.notify = notify, .arg = arg};
    weft__root_range_add(&made->arg_root, &made->arg, sizeof made->arg);
    weft__finalizers_lock();
    weft__list_append(&queues, &made->link);
    weft__finalizers_unlock();
    *queue = made;
    return 0;
}

size_t weft_gc_queue_run(weft_gc_queue *queue) {
    int error;
    __attribute__((cleanup(weft__leave_on_exit))) weft_task *self =
        queue ? weft__enter(&error) : NULL;
    return self ? run_queue(queue) : 0;
}

void weft_gc_queue_free(weft_gc_queue *queue) {
    if (!queue) return;
    weft_mutex_lock(&notifying);
    weft__finalizers_lock();
    for (weft__link *link = registered.all.first, *next; link; link = next) {
        next = link->next;
        if (((finalizer *)link)->queue == queue) drop((finalizer *)link);
    }
    weft__check(!queue->due.first);
    weft__list_remove(&queues, &queue->link);
    weft__finalizers_unlock();
    weft_mutex_unlock(&notifying);
    weft__root_range_remove(&queue->arg_root);
    weft__free(queue);
}

static void forget_notifier(void) { notifying = (weft_mutex){0}; }

WEFT__ATFORK(.lock = &lock, .child = forget_notifier)
