/* The page space: the one reserved address range that holds all objects, divided into pages, and
 * its side tables. Objects have no header. A page holds objects of one type and one size (a "big
 * bag of pages"), so an address alone leads to the object around it, as conservative marking needs
 * (Boehm and Weiser, "Garbage Collection in an Uncooperative Environment", 1988).
 *
 * A slot is the place of one object. A span is a sequence of adjacent pages. */
#pragma once
#include "atomics/cpu.h"
#include "atomics/relaxed.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <weft/object.h>

enum {
    WEFT__PAGE = 32 << 10,
    WEFT__GRANULE = 16,                            /* every slot size is a multiple of this */
    WEFT__PAGE_SLOTS = WEFT__PAGE / WEFT__GRANULE, /* at most */
    WEFT__LARGEST_SMALL = WEFT__PAGE / 2,          /* a larger object has a span to itself */
    WEFT__SIZE_CLASSES = 37,
    WEFT__CARD_SHIFT = 9, /* as in weft_gc_changed */
    WEFT__CARD = 1 << WEFT__CARD_SHIFT,
    WEFT__PAGE_CARDS = WEFT__PAGE / WEFT__CARD,
};

/* A slot's state byte: free, new, or one of 254 mark values. Each full collection moves on to the
 * next value, which unmarks every object without a pass over the states. A young collection keeps
 * the value, so a marked object is an old object. These are the sticky mark bits of Demers et al.,
 * "Combining Generational and Conservative Garbage Collection", 1990.
 *
 * On a swept page, a slot that is not free holds an object or belongs to a thread's run (local.c).
 * On an unswept page, only the slots with the current mark hold objects. */
enum { WEFT__SLOT_FREE, WEFT__SLOT_NEW, WEFT__SLOT_FIRST_MARK, WEFT__SLOT_LAST_MARK = 255 };

typedef enum weft__page_use {
    WEFT__PAGE_FREE,
    WEFT__PAGE_SMALL,
    WEFT__PAGE_LARGE,      /* the head of a large object's span; the object is its slot 0 */
    WEFT__PAGE_LARGE_TAIL, /* any later page of that span */
} weft__page_use;

typedef struct weft__page {
    uint8_t use;  /* a weft__page_use */
    uint8_t scan; /* a weft__scan */
    uint16_t type;
    atomic_bool marked;            /* some slot has the current mark */
    bool has_old : 1;              /* the value of `marked` when the last collection ended */
    bool has_young : 1;            /* allocated from since a collection last reclaimed the page */
    bool unswept : 1;              /* dead objects' states have not been set to free yet */
    bool exempt : 1;               /* weft__pages_reclaim skips the page: see local.c and large.h */
    bool dirty;                    /* its memory has been handed out before, so may not be zero */
    uint32_t reciprocal;           /* 2^32 / slot_size, rounded up; 0 for a large object */
    uint32_t from_head;            /* for a tail page, its distance in pages from the head */
    _Atomic uint32_t rescanned_in; /* barrier.c: the last collection that rescanned the object */
    uint32_t free_bytes;           /* local.c: the bytes that were free when a thread took it */
    size_t slot_size;
    struct weft__page *next; /* in a partial list or a thread's page cache */
} weft__page;

typedef struct weft__space_layout {
    char *base;
    size_t extent;     /* in pages: the high-water mark of those ever taken */
    weft__page *pages; /* a record for each page */
    uint8_t *states;   /* WEFT__PAGE_SLOTS bytes for each page */
    uint8_t mark;      /* the current mark value */
} weft__space_layout;

extern weft__space_layout weft__space;

/* Reserves `size` bytes of address space, or less if the process cannot have as much. */
int weft__space_reserve(size_t size);
size_t weft__space_size(void);

/* In a critical section or a pause. The first takes a span of `count` pages. The second takes up to
 * `count` single pages, linked through `next`. Both give NULL if there is no room, or if the bytes
 * in use would exceed `limit`. */
weft__page *weft__space_take(size_t count, size_t limit);
weft__page *weft__space_take_batch(size_t count, size_t limit);

/* Free a span, in a critical section or in a pause respectively. */
void weft__space_release(weft__page *first, size_t count);
void weft__space_release_in_pause(weft__page *first, size_t count);

/* Returns the memory of free pages to the system, except for about `keep` bytes. Only one thread
 * at a time may call this. */
void weft__space_trim(size_t keep);

size_t weft__space_used(void);     /* bytes in pages that are in use */
size_t weft__space_resident(void); /* the same, plus free pages whose memory is not yet returned */
bool weft__space_is_taken(const weft__page *page); /* in a pause */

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

/* In a pause: the slot that contains an address. The slot may be free. */
static inline weft__slot weft__slot_at(const weft__space_layout *space, uintptr_t address) {
    size_t offset = address - (uintptr_t)space->base, index = offset / WEFT__PAGE;
    if (index >= space->extent) return (weft__slot){0};
    weft__page *page = &space->pages[index];
    if (page->use == WEFT__PAGE_FREE) return (weft__slot){0};
    if (weft__unlikely(page->from_head)) {
        index -= page->from_head;
        page -= page->from_head;
    }
    size_t number = (offset % WEFT__PAGE) * page->reciprocal >> 32;
    return (weft__slot){page, space->base + index * WEFT__PAGE + number * page->slot_size,
                        space->states + index * WEFT__PAGE_SLOTS + number};
}

/* The same outside a pause, where another thread may be raising the extent. */
static inline weft__slot weft__slot_of_address(const void *address) {
    size_t extent = __atomic_load_n(&weft__space.extent, __ATOMIC_ACQUIRE); /* see commit() */
    if (extent == 0) return (weft__slot){0};
    weft__space_layout space = {weft__space.base, extent, weft__space.pages, weft__space.states};
    return weft__slot_at(&space, (uintptr_t)address);
}

/* WEFT_EINVAL unless the address is the start of a slot in a page that is in use. */
int weft__space_check_object(const void *object);
