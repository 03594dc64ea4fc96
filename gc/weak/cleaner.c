/* Cleaners whose objects are alive are on one lock-free list, newest first. Any thread pushes, in a
 * critical section. A pause moves those whose objects are dead to one of two lists of due cleaners,
 * and a task that runs them takes a whole list at once. */
#include "gc/weak/cleaner.h"
#include "base/runtime/check.h"
#include "gc/heap/large.h"
#include "gc/mark/tracer.h"
#include "sched/mutator.h"
#include <weft/sync.h>

enum { TOLERATED_BACKLOG = 1024 };

static weft__cleaner *_Atomic living, *_Atomic due, *_Atomic due_for_host;
static atomic_size_t unreleased; /* cleaners that are due or running, without `calls_host` */
static atomic_bool behind;       /* the last pause found a large backlog from earlier pauses */
static weft_mutex releasing;     /* held while cleaners from `due` run */

int weft__cleaner_add(weft__cleaner *cleaner, void *object,
                      void (*release)(weft__cleaner *cleaner)) {
    int error = weft__space_check_object(object);
    if (error) return error;
    weft__thread *thread = weft__thread_self();
    weft__critical_begin(thread);
    cleaner->object = object;
    cleaner->release = release;
    cleaner->next = living; /* before publishing, so that a fork() finds the list whole */
    while (!atomic_compare_exchange_weak(&living, &cleaner->next, cleaner)) continue;
    weft__critical_end(thread);
    return 0;
}

bool weft__cleaners_find_dead(bool full) {
    /* The list's head when the last collection ended. From there on all objects are old. */
    static const weft__cleaner *first_old;
    weft__cleaner *survivors = living, *dead = due, *for_host = due_for_host;
    size_t found = 0;
    for (weft__cleaner **at = &survivors; *at && (full || *at != first_old);) {
        weft__cleaner *cleaner = *at;
        weft__check(cleaner->object && cleaner->release);
        weft__check(cleaner->next || full || !first_old); /* first_old is on the list */
        if (!weft__is_unmarked(weft__relaxed_load(&cleaner->object))) {
            at = &cleaner->next;
            continue;
        }
        *at = cleaner->next;
        if (cleaner->keeps_pages) cleaner->kept = weft__large_exempt(cleaner->object);
        cleaner->object = NULL;
        weft__cleaner **list = cleaner->calls_host ? &for_host : &dead;
        cleaner->next = *list;
        *list = cleaner;
        found += !cleaner->calls_host;
    }
    living = survivors;
    first_old = survivors;
    due = dead;
    behind = atomic_fetch_add(&unreleased, found) > TOLERATED_BACKLOG;
    return atomic_exchange(&due_for_host, for_host) != for_host || found > 0;
}

static void run_cleaner(weft__cleaner *cleaner) {
    weft__check(!cleaner->object && (!cleaner->keeps_pages || cleaner->kept));
    /* Read first, since `release` may free the cleaner. */
    weft__page *kept = cleaner->keeps_pages ? cleaner->kept : NULL;
    cleaner->release(cleaner);
    if (kept) weft__large_free(kept);
}

void weft__cleaners_run(void) {
    weft_mutex_lock(&releasing);
    for (weft__cleaner *cleaner = atomic_exchange(&due, NULL), *next; cleaner; cleaner = next) {
        next = cleaner->next;
        weft__check(!cleaner->calls_host && unreleased > 0);
        run_cleaner(cleaner);
        unreleased--;
    }
    behind = false;
    weft_mutex_unlock(&releasing);
}

void weft__cleaners_run_all(void) {
    weft__cleaners_run();
    for (weft__cleaner *cleaner = atomic_exchange(&due_for_host, NULL), *next; cleaner;
         cleaner = next) {
        next = cleaner->next;
        run_cleaner(cleaner);
    }
}

void weft__cleaners_keep_up(void) {
    if (behind) weft__cleaners_run();
}

/* In a child process of fork(). Cleaners that another task had taken from `due` never run there. */
static void forget_releaser(void) {
    releasing = (weft_mutex){0};
    unreleased = 0;
    for (const weft__cleaner *cleaner = due; cleaner; cleaner = cleaner->next) unreleased++;
}

WEFT__ATFORK(.child = forget_releaser)
