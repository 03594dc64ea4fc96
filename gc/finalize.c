/* Finalizers. Their records are outside the heap, so the collector sees only what it is shown. */
#include "gc/finalize.h"
#include "base/lock.h"
#include "base/map.h"
#include "base/memory.h"
#include "gc/mark.h"
#include "gc/space.h"
#include "sched/call.h"
#include <weft/error.h>
#include <weft/gc.h>

typedef struct finalizer {
    weft__map_entry entry; /* the key is the object */
    void (*fn)(void *object, void *arg);
    void *arg;
    bool is_due;
    struct finalizer *next_due;
} finalizer;

static weft__lock lock;
static weft__map registered; /* until each starts to run, so that a due one can be removed */
static finalizer *due,
    *running; /* the second list is the finalizer task's, and starts with the one under way */

void weft__finalizers_lock(void) { weft__lock_acquire(&lock); }
void weft__finalizers_unlock(void) { weft__lock_release(&lock); }

static int set_finalizer(void *object, void (*fn)(void *object, void *arg), void *arg) {
    weft__finalizers_lock();
    finalizer *record = (finalizer *)weft__map_find(&registered, object);
    if (!record && fn) record = (finalizer *)weft__map_add(&registered, object, sizeof *record);
    if (record && (fn || record->is_due)) {
        record->fn = fn;
        record->arg = fn ? arg : NULL;
    } else if (record) {
        weft__map_remove(&registered, &record->entry);
        weft__free(record);
    }
    weft__finalizers_unlock();
    return fn && !record ? WEFT_ENOMEM : 0;
}

int weft_gc_finalize(void *object, void (*fn)(void *object, void *arg), void *arg) {
    int error = weft__space_check_object(object);
    weft_task *self = error ? NULL : weft__enter(&error);
    if (!self) return error;
    error = set_finalizer(object, fn, arg);
    weft__leave(self);
    return error;
}

static void mark_held(const finalizer *record) {
    weft__mark_pointer(record->entry.key);
    weft__mark_pointer(record->arg);
}

void weft__finalizers_mark_due(void) {
    for (const finalizer *record = due; record; record = record->next_due) mark_held(record);
    for (const finalizer *record = running; record; record = record->next_due) mark_held(record);
}

static bool trace_argument(const finalizer *record) {
    if (!weft__is_unmarked(record->arg) || weft__is_unmarked(record->entry.key)) return false;
    weft__mark_pointer(record->arg);
    weft__mark_trace();
    return true;
}

/* An argument may reach another object with a finalizer, so this repeats until nothing changes.
 * Going both ways follows a chain in one round, whichever end of it was registered first. */
void weft__finalizers_trace_arguments(void) {
    for (bool forward = true, changed = true; changed; forward = !forward) {
        changed = false;
        for (weft__link *link = forward ? registered.all.first : registered.all.last; link;
             link = forward ? link->next : link->previous)
            changed |= trace_argument((finalizer *)link);
    }
}

bool weft__finalizers_find_due(void) {
    const finalizer *before = due;
    for (weft__link *link = registered.all.last; link; link = link->previous) {
        finalizer *record = (finalizer *)link;
        if (!weft__is_unmarked(record->entry.key)) continue;
        record->is_due = true;
        record->next_due = due;
        due = record;
    }
    if (due == before) return false;
    for (const finalizer *record = due; record != before; record = record->next_due)
        mark_held(record);
    weft__mark_trace();
    return true;
}

/* Out of line, so that the caller's frame keeps neither the object nor the argument. */
__attribute__((noinline)) static void run(const finalizer *record) {
    if (record->fn) record->fn(record->entry.key, record->arg);
}

void weft__finalizers_run(void) {
    weft__finalizers_lock();
    running = due;
    due = NULL;
    while (running) {
        finalizer *record = running;
        weft__map_remove(&registered, &record->entry);
        weft__finalizers_unlock();
        run(record);
        weft__finalizers_lock();
        running = record->next_due;
        weft__free(record);
    }
    weft__finalizers_unlock();
}
