/* The list of root ranges. A visit holds the lock throughout, so an unattached thread, which a
 * pause does not stop, cannot free a range that is being read. */
#include "sched/thread/root_range.h"
#include "sched/thread/world.h"

static weft__spin lock;
static weft__list ranges;

void weft__root_range_add(weft__root_range *range, void *begin, size_t size) {
    range->begin = begin;
    range->size = size;
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &lock);
    weft__list_append(&ranges, &range->link);
    weft__critical_unlock(thread, &lock);
}

void weft__root_range_remove(weft__root_range *range) {
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &lock);
    weft__list_remove(&ranges, &range->link);
    weft__critical_unlock(thread, &lock);
}

void weft__root_ranges_visit(void (*visit)(const void *begin, const void *end, void *arg),
                             void *arg) {
    weft__spin_lock(&lock);
    for (weft__link *link = ranges.first; link; link = link->next) {
        const weft__root_range *range = weft__container(link, weft__root_range, link);
        visit(range->begin, (const char *)range->begin + range->size, arg);
    }
    weft__spin_unlock(&lock);
}

static void lock_ranges(void) { weft__spin_lock(&lock); }
static void unlock_ranges(void) { weft__spin_unlock(&lock); }

/* In a child of fork(), the C library reuses the stacks of the threads that no longer exist. So
 * records that lie on other tasks' stacks must leave the list. */
static void drop_ranges_of_lost_tasks(void) {
    for (weft__link *link = ranges.first, *next; link; link = next) {
        next = link->next;
        const weft_task *owner = weft__container(link, weft__root_range, link)->owner;
        if (owner && owner != weft__task_self()) weft__list_remove(&ranges, link);
    }
}

WEFT__ATFORK(.before = lock_ranges, .after = unlock_ranges, .child = drop_ranges_of_lost_tasks)
