/* Two kinds of pointer that do not keep their object alive, and that a pause zeroes when it dies.
 *
 * A weak reference is a collected object of a type that marking does not scan. All of them are on
 * one lock-free list, newest first. Any thread pushes, in a critical section, and only a pause
 * unlinks.
 *
 * A disappearing link is any word that the host has registered. Links are kept in a hash table by
 * the word's address, under weft__roots_lock. */
#include "gc/weak/weak.h"
#include "base/runtime/check.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "gc/mark/roots.h"
#include "gc/mark/tracer.h"
#include "sched/mutator.h"
#include <weft/error.h>

/* ---- Weak references. ---- */

/* The list's head, and its head when the last collection ended. Both are stored complemented, since
 * Weft's own static data may be scanned as a root. */
static _Atomic uintptr_t hidden_first = ~(uintptr_t)0;
static uintptr_t hidden_first_old = ~(uintptr_t)0;

static weft_gc_weak *first(void) { return (weft_gc_weak *)~hidden_first; }

static bool is_weak_reference(const weft_gc_weak *weak) {
    weft__slot slot = weft__slot_of_address(weak);
    return slot.page && slot.page->type == WEFT__WEAK_TYPE && slot.begin == (const char *)weak;
}

void weft__weak_add(weft_gc_weak *weak, void *object) {
    weft__thread *thread = weft__thread_self();
    weft__critical_begin(thread);
    weft__relaxed_store(&weak->object, object);
    uintptr_t before = hidden_first;
    /* `next` is set before the reference is published, so that a fork() finds the list whole. */
    do weak->next = (weft_gc_weak *)~before;
    while (!atomic_compare_exchange_weak(&hidden_first, &before, ~(uintptr_t)weak));
    weft__critical_end(thread);
}

/* No read barrier is needed. A pause comes either before the load, or after it, when the object is
 * in a register and so is a root. */
void *weft_gc_weak_get(weft_gc_weak *weak) {
    int error;
    weft_task *self = weak ? weft__enter(&error) : NULL;
    if (!self) return NULL;
    void *object = weak->object;
    weft__leave(self);
    return object;
}

/* Where a collection can stop walking the list. A reference that has survived a collection is old,
 * and so is its object, so a young collection skips it. */
static const weft_gc_weak *end_of(bool full) {
    return full ? NULL : (weft_gc_weak *)~hidden_first_old;
}

void weft__weak_clear(bool full) {
    for (weft_gc_weak *weak = first(); weak != end_of(full); weak = weak->next) {
        weft__check(is_weak_reference(weak));
        if (weft__is_unmarked(weft__relaxed_load(&weak->object)))
            weft__relaxed_store(&weak->object, NULL);
    }
}

void weft__weak_forget_dead(bool full) {
    weft_gc_weak *survivors = first();
    for (weft_gc_weak **at = &survivors; *at != end_of(full);) {
        weft__check(!weft__is_unmarked((*at)->object));
        if (weft__is_unmarked(*at))
            *at = (*at)->next;
        else
            at = &(*at)->next;
    }
    hidden_first = hidden_first_old = ~(uintptr_t)survivors;
}

/* ---- Disappearing links. ---- */

typedef struct link_record {
    weft__map_entry entry; /* the key is the address of the link's word */
    void *object;
} link_record;

static weft__map links;
static weft__list removed; /* records to free later, since a pause cannot call free */

static void remove_link(link_record *link) {
    weft__map_remove(&links, &link->entry);
    weft__list_append(&removed, &link->entry.link);
}

void weft__links_clear(void) {
    for (weft__link *at = links.all.first, *next; at; at = next) {
        link_record *link = (link_record *)at;
        next = at->next;
        if (!weft__is_unmarked(link->object)) continue;
        *(void **)link->entry.key = NULL;
        remove_link(link);
    }
}

void weft__links_forget_dead(void) {
    for (weft__link *at = links.all.first, *next; at; at = next) {
        next = at->next;
        weft__check(!weft__is_unmarked(((link_record *)at)->object));
        if (weft__is_unmarked(((link_record *)at)->entry.key)) remove_link((link_record *)at);
    }
}

static void unlock_and_free_removed(void) {
    weft__link *first = removed.first;
    removed = (weft__list){0};
    weft__roots_unlock();
    for (weft__link *next; first; first = next) {
        next = first->next;
        weft__free(first);
    }
}

int weft_gc_add_link(void **link, void *object) {
    if (!link || (uintptr_t)link % sizeof *link)
        return weft_fail(WEFT_EINVAL, "%p is not the address of an aligned word", (void *)link);
    int error = weft__space_check_object(object);
    if (error) return error;
    weft__roots_lock();
    link_record *made = (link_record *)weft__map_find(&links, link);
    if (!made) made = (link_record *)weft__map_add(&links, link, sizeof *made);
    if (made) made->object = object;
    unlock_and_free_removed();
    return made ? 0 : WEFT_ENOMEM;
}

int weft_gc_remove_link(void **link) {
    weft__roots_lock();
    link_record *found = (link_record *)weft__map_find(&links, link);
    if (found) remove_link(found);
    unlock_and_free_removed();
    return found ? 0 : weft_fail(WEFT_EINVAL, "there is no link at %p", (void *)link);
}
