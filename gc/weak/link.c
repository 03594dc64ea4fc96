/* The table of links, by the address of their word. It shares the lock of the roots. */
#include "gc/weak/link.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "gc/heap/space.h"
#include "gc/mark/mark.h"
#include "gc/mark/roots.h"
#include <weft/error.h>

typedef struct record {
    weft__map_entry entry;
    void *object;
} record;

static weft__map links;
static weft__list ended; /* a pause cannot free them */

static void end(record *link) {
    weft__map_remove(&links, &link->entry);
    weft__list_append(&ended, &link->entry.link);
}

void weft__links_clear(void) {
    for (weft__link *at = links.all.first, *next; at; at = next) {
        record *link = (record *)at;
        next = at->next;
        if (!weft__is_unmarked(link->object)) continue;
        *(void **)link->entry.key = NULL;
        end(link);
    }
}

void weft__links_forget_dead(void) {
    for (weft__link *at = links.all.first, *next; at; at = next) {
        next = at->next;
        if (weft__is_unmarked(((record *)at)->entry.key)) end((record *)at);
    }
}

static void unlock_and_free_ended(void) {
    weft__link *first = ended.first;
    ended = (weft__list){0};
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
    record *made = (record *)weft__map_find(&links, link);
    if (!made) made = (record *)weft__map_add(&links, link, sizeof *made);
    if (made) made->object = object;
    unlock_and_free_ended();
    return made ? 0 : WEFT_ENOMEM;
}

int weft_gc_remove_link(void **link) {
    weft__roots_lock();
    record *found = (record *)weft__map_find(&links, link);
    if (found) end(found);
    unlock_and_free_ended();
    return found ? 0 : weft_fail(WEFT_EINVAL, "there is no link at %p", (void *)link);
}
