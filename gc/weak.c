/* Weak references: data objects, which marking does not look into, on one list. */
#include "gc/weak.h"
#include "gc/mark.h"
#include "sched/call.h"
#include "sched/world.h"
#include <weft/gc.h>

struct weft_gc_weak {
    void *_Atomic object;
    weft_gc_weak *next;
};

/* Complemented, since this file's static data may be a root. */
static _Atomic uintptr_t hidden_first = ~(uintptr_t)0;

static weft_gc_weak *first(void) { return (weft_gc_weak *)~hidden_first; }

weft_gc_weak *weft_gc_weak_new(void *object) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return NULL;
    weft_gc_weak *weak = weft_gc_alloc_data(sizeof *weak);
    if (weak) {
        weft__critical_begin(self->thread);
        weft__poke(&weak->object, object);
        weak->next = (weft_gc_weak *)~atomic_exchange(&hidden_first, ~(uintptr_t)weak);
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

void weft__weak_clear(void) {
    for (weft_gc_weak *weak = first(); weak; weak = weak->next)
        if (weft__is_unmarked(weft__peek(&weak->object))) weft__poke(&weak->object, NULL);
}

void weft__weak_forget_dead(void) {
    weft_gc_weak *kept = first();
    for (weft_gc_weak **at = &kept; *at;) {
        if (weft__is_unmarked(*at))
            *at = (*at)->next;
        else
            at = &(*at)->next;
    }
    hidden_first = ~(uintptr_t)kept;
}
