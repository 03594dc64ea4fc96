/* A cleaner releases a resource of the runtime's own once a collected object has died, like Java's
 * java.lang.ref.Cleaner. It is independent of any finalizer that the host gives the object, and
 * cannot resurrect the object. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>

/* The owner keeps this record outside the collected heap and outside all roots, until `release` is
 * called. It sets the two flags before weft__cleaner_add. */
typedef struct weft__cleaner {
    /* Cleared by the pause that finds the object dead for good: after any finalizer of the object
     * has run, and before its address can be reused. */
    void *_Atomic object;
    void (*release)(struct weft__cleaner *cleaner);
    struct weft__cleaner *next; /* while it is due */
    /* `release` calls the host, and so may need a lock of the host's. Only the finalizer task runs
     * such a cleaner, and weft__cleaners_run does not wait for it. */
    bool calls_host;
    /* For a large, pointer-free object whose bytes a GPU may use until `release` returns. The
     * object's pages are not reused before then. */
    bool keeps_pages;
    struct weft__page *kept; /* the first of those pages, once the object is dead */
} weft__cleaner;

/* `release` runs once, some time after cleaner->object is cleared, and may wait. It runs on the
 * finalizer task, which weft_gc_wait_finalizers waits for, or in weft__cleaners_run.
 * The caller has called weft__enter. Takes no weft__lock. WEFT_EINVAL if `object` is not the start
 * of a collected object, or WEFT_ENOMEM. */
int weft__cleaner_add(weft__cleaner *cleaner, void *object,
                      void (*release)(weft__cleaner *cleaner));

/* Runs the due cleaners on the calling task, except for those with `calls_host`, and also waits for
 * any that another task is running. A `release` function may call this only if its own cleaner has
 * `calls_host`. */
void weft__cleaners_run(void);

/* The same, but only if there is a large backlog. Many tasks can add cleaners faster than the
 * single finalizer task runs them, so they call this before adding one, with no weft__lock held. */
void weft__cleaners_keep_up(void);

/* For the finalizer task: runs every due cleaner. */
void weft__cleaners_run_all(void);

/* In a pause, after all marking: makes the cleaners of unmarked objects due. True if there were
 * any. */
bool weft__cleaners_find_dead(bool full);
