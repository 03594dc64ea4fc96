/* An intrusive doubly linked list. A zeroed list is empty. The caller does the locking. */
#pragma once
#include "base/runtime/check.h"
#include <stddef.h>

typedef struct weft__link {
    struct weft__link *next, *previous;
} weft__link;

typedef struct weft__list {
    weft__link *first, *last;
} weft__list;

/* The struct of that type whose `member` is at `pointer`. */
#define weft__container(pointer, type, member)                                                     \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The ends of a list are both set or both NULL, and lead nowhere further. */
static inline void weft__list_verify(const weft__list *list) {
    weft__check(!list->first == !list->last);
    weft__check(!list->first || (!list->first->previous && !list->last->next));
}

static inline void weft__list_append(weft__list *list, weft__link *link) {
    weft__list_verify(list);
    weft__check(link != list->first && link != list->last);
    *link = (weft__link){.previous = list->last};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

/* Catches a link that was already removed, or that is first or last in a different list. */
static inline void weft__link_verify(const weft__list *list, const weft__link *link) {
    weft__check((link->previous ? link->previous->next : list->first) == link);
    weft__check((link->next ? link->next->previous : list->last) == link);
}

static inline void weft__list_remove(weft__list *list, weft__link *link) {
    weft__list_verify(list);
    weft__link_verify(list, link);
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
}

/* Removes and returns the first link, or NULL. */
static inline weft__link *weft__list_take(weft__list *list) {
    weft__link *first = list->first;
    if (first) weft__list_remove(list, first);
    return first;
}
