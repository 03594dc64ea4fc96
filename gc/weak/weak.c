/* Weak references: objects that marking does not look into, on one list. Any thread adds to it in
 * a critical section, and only a pause takes from it. */
#include "gc/weak/weak.h"
#include "gc/heap/type.h"
#include "gc/mark/mark.h"
#include "sched/mutator.h"
#include <weft/gc.h>

struct weft_gc_weak {
    void *_Atomic object;
    weft_gc_weak *next;
};

/* Complemented, since this file's static data may be a root. */
static _Atomic uintptr_t hidden_first = ~(uintptr_t)0;
static uintptr_t hidden_first_old = ~(uintptr_t)0;

static weft_gc_weak *first(void) { return (weft_gc_weak *)~hidden_first; }

weft_gc_weak *weft_gc_weak_new(void *object) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return NULL;
    weft_gc_weak *weak = weft_gc_alloc_typed(WEFT__WEAK_TYPE, sizeof *weak);
    if (weak) {
        weft__critical_begin(self->thread);
        weft__relaxed_store(&weak->object, object);
        uintptr_t before = hidden_first;
        do weak->next = (weft_gc_weak *)~before; /* first, so that a fork finds the list whole */
        while (!atomic_compare_exchange_weak(&hidden_first, &before, ~(uintptr_t)weak));
        weft__critical_end(self->thread);
    }
    weft__leave(self);
    return weak;
}

/* A stop falls either before the load, or after it with the object in a register. */
void *weft_gc_weak_get(weft_gc_weak *weak) {
    int error;
    weft_task *self = weak ? weft__enter(&error) : NULL;
    if (!self) return NULL;
    void *object = weak->object;
    weft__leave(self);
    return object;
}

void *weft__weak_object(weft_gc_weak *weak) { return weak->object; }

/* A reference that has been through a collection is old, and so is its object. */
static const weft_gc_weak *end_of(bool full) {
    return full ? NULL : (weft_gc_weak *)~hidden_first_old;
}

void weft__weak_clear(bool full) {
    for (weft_gc_weak *weak = first(); weak != end_of(full); weak = weak->next)
        if (weft__is_unmarked(weft__relaxed_load(&weak->object)))
            weft__relaxed_store(&weak->object, NULL);
}

void weft__weak_forget_dead(bool full) {
    weft_gc_weak *kept = first();
    for (weft_gc_weak **at = &kept; *at != end_of(full);) {
        if (weft__is_unmarked(*at))
            *at = (*at)->next;
        else
            at = &(*at)->next;
    }
    hidden_first = hidden_first_old = ~(uintptr_t)kept;
}
