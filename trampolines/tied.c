/* cfunctions tied to collected objects, and the table that finds them again. Any thread may come
 * here. The table's lock is taken before the allocator's. */
#include "base/checked.h"
#include "base/list.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/random.h"
#include "gc/tie.h"
#include "sched/call.h"
#include "trampolines/cfunction.h"
#include "trampolines/hash.h"
#include <weft/error.h>
#include <weft/gc.h>

typedef struct tied {
    weft__tie tie;
    weft__hash_entry entry;
    weft__slot *slot;
} tied;

typedef struct request {
    const weft_signature *signature;
    weft_fn target;
    void *object;
    unsigned flags; /* a slot's */
    uint64_t hash;
} request;

/* A closure may be far smaller than its cfunction, which should not pile up unnoticed. */
enum { OUTSIDE_BYTES = sizeof(tied) + sizeof(weft__slot) };

static weft__lock lock; /* over the table, and the slots that it leads to */
static weft__hash_table table;

/* A dying cfunction never matches, not even a new object at the same address: the pause that found
 * its object dead cleared the tie. One that does match cannot die, since the caller holds it. */
static weft__slot *find(const request *wanted) {
    for (weft__hash_entry *at = weft__hash_chain(&table, wanted->hash); at; at = at->next) {
        const tied *known = weft__container(at, tied, entry);
        if (known->tie.object == wanted->object && known->slot->target == wanted->target &&
            known->slot->state == ((uintptr_t)wanted->signature | wanted->flags))
            return known->slot;
    }
    return NULL;
}

static void release(weft__tie *tie) {
    tied *dead = weft__container(tie, tied, tie);
    weft__chaos();
    weft__lock_acquire(&lock);
    weft__hash_remove(&table, &dead->entry);
    weft__lock_release(&lock);
    dead->slot->state = 0;
    weft__slot_give(dead->slot);
    weft__free(dead);
    weft_gc_count_outside(-(ptrdiff_t)OUTSIDE_BYTES);
}

static weft__slot *add(const request *wanted, int *error) {
    tied *record = weft__hash_reserve(&table) ? weft__alloc(sizeof *record) : NULL;
    if (!record) {
        *error = WEFT_ENOMEM;
        return NULL;
    }
    record->slot = weft__slot_take(error);
    if (record->slot) *error = weft__tie_add(&record->tie, wanted->object, release);
    if (*error) {
        if (record->slot) weft__slot_give(record->slot);
        weft__free(record);
        return NULL;
    }
    weft__cfunction_fill(record->slot, wanted->signature, wanted->target, &record->tie,
                         wanted->flags);
    weft__hash_add(&table, &record->entry, wanted->hash);
    weft_gc_count_outside(OUTSIDE_BYTES);
    return record->slot;
}

int weft_cfunction_tie(weft_fn *code, const weft_signature *signature, weft_fn target, void *object,
                       unsigned flags) {
    int error = weft__cfunction_check(code, signature, target, flags);
    if (error) return error;
    if (!object) return weft_fail(WEFT_EINVAL, "a tied cfunction needs a collected object");
    weft_task *self = weft__enter(&error);
    if (!self) return error;

    uint64_t hash = weft__mix(weft__mix((uintptr_t)object) ^ (uintptr_t)target);
    request wanted = {signature, target, object, flags | WEFT__SLOT_TIED, hash};
    weft__lock_acquire(&lock);
    weft__slot *slot = find(&wanted);
    if (!slot) slot = add(&wanted, &error);
    weft__lock_release(&lock);
    if (slot) *code = weft__slot_code(slot);
    weft_gc_keep_alive(object);
    weft__leave(self);
    return error;
}
