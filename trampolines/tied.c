/* weft_cfunction_tie: cfunctions that last as long as a collected object. The slot's context is a
 * cleaner (gc/weak/cleaner.h), which refers to the object without keeping it alive, and frees the
 * slot once the object has died. A table by object address makes equal requests return the same
 * cfunction. Its lock is taken before the slot allocator's.
 *
 * This file is separate so that a static program that ties nothing does not link the collector. */
#include "base/runtime/check.h"
#include "base/runtime/list.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "gc/weak/cleaner.h"
#include "sched/mutator.h"
#include "trampolines/slot.h"
#include <weft/error.h>
#include <weft/gc.h>

typedef struct tied {
    weft__map_entry entry; /* keyed by the object's address */
    weft__cleaner cleaner;
    weft__slot *slot;
} tied;

typedef struct request {
    const weft_signature *signature;
    weft_fn target;
    void *object;
    unsigned flags; /* WEFT__SLOT_ flags */
} request;

/* Counted towards the next collection. The object may be far smaller than its cfunction, and dead
 * cfunctions would otherwise accumulate without causing one. */
enum { OUTSIDE_BYTES = sizeof(tied) + sizeof(weft__slot) };

static weft__lock lock; /* guards the table */
static weft__map table;

/* The record of a dead object stays in the table until its cleaner runs, and a new object may have
 * the same address by then. Such a record never matches, because the pause that found the object
 * dead cleared cleaner.object. A record that matches cannot die, since the caller holds the
 * object. */
static weft__slot *find(const request *wanted) {
    weft__map_entry *at = weft__map_find(&table, wanted->object);
    for (; at; at = weft__map_find_next(at)) {
        const tied *known = (const tied *)at;
        if (known->cleaner.object == wanted->object && known->slot->target == wanted->target &&
            known->slot->state == ((uintptr_t)wanted->signature | wanted->flags))
            return known->slot;
    }
    return NULL;
}

static void release(weft__cleaner *cleaner) {
    tied *dead = weft__container(cleaner, tied, cleaner);
    weft__check(!cleaner->object && dead->slot->context == cleaner);
    weft__chaos();
    weft__lock_acquire(&lock);
    weft__map_remove(&table, &dead->entry);
    weft__lock_release(&lock);
    weft__slot_free(dead->slot, dead->slot->state);
    weft__free(dead);
    weft_gc_count_outside(-(ptrdiff_t)OUTSIDE_BYTES);
}

static weft__slot *add(const request *wanted, int *error) {
    tied *record = (tied *)weft__map_add(&table, wanted->object, sizeof *record);
    if (!record) {
        *error = WEFT_ENOMEM;
        return NULL;
    }
    weft_fn code;
    *error =
        weft__slot_new(&code, wanted->signature, wanted->target, &record->cleaner, wanted->flags);
    if (!*error) {
        record->slot = weft__slot_of(code);
        *error = weft__cleaner_add(&record->cleaner, wanted->object, release);
    }
    if (*error) {
        if (record->slot) weft__slot_free(record->slot, record->slot->state);
        weft__map_remove(&table, &record->entry);
        weft__free(record);
        return NULL;
    }
    weft_gc_count_outside(OUTSIDE_BYTES);
    return record->slot;
}

int weft_cfunction_tie(weft_fn *code, const weft_signature *signature, weft_fn target, void *object,
                       unsigned flags) {
    if (!weft__cfunction_is_valid(code, signature, target, flags))
        return weft__cfunction_refuse(flags);
    if (!object) return weft_fail(WEFT_EINVAL, "a tied cfunction needs a collected object");
    int error = 0;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    weft__cleaners_keep_up();

    request wanted = {signature, target, object, flags | WEFT__SLOT_TIED};
    weft__lock_acquire(&lock);
    weft__slot *slot = find(&wanted);
    if (!slot) slot = add(&wanted, &error);
    weft__lock_release(&lock);
    if (slot) *code = weft__slot_code(slot);
    weft_gc_keep_alive(object);
    weft__leave(self);
    return error;
}

WEFT__ATFORK(.lock = &lock)
