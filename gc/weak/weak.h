/* Weak references and disappearing links. */
#pragma once
#include <stdbool.h>
#include <weft/gc.h>

struct weft_gc_weak {
    void *_Atomic object;
    weft_gc_weak *next;
};

/* Points a newly allocated reference at the object, and lists it. The caller is attached. */
void weft__weak_add(weft_gc_weak *weak, void *object);

/* ---- In a pause, under weft__roots_lock. ---- */

/* Before finalizers resurrect anything: these clear the references and the links whose object is
 * unmarked. A cleared link is removed. */
void weft__weak_clear(bool full);
void weft__links_clear(void);

/* After all marking: these unlist the references that are themselves unmarked, and remove the links
 * whose word lies in an unmarked object. Until then, a finalizer's object may still reach them. */
void weft__weak_forget_dead(bool full);
void weft__links_forget_dead(void);
