/* Ties. The list of living ones is added to in critical sections, and read only in pauses. */
#include "gc/tie.h"
#include "gc/large.h"
#include "gc/mark.h"
#include "sched/mutator.h"
#include <weft/sync.h>

enum { TOLERATED_BACKLOG = 1024 };

static weft__tie *_Atomic living, *_Atomic due, *_Atomic due_for_host;
static atomic_size_t unreleased; /* but for those that call the host */
static atomic_bool behind;       /* the last pause found many that an earlier one had made due */
static weft_mutex releasing;

int weft__tie_add(weft__tie *tie, void *object, void (*release)(weft__tie *tie)) {
    int error = weft__space_check_object(object);
    if (error) return error;
    weft__thread *thread = weft__thread_self();
    weft__critical_begin(thread);
    tie->object = object;
    tie->release = release;
    tie->next = living; /* before it is listed, so that a fork finds the list whole */
    while (!atomic_compare_exchange_weak(&living, &tie->next, tie)) continue;
    weft__critical_end(thread);
    return 0;
}

bool weft__ties_find_dead(bool full) {
    static const weft__tie *first_old; /* from there on, the list has been through a collection */
    weft__tie *kept = living, *dead = due, *for_host = due_for_host;
    size_t found = 0;
    for (weft__tie **at = &kept; *at && (full || *at != first_old);) {
        weft__tie *tie = *at;
        if (!weft__is_unmarked(weft__relaxed_load(&tie->object))) {
            at = &tie->next;
            continue;
        }
        *at = tie->next;
        if (tie->keeps_pages) tie->kept = weft__large_keep(tie->object);
        tie->object = NULL;
        weft__tie **list = tie->calls_host ? &for_host : &dead;
        tie->next = *list;
        *list = tie;
        found += !tie->calls_host;
    }
    living = kept;
    first_old = kept;
    due = dead;
    behind = atomic_fetch_add(&unreleased, found) > TOLERATED_BACKLOG;
    return atomic_exchange(&due_for_host, for_host) != for_host || found > 0;
}

static void release_tie(weft__tie *tie) {
    weft__page *kept = tie->keeps_pages ? tie->kept : NULL; /* the release may free the tie */
    tie->release(tie);
    if (kept) weft__large_free(kept);
}

void weft__ties_release(void) {
    weft_mutex_lock(&releasing);
    for (weft__tie *tie = atomic_exchange(&due, NULL), *next; tie; tie = next) {
        next = tie->next;
        release_tie(tie);
        unreleased--;
    }
    behind = false;
    weft_mutex_unlock(&releasing);
}

void weft__ties_release_all(void) {
    weft__ties_release();
    for (weft__tie *tie = atomic_exchange(&due_for_host, NULL), *next; tie; tie = next) {
        next = tie->next;
        release_tie(tie);
    }
}

void weft__ties_keep_up(void) {
    if (behind) weft__ties_release();
}

/* Those that a vanished task had taken are never released. */
static void forget_releaser(void) {
    releasing = (weft_mutex){0};
    unreleased = 0;
    for (const weft__tie *tie = due; tie; tie = tie->next) unreleased++;
}

WEFT__ATFORK(.child = forget_releaser)
