/* Finalizers. Their records are outside the heap, so the collector sees only what it is shown. A
 * record stays registered until it starts to run, so that a due one can still be removed. */
#include "gc/weak/finalizer.h"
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
    weft__list *list; /* that link is in */
} finalizer;

struct weft_gc_queue {
    weft__link link;
    weft__list due;
    bool news;
    void (*notify)(void *arg);
    void *arg;
    weft__root_range held; /* of arg */
};

static weft__lock lock;      /* over all of these */
static weft_mutex notifying; /* keeps queues from going away; taken first */
static weft__map registered;
static weft__list young, old; /* not due; the old have been through a collection */
static weft__list running, queues;
static weft_gc_queue task_queue;
static _Atomic unsigned ran_in_all;

unsigned weft__finalizers_ran(void) { return ran_in_all; }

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
        /* One that was due is found so again by a later collection, unless it has been rescued. */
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

/* ---- In a pause. It judges those in `young`, to which a full collection adds the old. ---- */

static void mark_held(const weft__link *link) {
    for (; link; link = link->next) {
        weft__mark_pointer(record_of(link)->entry.key);
        weft__mark_pointer(record_of(link)->arg);
    }
}

static void mark_all_due(void) {
    mark_held(task_queue.due.first);
    for (const weft__link *link = queues.first; link; link = link->next)
        mark_held(((const weft_gc_queue *)link)->due.first);
}

void weft__finalizers_mark_due(bool full) {
    mark_all_due();
    mark_held(running.first);
    if (!full) return;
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
        weft__mark_trace();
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
    weft__mark_trace();
}

bool weft__finalizers_find_due(void) {
    bool any = false, for_task = false;
    while (young.first) {
        finalizer *record = record_of(young.first);
        bool due = weft__is_unmarked(record->entry.key);
        move(record, due ? &record->queue->due : &old);
        record->queue->news |= due;
        any |= due;
        for_task |= due && (record->queue == &task_queue || record->queue->notify);
    }
    if (any) mark_all_due();
    weft__mark_trace();
    return for_task;
}

/* ---- Running them. ---- */

/* It also runs if the finalizer throws an exception to the caller of weft_gc_queue_run. */
static void retire(finalizer *const *record) {
    ran_in_all++;
    weft__finalizers_lock();
    move(*record, NULL);
    weft__finalizers_unlock();
    weft__free(*record);
}

/* Out of line, so that the caller's frame keeps neither the object nor the argument. */
__attribute__((noinline)) static bool run_first(weft_gc_queue *queue) {
    weft__finalizers_lock();
    finalizer *first = queue->due.first ? record_of(queue->due.first) : NULL;
    if (first) {
        weft__map_remove(&registered, &first->entry);
        move(first, &running);
    }
    weft__finalizers_unlock();
    if (!first) return false;
    __attribute__((cleanup(retire))) finalizer *record = first;
    record->fn(record->entry.key, record->arg);
    return true;
}

/* Those that become due meanwhile are left for the next call. */
static size_t run_queue(weft_gc_queue *queue) {
    size_t count = 0, ran = 0;
    weft__finalizers_lock();
    for (const weft__link *link = queue->due.first; link; link = link->next) count++;
    weft__finalizers_unlock();
    while (ran < count && run_first(queue)) ran++;
    return ran;
}

/* The first queue with news that has yet to be told, or NULL. */
static const weft_gc_queue *take_news(void) {
    weft__finalizers_lock();
    weft_gc_queue *queue = (weft_gc_queue *)queues.first;
    while (queue && !(queue->news && queue->notify)) queue = (weft_gc_queue *)queue->link.next;
    if (queue) queue->news = false;
    weft__finalizers_unlock();
    return queue;
}

void weft__finalizers_run(void) {
    weft_mutex_lock(&notifying);
    for (const weft_gc_queue *queue; (queue = take_news());) queue->notify(queue->arg);
    weft_mutex_unlock(&notifying);
    run_queue(&task_queue);
}

int weft_gc_queue_new(weft_gc_queue **queue, void (*notify)(void *arg), void *arg) {
    if (!queue) return weft_fail(WEFT_EINVAL, "there is no place for the new queue");
    weft_gc_queue *made = weft__alloc(sizeof *made);
    if (!made) return WEFT_ENOMEM;
    *made = (weft_gc_queue){.notify = notify, .arg = arg};
    weft__root_range_add(&made->held, &made->arg, sizeof made->arg);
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
    weft__list_remove(&queues, &queue->link);
    weft__finalizers_unlock();
    weft_mutex_unlock(&notifying);
    weft__root_range_remove(&queue->held);
    weft__free(queue);
}

static void forget_notifier(void) { notifying = (weft_mutex){0}; }

WEFT__ATFORK(.lock = &lock, .child = forget_notifier)
