/* The list of held memory. A visit keeps the lock, so that a thread which is not stopped cannot
 * free a range that is being read. */
#include "sched/thread/root_range.h"
#include "sched/thread/world.h"

static weft__spin lock;
static weft__list ranges;

void weft__root_range_add(weft__root_range *held, void *begin, size_t size) {
    held->begin = begin;
    held->size = size;
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &lock);
    weft__list_append(&ranges, &held->link);
    weft__critical_unlock(thread, &lock);
}

void weft__root_range_remove(weft__root_range *held) {
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &lock);
    weft__list_remove(&ranges, &held->link);
    weft__critical_unlock(thread, &lock);
}

void weft__root_ranges_visit(void (*visit)(const void *begin, const void *end, void *arg),
                             void *arg) {
    weft__spin_lock(&lock);
    for (weft__link *link = ranges.first; link; link = link->next) {
        const weft__root_range *held = weft__container(link, weft__root_range, link);
        visit(held->begin, (const char *)held->begin + held->size, arg);
    }
    weft__spin_unlock(&lock);
}

static void lock_ranges(void) { weft__spin_lock(&lock); }
static void unlock_ranges(void) { weft__spin_unlock(&lock); }

/* The stack of a vanished thread goes to the next new one. */
static void forget_others(void) {
    for (weft__link *link = ranges.first, *next; link; link = next) {
        next = link->next;
        const weft_task *owner = weft__container(link, weft__root_range, link)->owner;
        if (owner && owner != weft__task_self()) weft__list_remove(&ranges, link);
    }
}

WEFT__ATFORK(.before = lock_ranges, .after = unlock_ranges, .child = forget_others)
