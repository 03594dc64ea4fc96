/* The list of held memory. A visit keeps the lock, so that a thread which is not stopped cannot
 * free a range that is being read. */
#include "sched/held.h"
#include "sched/world.h"

static weft__spin lock;
static weft__list ranges;

void weft__held_add(weft__held *held, void *begin, size_t size) {
    held->begin = begin;
    held->size = size;
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &lock);
    weft__list_append(&ranges, &held->link);
    weft__critical_unlock(thread, &lock);
}

void weft__held_remove(weft__held *held) {
    weft__thread *thread = weft__thread_self();
    weft__critical_lock(thread, &lock);
    weft__list_remove(&ranges, &held->link);
    weft__critical_unlock(thread, &lock);
}

void weft__held_visit(void (*visit)(const void *begin, const void *end, void *arg), void *arg) {
    weft__spin_lock(&lock);
    for (weft__link *link = ranges.first; link; link = link->next) {
        const weft__held *held = weft__container(link, weft__held, link);
        visit(held->begin, (const char *)held->begin + held->size, arg);
    }
    weft__spin_unlock(&lock);
}
