/* Ties a resource of the runtime to a collected object, apart from the host's own finalizer. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>

/* It lives outside the collected heap and outside all roots, until it is released. */
typedef struct weft__cleaner {
    /* Cleared in the pause that finds the object gone for good, that is, after its finalizer has
     * run and before its address can be used again. */
    void *_Atomic object;
    void (*release)(struct weft__cleaner *cleaner);
    struct weft__cleaner *next;
    bool calls_host; /* its release may want a lock of the host's, so no other task waits for it */
    /* Set for a large, unscanned object whose bytes a GPU may use until the release. Its pages are
     * then reused only after the release. */
    bool keeps_pages;
    struct weft__page *kept; /* the first of those pages, once the object is dead */
} weft__cleaner;

/* release runs once, some time after object is cleared: on the finalizer task, which
 * weft_gc_wait_finalizers waits for, or in weft__cleaners_run. It may wait. The caller has entered.
 * WEFT_EINVAL if object is not the start of a collected object. Takes no weft__lock. */
int weft__cleaner_add(weft__cleaner *cleaner, void *object,
                      void (*release)(weft__cleaner *cleaner));

/* Releases the cleaners that are due, on the calling task, and returns when all of them have been.
 * It leaves those that call the host, and only their release functions may call it. */
void weft__cleaners_run(void);

/* The same, but only if releasing has fallen behind. Many tasks can make cleaners faster than the
 * one finalizer task releases them, so they call this first, with no weft__lock held. */
void weft__cleaners_keep_up(void);

/* For the finalizer task: releases all that are due. */
void weft__cleaners_run_all(void);

/* For the collector, once all marking is over. True if any cleaner became due. */
bool weft__cleaners_find_dead(bool full);
