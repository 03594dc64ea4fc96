/* Finalization. A finalizer is a record in a table, so it keeps its object and its argument alive
 * only when this file marks them. The argument is treated like an ephemeron's value, with the
 * object as the key. Until the finalizer starts to run, the record is in an index by object, so
 * that the host can replace or remove even a due finalizer.
 *
 * A due finalizer's record stays in the table, pinned, and is linked into its queue. Its object has
 * been marked and so is old, like the record, and young collections pass over both.
 *
 * Each task is a writer of the table, so the finalizers that a task has registered, and that become
 * due together, run in the order of their first registration. */
#include "gc/weak/finalizer.h"
#include "base/runtime/lock.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "base/util/hash.h"
#include "gc/mark/mark.h"
#include "gc/mark/table.h"
#include "sched/mutator.h"
#include <weft/error.h>
#include <weft/sync.h>

typedef enum state {
    YOUNG,     /* waiting; it has not been through a collection, so may be changed in place */
    OLD,       /* waiting */
    IN_DOUBT,  /* waiting, within a pause: its object or its argument was unmarked when last seen */
    DUE,       /* in its queue */
    CANCELLED, /* still in its queue, but replaced or removed, and not in the index */
    RUNNING,   /* in neither */
} state;

typedef struct finalizer {
    weft__entry entry; /* the key is the object */
    /* NULL once a waiting finalizer has been removed. The record stays until a collection drops it,
     * so that registering and removing over and over reuses one young record. */
    void (*fn)(void *object, void *arg);
    void *arg;
    union {
        weft_gc_queue *queue;   /* until it is DUE */
        struct finalizer *next; /* in the queue */
    };
    uint32_t generation; /* the queue's, at registration */
    uint8_t state;       /* outside pauses, under the object's lock until it is RUNNING */
    bool ordered;
} finalizer;

/* Freeing a queue does not search for its waiting finalizers. It raises `generation`, which voids
 * them, and the struct is kept or reused until a full collection has dropped them all. */
struct weft_gc_queue {
    weft__link link; /* in `queues`, `freed` or `unused` */
    _Atomic uint32_t generation;
    void (*notify)(void *arg);
    void *arg;
    bool is_old;                  /* a collection has marked `arg` */
    bool needs_notify;            /* finalizers have become due since `notify` was last called */
    weft__link notify_link;       /* in `to_notify`, if needs_notify */
    char apart[WEFT__CACHE_LINE]; /* between what registering reads and what running writes */
    /* The due finalizers, and how many have ever been put in and taken out. Under due_lock(). */
    finalizer *first, *last;
    size_t put, taken;
};

static weft__index by_object;
static weft__table finalizers = {sizeof(finalizer), &by_object, .is_charged = true};

static weft__lock lock;   /* guards the four lists below */
static weft__list queues; /* the host's, oldest first */
static weft__list to_notify;
static weft__list freed;  /* queues to which void records may still refer */
static weft__list unused; /* freed queues to which none does */
/* Held while `notify` functions run, so that no queue is freed meanwhile. Taken before `lock`. */
static weft_mutex notifying;
static weft_gc_queue task_queue; /* the finalizer task's */
static struct { alignas(WEFT__CACHE_LINE) _Atomic unsigned count; } total_ran;

unsigned weft__finalizers_ran(void) { return total_ran.count; }

void weft__finalizers_lock(void) { weft__lock_acquire(&lock); }
void weft__finalizers_unlock(void) { weft__lock_release(&lock); }

/* Whether the finalizer has yet to become due, and still can. */
static bool is_waiting(const finalizer *record) {
    return record->state <= IN_DOUBT && record->fn &&
           record->generation == weft__relaxed_load(&record->queue->generation);
}

/* ---- Registering. ---- */

/* With the object's lock held. */
static void cancel(finalizer *record) {
    weft__check(record->state <= OLD || record->state == DUE);
    if (record->state != DUE) {
        record->fn = NULL;
        return;
    }
    weft__index_remove(&by_object, &record->entry);
    record->state = CANCELLED;
}

/* With the object's lock held. False when out of memory. If the previous finalizer was due, the new
 * one becomes due only if the object is still unreachable. */
static inline bool set_finalizer(const weft_task *self, const finalizer *wanted, void **replaced) {
    void *object = wanted->entry.key;
    finalizer *found = (finalizer *)weft__index_find(&by_object, object), *record = found;
    if (found && (found->state == DUE || is_waiting(found))) *replaced = found->arg;
    if (!wanted->fn) {
        if (found) cancel(found);
        return true;
    }
    if (!found || found->state != YOUNG) {
        size_t writer =
            weft__fibonacci_hash((uintptr_t)self) / (UINT64_MAX / WEFT__TABLE_WRITERS + 1);
        if (!(record = weft__table_add(&finalizers, writer, object))) return false;
        if (found && found->state == DUE)
            cancel(found);
        else if (found)
            weft__table_drop(&finalizers, found);
    }
    record->fn = wanted->fn;
    record->arg = wanted->arg;
    record->queue = wanted->queue;
    record->generation = weft__relaxed_load(&wanted->queue->generation);
    record->state = YOUNG;
    record->ordered = wanted->ordered;
    return true;
}

static int finalize(void *object, void (*fn)(void *object, void *arg), void *arg,
                    const weft_gc_finalize_options *options) {
    int error = weft__space_check_object(object);
    weft_task *self = error ? NULL : weft__enter(&error);
    if (!self) return error;
    finalizer wanted = {{object},
                        fn,
                        arg,
                        {options->queue ? options->queue : &task_queue},
                        .ordered = options->ordered};
    void *replaced = NULL;
    weft__spin *object_lock = weft__index_lock(object);
    weft__critical_lock(self->thread, object_lock);
    bool is_set = set_finalizer(self, &wanted, &replaced);
    weft__critical_unlock(self->thread, object_lock);
    if (options->replaced) *options->replaced = is_set ? replaced : NULL;
    weft__leave(self);
    return is_set ? 0 : weft_fail(WEFT_ENOMEM, "out of memory for a finalizer");
}

int weft_gc_finalize_with(void *object, void (*fn)(void *object, void *arg), void *arg,
                          const weft_gc_finalize_options *options) {
    if (options && options->size == sizeof *options) return finalize(object, fn, arg, options);
    weft_gc_finalize_options known = {0};
    int error = weft__options_read(&known, sizeof known, options, "weft_gc_finalize_options");
    return error ? error : finalize(object, fn, arg, &known);
}

int weft_gc_finalize(void *object, void (*fn)(void *object, void *arg), void *arg) {
    return finalize(object, fn, arg, &(weft_gc_finalize_options){0});
}

/* ---- In a pause. ---- */

/* Whether some undecided finalizer has an unmarked argument, or is ordered. Most have neither, and
 * then the visits for them are skipped. */
static atomic_bool any_argument, any_ordered;
static bool task_has_work;

static void raise_flag(atomic_bool *flag) {
    if (!weft__relaxed_load(flag)) weft__relaxed_store(flag, true);
}

/* The verdict on a record that is not in doubt. */
static weft__verdict settle(const finalizer *record) {
    if (is_waiting(record)) return WEFT__KEEP;
    return record->state <= OLD ? WEFT__DROP : WEFT__PIN;
}

/* New queues are at the end of the list. */
void weft__finalizers_mark_queues(bool full) {
    for (weft__link *link = queues.last; link; link = link->previous) {
        weft_gc_queue *queue = (weft_gc_queue *)link;
        if (queue->is_old && !full) break;
        queue->is_old = true;
        weft__mark_pointer(queue->arg);
        weft__table_visits++;
    }
    if (queues.last) weft__mark_drain();
}

static weft__verdict mark_if_due(void *visited, weft_gc_tracer *tracer) {
    const finalizer *record = visited;
    if (record->state != DUE && record->state != RUNNING) return settle(record);
    weft_gc_trace(tracer, record->entry.key);
    if (record->arg) weft_gc_trace(tracer, record->arg);
    return WEFT__PIN;
}

static weft__verdict test_marks(void *visited, weft_gc_tracer *tracer) {
    finalizer *record = visited;
    if (!is_waiting(record)) return mark_if_due(record, tracer);
    bool has_argument = record->arg && weft__is_unmarked(record->arg);
    if (!has_argument && !weft__is_unmarked(record->entry.key)) {
        if (record->state != OLD) record->state = OLD;
        return WEFT__KEEP;
    }
    if (has_argument) raise_flag(&any_argument);
    if (record->ordered) raise_flag(&any_ordered);
    record->state = IN_DOUBT;
    return WEFT__UNDECIDED;
}

void weft__finalizers_mark_due(bool full) {
    if (full) weft__table_rejuvenate(&finalizers);
    weft__table_visit(&finalizers, test_marks);
}

static weft__verdict trace_argument(void *visited, weft_gc_tracer *tracer) {
    finalizer *record = visited;
    if (record->state != IN_DOUBT) return settle(record);
    if (weft__is_unmarked(record->entry.key)) return WEFT__UNDECIDED;
    weft_gc_trace(tracer, record->arg);
    record->state = OLD;
    return WEFT__KEEP;
}

void weft__finalizers_trace_arguments(void) {
    if (any_argument) weft__table_visit(&finalizers, trace_argument);
}

void weft__finalizers_queue_argument(const void *object) {
    finalizer *record = any_argument ? (finalizer *)weft__index_find(&by_object, object) : NULL;
    if (record && record->state == IN_DOUBT)
        weft__tracer_push(weft__main_tracer(), &record->arg, (uintptr_t)(&record->arg + 1));
}

/* On one thread, because weft__mark_contents marks the object itself for a moment. */
static weft__verdict trace_if_ordered(void *visited, weft_gc_tracer *tracer) {
    (void)tracer;
    const finalizer *record = visited;
    if (record->state != IN_DOUBT) return settle(record);
    if (record->ordered && weft__is_unmarked(record->entry.key))
        weft__mark_contents(record->entry.key);
    return WEFT__UNDECIDED;
}

bool weft__finalizers_trace_ordered(void) {
    return any_ordered && weft__table_visit_in_order(&finalizers, trace_if_ordered) > 0;
}

static void enqueue(finalizer *record) {
    weft_gc_queue *queue = record->queue;
    record->state = DUE;
    record->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = record;
    queue->last = record;
    queue->put++;
    task_has_work |= queue == &task_queue || queue->notify;
    if (queue->notify && !queue->needs_notify) {
        queue->needs_notify = true;
        weft__list_append(&to_notify, &queue->notify_link);
    }
}

/* Marking is left to the next visit, since resurrecting one object would hide others' deaths. */
static weft__verdict enqueue_if_unmarked(void *visited, weft_gc_tracer *tracer) {
    (void)tracer;
    finalizer *record = visited;
    if (record->state != IN_DOUBT) return settle(record);
    if (weft__is_unmarked(record->entry.key)) {
        enqueue(record);
        return WEFT__UNDECIDED;
    }
    weft__check(!weft__is_unmarked(record->arg));
    record->state = OLD;
    return WEFT__KEEP;
}

bool weft__finalizers_find_due(bool full) {
    task_has_work = false;
    any_argument = false;
    any_ordered = false;
    weft__table_compact(&finalizers); /* while the records that become due may still move */
    weft__table_visit_in_order(&finalizers, enqueue_if_unmarked);
    weft__table_visit(&finalizers, mark_if_due);
    weft__table_promote(&finalizers);
    while (full && freed.first) weft__list_append(&unused, weft__list_take(&freed));
    return task_has_work;
}

/* ---- Running due finalizers. ---- */

enum { DUE_LOCKS = 8 };

static struct { alignas(WEFT__CACHE_LINE) weft__spin lock; } due_locks[DUE_LOCKS];

/* These locks are not in the queues, so that fork() can take them all. They nest with no other. */
static weft__spin *due_lock(const weft_gc_queue *queue) {
    return &due_locks[weft__fibonacci_hash((uintptr_t)queue) / (UINT64_MAX / DUE_LOCKS + 1)].lock;
}

static size_t count_put(weft_gc_queue *queue) {
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, due_lock(queue));
    size_t put = queue->put;
    weft__critical_unlock(thread, due_lock(queue));
    return put;
}

/* False if the finalizer has been cancelled, in which case its record is dropped. */
static bool start(finalizer *record) {
    weft__spin *object_lock = weft__index_lock(record->entry.key);
    weft__spin_lock(object_lock);
    bool is_due = record->state == DUE;
    weft__check(is_due || record->state == CANCELLED);
    weft__check(is_due == (weft__index_find(&by_object, record->entry.key) == &record->entry));
    weft__index_remove(&by_object, &record->entry);
    record->state = RUNNING;
    if (!is_due) weft__table_drop(&finalizers, record);
    weft__spin_unlock(object_lock);
    return is_due;
}

/* Takes the queue's next finalizer, which is then RUNNING. NULL once the first `end` finalizers
 * that were put in have been taken. */
static finalizer *take(weft_gc_queue *queue, size_t end) {
    weft__thread *thread = weft__thread_self();
    for (;;) {
        weft__critical_lock(thread, due_lock(queue));
        finalizer *first = queue->taken < end ? queue->first : NULL;
        if (first) {
            queue->first = first->next;
            queue->taken++;
        }
        weft__spin_unlock(due_lock(queue));
        weft__chaos();
        bool is_last_try = !first || start(first);
        if (thread) weft__critical_end(thread);
        if (is_last_try) return first;
    }
}

/* A cleanup handler, so that it also runs if the finalizer throws an exception to the caller of
 * weft_gc_queue_run. The record is not in the index, so dropping it is one store, and needs no
 * lock. */
static void finish(finalizer *const *record) {
    weft__check((*record)->state == RUNNING);
    weft__table_drop(&finalizers, *record);
}

/* False if there was none to run. Out of line, so that no pointer to the object or the argument
 * stays in the caller's frame. */
__attribute__((noinline)) static bool run_next(weft_gc_queue *queue, size_t end) {
    finalizer *next = take(queue, end);
    if (!next) return false;
    __attribute__((cleanup(finish))) finalizer *record = next;
    record->fn(record->entry.key, record->arg);
    total_ran.count++;
    return true;
}

/* Finalizers that become due meanwhile are left for the next call. */
static size_t run_queue(weft_gc_queue *queue) {
    size_t end = count_put(queue), ran = 0;
    while (run_next(queue, end)) ran++;
    return ran;
}

/* With `lock` held. */
static void forget_notify(weft_gc_queue *queue) {
    if (queue->needs_notify) weft__list_remove(&to_notify, &queue->notify_link);
    queue->needs_notify = false;
}

static const weft_gc_queue *next_to_notify(void) {
    weft__finalizers_lock();
    weft_gc_queue *queue =
        to_notify.first ? weft__container(to_notify.first, weft_gc_queue, notify_link) : NULL;
    if (queue) forget_notify(queue);
    weft__finalizers_unlock();
    return queue;
}

void weft__finalizers_run(void) {
    weft_mutex_lock(&notifying);
    for (const weft_gc_queue *queue; (queue = next_to_notify());) queue->notify(queue->arg);
    weft_mutex_unlock(&notifying);
    run_queue(&task_queue);
}

/* ---- The host's queues. ---- */

int weft_gc_queue_new(weft_gc_queue **queue, void (*notify)(void *arg), void *arg) {
    if (!queue) return weft_fail(WEFT_EINVAL, "there is no place for the new queue");
    weft__finalizers_lock();
    weft_gc_queue *made = (weft_gc_queue *)freed.last;
    if (made && made->generation < UINT32_MAX)
        weft__list_remove(&freed, &made->link);
    else
        made = weft__alloc(sizeof *made);
    if (made) {
        weft__check(!made->first && !made->needs_notify);
        made->notify = notify;
        made->arg = arg;
        made->is_old = false;
        weft__list_append(&queues, &made->link);
    }
    weft__finalizers_unlock();
    if (made) *queue = made;
    return made ? 0 : WEFT_ENOMEM;
}

size_t weft_gc_queue_run(weft_gc_queue *queue) {
    int error;
    __attribute__((cleanup(weft__leave_on_exit))) weft_task *self =
        queue ? weft__enter(&error) : NULL;
    return self ? run_queue(queue) : 0;
}

/* With `lock` held no pause begins, so even an unattached caller may take the spin locks. */
void weft_gc_queue_free(weft_gc_queue *queue) {
    if (!queue) return;
    weft_mutex_lock(&notifying);
    weft__finalizers_lock();
    queue->generation++;
    for (finalizer *record; (record = take(queue, SIZE_MAX));) finish(&record);
    forget_notify(queue);
    weft__list_remove(&queues, &queue->link);
    weft__list_append(&freed, &queue->link);
    weft__finalizers_unlock();
    weft_mutex_unlock(&notifying);
}

void weft__finalizers_trim(void) {
    weft__finalizers_lock();
    while (unused.first) weft__free(weft__list_take(&unused));
    weft__finalizers_unlock();
}

/* ---- fork(). ---- */

static void lock_due(void) {
    for (int number = 0; number < DUE_LOCKS; number++) weft__spin_lock(&due_locks[number].lock);
}

static void unlock_due(void) {
    for (int number = 0; number < DUE_LOCKS; number++) weft__spin_unlock(&due_locks[number].lock);
}

static void forget_notifier(void) { notifying = (weft_mutex){0}; }

WEFT__ATFORK(.lock = &lock, .before = lock_due, .after = unlock_due, .child = forget_notifier)
