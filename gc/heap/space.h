/* The one range of addresses that holds all objects, as pages, and what is kept beside it: a record
 * for each page and a state byte for each slot. Pages change hands in critical sections. */
#pragma once
#include "atomics/cpu.h"
#include "atomics/relaxed.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <weft/object.h>

enum {
    WEFT__PAGE = 32 << 10,
    WEFT__GRANULE = 16,
    WEFT__PAGE_SLOTS = WEFT__PAGE / WEFT__GRANULE, /* at most */
};

/* A slot's state: free, new, or marked. Each full collection takes the next mark, so none has to
 * clear the last one's, and a young collection keeps it, so a marked object is an old one.
 * On a swept page, a slot that is not free is an object, or part of a run that a heap is using. On
 * an unswept one, only those with the latest mark are objects. */
enum { WEFT__SLOT_FREE, WEFT__SLOT_NEW, WEFT__SLOT_FIRST_MARK, WEFT__SLOT_LAST_MARK = 255 };

typedef enum weft__page_use {
    WEFT__PAGE_FREE,
    WEFT__PAGE_SMALL,
    WEFT__PAGE_LARGE, /* the first of a large object, which is its slot 0 */
    WEFT__PAGE_REST,
} weft__page_use;

typedef struct weft__page {
    uint8_t use, scan;
    uint16_t type;
    atomic_bool marked; /* something on it has the latest mark */
    bool has_old : 1;   /* that was so when the last collection ended */
    bool used : 1;      /* allocated from since then */
    bool unswept : 1;
    bool kept : 1;             /* no collection reclaims it: see heap.c and large.h */
    bool dirty;                /* it may hold what an earlier owner wrote */
    uint32_t reciprocal;       /* 2^32 / slot_size, rounded up; 0 for a large object */
    uint32_t back;             /* pages back to the object's first */
    _Atomic uint32_t retraced; /* barrier.c: when it last traced a large object whole */
    uint32_t room;             /* heap.c: the bytes that were free when a run came to it */
    size_t slot_size;
    struct weft__page *next;
} weft__page;

typedef struct weft__space_layout {
    char *base;
    size_t extent; /* no page beyond this many has ever been used */
    weft__page *pages;
    uint8_t *states;
    uint8_t mark; /* the latest collection's */
} weft__space_layout;

extern weft__space_layout weft__space;

/* Reserves room for a heap of that size, or what the process may have of it. */
int weft__space_reserve(size_t size);
size_t weft__space_size(void);

/* In a critical section or a pause. Taking is NULL if the pages in use would pass the limit. Taking
 * some gives a list of up to count single pages. Only a pause may give without the lock. */
weft__page *weft__space_take(size_t count, size_t limit);
weft__page *weft__space_take_some(size_t count, size_t limit);
void weft__space_give(weft__page *first, size_t count);
void weft__space_give_now(weft__page *first, size_t count);

/* Returns the memory of free pages to the system, but for about `keep` bytes. One at a time. */
void weft__space_trim(size_t keep);

size_t weft__space_used(void);     /* bytes in pages that are in use */
size_t weft__space_resident(void); /* and in free ones that have not been returned */
bool weft__space_is_taken(const weft__page *page);

static inline char *weft__page_memory(const weft__page *page) {
    return weft__space.base + (size_t)(page - weft__space.pages) * WEFT__PAGE;
}

static inline uint8_t *weft__page_states(const weft__page *page) {
    return weft__space.states + (size_t)(page - weft__space.pages) * WEFT__PAGE_SLOTS;
}

static inline bool weft__page_has_objects(const weft__page *page) {
    return page->use == WEFT__PAGE_SMALL || page->use == WEFT__PAGE_LARGE;
}

static inline size_t weft__page_slots(const weft__page *page) {
    return page->use == WEFT__PAGE_SMALL ? WEFT__PAGE / (uint32_t)page->slot_size : 1;
}

static inline size_t weft__page_span(const weft__page *page) {
    return page->use == WEFT__PAGE_LARGE ? (page->slot_size + WEFT__PAGE - 1) / WEFT__PAGE : 1;
}

typedef struct weft__slot {
    weft__page *page; /* NULL if the address is in no page that is in use */
    char *begin;
    uint8_t *state;
} weft__slot;

/* The slot around an address. It may be free. */
static inline weft__slot weft__slot_at(const weft__space_layout *space, uintptr_t address) {
    size_t offset = address - (uintptr_t)space->base, index = offset / WEFT__PAGE;
    if (index >= space->extent) return (weft__slot){0};
    weft__page *page = &space->pages[index];
    if (page->use == WEFT__PAGE_FREE) return (weft__slot){0};
    if (weft__unlikely(page->back)) {
        index -= page->back;
        page -= page->back;
    }
    size_t number = (offset % WEFT__PAGE) * page->reciprocal >> 32;
    return (weft__slot){page, space->base + index * WEFT__PAGE + number * page->slot_size,
                        space->states + index * WEFT__PAGE_SLOTS + number};
}

/* The same outside a pause, where another thread may be raising the extent. */
static inline weft__slot weft__slot_now_at(const void *address) {
    size_t extent = __atomic_load_n(&weft__space.extent, __ATOMIC_ACQUIRE); /* pairs with space.c */
    if (extent == 0) return (weft__slot){0};
    weft__space_layout space = {weft__space.base, extent, weft__space.pages, weft__space.states};
    return weft__slot_at(&space, (uintptr_t)address);
}

/* WEFT_EINVAL unless an object can start there. */
int weft__space_check_object(const void *object);
