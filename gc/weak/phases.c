/* The order in which a collection acts on deaths. */
#include "gc/weak/phases.h"
#include "gc/mark/mark.h"
#include "gc/weak/cleaner.h"
#include "gc/weak/coroutine.h"
#include "gc/weak/ephemeron.h"
#include "gc/weak/finalizer.h"
#include "gc/weak/finalizer_task.h"
#include "gc/weak/weak.h"

void weft__weak_lock(void) { weft__finalizers_lock(); }
void weft__weak_unlock(void) { weft__finalizers_unlock(); }

/* Marks from the finalizers that are already due. Returns the bytes that only they keep alive. */
static size_t mark_backlog(bool full) {
    size_t before = weft__marked_so_far();
    weft__finalizers_mark_due(full);
    weft__mark_drain();
    return weft__marked_so_far() - before;
}

/* An ephemeron's value or a finalizer's argument may reach another ephemeron's key or another
 * finalizer's object, so both are marked repeatedly until nothing changes. The direction
 * alternates, so that a chain takes one round whichever of its ends was recorded first. */
static void mark_to_fixed_point(void) {
    for (bool forward = true, marked = true; marked; forward = !forward) {
        marked = weft__ephemerons_trace(forward);
        if (marked && !forward) weft__ephemerons_trace_chains();
        marked |= weft__finalizers_trace_arguments(forward);
    }
}

size_t weft__weak_mark(bool full) {
    size_t backlog = mark_backlog(full);
    mark_to_fixed_point();
    return backlog;
}

/* Weak references, weak slots and links are cleared before finalizers resurrect their objects. Weak
 * slots are cleared a second time, for those that marking found in the resurrected objects. What is
 * still unmarked after that is dead for good. */
void weft__weak_process(bool full) {
    weft__weak_clear(full);
    weft__weak_slots_clear();
    weft__links_clear();
    weft__finalizers_trace_ordered();
    mark_to_fixed_point();
    bool due = weft__finalizers_find_due();
    mark_to_fixed_point();
    weft__weak_slots_clear();
    weft__weak_forget_dead(full);
    weft__links_forget_dead();
    weft__coroutines_forget_dead();
    due |= weft__cleaners_find_dead(full);
    if (due) weft__finalizer_task_request_round();
}

void weft__weak_trim(bool full) {
    if (full) weft__coroutines_trim();
}
