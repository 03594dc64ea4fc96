/* The page allocator: address-ordered first fit over a bitmap, so that the top of the heap tends to
 * empty. Memory is committed as the extent grows, and returned from the top down.
 *
 * A page is taken while its bit is set. A free page's record is all zero, except for `dirty`. */
#include "gc/heap/space.h"
#include "base/os/pages.h"
#include "base/os/system.h"
#include "base/runtime/check.h"
#include "sched/mutator.h"
#include <weft/error.h>

enum {
    COMMIT_PAGES = 128, /* committed at a time */
    TRIM_PAGES = 1024,  /* returned by one system call, at most */
    HUGE_STATES = 1024, /* this many pages' states fill a 2 MiB huge page */
    SMALLEST_SPACE = COMMIT_PAGES * WEFT__PAGE
};

alignas(WEFT__CACHE_LINE) weft__space_layout weft__space = {.mark = WEFT__SLOT_FIRST_MARK};
static size_t capacity; /* in pages, as are all the counts below */

/* Until the space is reserved, the write barrier maps every address to one card. */
static unsigned char only_card;
weft_gc_card_table weft_gc_cards = {&only_card, 0};

/* Outside pauses, the lock guards the variables below and the records of free pages. */
static alignas(WEFT__CACHE_LINE) weft__spin lock;
static uint64_t *taken;    /* a bit for each page */
static size_t lowest_free; /* no page below this index is free */
static size_t committed;
static _Atomic size_t used, dirty_free; /* also read without the lock */

/* The number of cards is a power of two, so that the barrier can select one with a mask. */
static bool map_cards(size_t pages) {
    size_t count = WEFT__PAGE_CARDS;
    while (count < pages * WEFT__PAGE_CARDS) count *= 2;
    unsigned char *cards = weft__pages_map(count);
    if (cards) weft_gc_cards = (weft_gc_card_table){cards, count - 1};
    return cards;
}

/* One mapping holds the slots' states, the page records and the bitmap, in that order. */
static size_t side_size(size_t pages) {
    return pages * (WEFT__PAGE_SLOTS + sizeof(weft__page)) + pages / 8;
}

/* Reserves one extra page, so that the base can be aligned to WEFT__PAGE. */
static bool reserve(size_t pages) {
    char *range = weft__pages_reserve((pages + 1) * WEFT__PAGE);
    uint8_t *side = range ? weft__pages_map(side_size(pages)) : NULL;
    if (!side || !map_cards(pages)) {
        if (side) weft__pages_unmap(side, side_size(pages));
        if (range) weft__pages_unreserve(range, (pages + 1) * WEFT__PAGE);
        return false;
    }
    weft__space.base = range + (-(uintptr_t)range % WEFT__PAGE);
    /* Huge pages save faults, but would inflate a small heap, so the start does without them. */
    weft__pages_prefer_huge(weft__space.base + SMALLEST_SPACE, pages * WEFT__PAGE - SMALLEST_SPACE);
    if (pages > HUGE_STATES)
        weft__pages_prefer_huge(side + HUGE_STATES * WEFT__PAGE_SLOTS,
                                (pages - HUGE_STATES) * WEFT__PAGE_SLOTS);
    weft__pages_set_dumpable(side, pages * WEFT__PAGE_SLOTS, false);
    weft__space.states = side;
    weft__space.pages = (weft__page *)(side + pages * WEFT__PAGE_SLOTS);
    taken = (uint64_t *)(weft__space.pages + pages);
    capacity = pages;
    taken[0] = 1; /* page 0 is never used, or pointers to the base would keep an object alive */
    return true;
}

int weft__space_reserve(size_t size) {
    if (size > weft__address_space() / 2) size = weft__address_space() / 2;
    for (; size >= SMALLEST_SPACE; size /= 2)
        if (reserve(size / SMALLEST_SPACE * COMMIT_PAGES)) return 0;
    return weft_fail(WEFT_ENOMEM, "no address space is left for the collected heap");
}

size_t weft__space_size(void) { return capacity * WEFT__PAGE; }
size_t weft__space_used(void) { return used * WEFT__PAGE; }
size_t weft__space_resident(void) { return (used + dirty_free) * WEFT__PAGE; }

static bool is_taken(size_t index) { return taken[index / 64] >> (index % 64) & 1; }
bool weft__space_is_taken(const weft__page *page) { return is_taken(page - weft__space.pages); }

/* Makes a span taken if it was free, and free if it was taken. */
static void flip(size_t first, size_t count, bool was_taken) {
    weft__check(count == 0 || (first > 0 && first + count <= capacity));
    for (size_t index = first; index < first + count; index++) {
        weft__check(is_taken(index) == was_taken);
        taken[index / 64] ^= UINT64_C(1) << (index % 64);
    }
}

/* The first page in [from, end) whose bit equals `wanted`, or else `end`. */
static size_t next_page(size_t from, size_t end, bool wanted) {
    for (; from < end; from += 64 - from % 64) {
        uint64_t bits = (wanted ? taken[from / 64] : ~taken[from / 64]) >> (from % 64);
        if (!bits) continue;
        from += __builtin_ctzll(bits);
        break;
    }
    return from < end ? from : end;
}

/* The index of the lowest free span of `count` pages, or 0 if there is none. */
static size_t find_span(size_t count) {
    size_t first = lowest_free = next_page(lowest_free, capacity, false);
    while (count <= capacity - first) {
        size_t end = next_page(first, first + count, true);
        if (end == first + count) return first;
        first = next_page(end, capacity, false);
    }
    return 0;
}

/* Makes the pages below index `end` usable. */
static bool commit(size_t end) {
    if (end > committed) {
        size_t rounded = (end + COMMIT_PAGES - 1) / COMMIT_PAGES * COMMIT_PAGES;
        char *begin = weft__space.base + committed * WEFT__PAGE;
        if (!weft__pages_commit(begin, (rounded - committed) * WEFT__PAGE)) return false;
        committed = rounded;
        /* Core dumps get the states in use, and one huge page more. The boundary splits the
         * mapping, and so must not fall inside a huge page that is about to be touched. */
        size_t shown = rounded + HUGE_STATES < capacity ? rounded + HUGE_STATES : capacity;
        weft__pages_set_dumpable(weft__space.states, shown * WEFT__PAGE_SLOTS, true);
    }
    /* Pairs with the acquire loads that take no lock: pages below the extent are mapped. */
    if (end > weft__space.extent) __atomic_store_n(&weft__space.extent, end, __ATOMIC_RELEASE);
    return true;
}

/* Writers are serialized, so this needs no atomic addition. */
static void add(_Atomic size_t *counter, size_t count) {
    weft__relaxed_store(counter, weft__relaxed_load(counter) + count);
}

static weft__page *take(size_t count, size_t limit) {
    size_t first = weft__relaxed_load(&used) + count <= limit / WEFT__PAGE ? find_span(count) : 0;
    if (!first || !commit(first + count)) return NULL;
    weft__page *page = &weft__space.pages[first];
    flip(first, count, false);
    add(&used, count);
    for (size_t index = 0; index < count; index++) {
        weft__check(page[index].use == WEFT__PAGE_FREE && !page[index].next);
        add(&dirty_free, -(size_t)page[index].dirty);
    }
    weft__check(dirty_free < weft__space.extent && used + dirty_free < weft__space.extent);
    return page;
}

weft__page *weft__space_take(size_t count, size_t limit) {
    weft__spin_lock(&lock);
    weft__page *page = take(count, limit);
    weft__spin_unlock(&lock);
    return page;
}

weft__page *weft__space_take_batch(size_t count, size_t limit) {
    weft__page *first = NULL, **last = &first;
    weft__spin_lock(&lock);
    while (count-- > 0 && (*last = take(1, limit))) last = &(*last)->next;
    weft__spin_unlock(&lock);
    return first;
}

static void set_free(size_t first, size_t count) {
    flip(first, count, true);
    if (first < lowest_free) lowest_free = first;
}

static void release(weft__page *first, size_t count) {
    weft__check(count > 0 && count <= used);
    for (size_t index = 0; index < count; index++) first[index] = (weft__page){.dirty = true};
    set_free(first - weft__space.pages, count);
    add(&used, -count);
    add(&dirty_free, count);
}

void weft__space_release_in_pause(weft__page *first, size_t count) { release(first, count); }

void weft__space_release(weft__page *first, size_t count) {
    weft__spin_lock(&lock);
    release(first, count);
    weft__spin_unlock(&lock);
}

static bool can_discard(size_t index) { return !is_taken(index) && weft__space.pages[index].dirty; }

/* Returns a free span's memory to the system. A page's states are rewritten when the page is next
 * used, so they are returned too, as far as they fill whole system pages. */
static bool discard(size_t first, size_t end) {
    size_t page = weft__page_size();
    size_t low = (first * WEFT__PAGE_SLOTS + page - 1) & -page,
           high = end * WEFT__PAGE_SLOTS & -page;
    if (low < high) weft__pages_discard(weft__space.states + low, high - low);
    return weft__pages_discard(weft__space.base + first * WEFT__PAGE, (end - first) * WEFT__PAGE);
}

/* Works downwards, a span of dirty free pages at a time. The lock is dropped for the system call,
 * and the span is marked as taken meanwhile, so that no thread allocates from it. */
void weft__space_trim(size_t keep) {
    weft__thread *thread = weft__thread_self();
    size_t per_system_page = (weft__page_size() + WEFT__PAGE - 1) / WEFT__PAGE;
    size_t first = __atomic_load_n(&weft__space.extent, __ATOMIC_ACQUIRE);
    for (size_t resident; first > 0 && (resident = dirty_free) > keep / WEFT__PAGE;) {
        size_t most = resident - keep / WEFT__PAGE + 2 * (per_system_page - 1);
        if (most > TRIM_PAGES) most = TRIM_PAGES;
        weft__critical_lock(thread, &lock);
        while (first > 0 && !can_discard(first - 1)) first--;
        size_t end = first;
        while (end - first < most && first > 0 && can_discard(first - 1)) first--;
        flip(first, end - first, false);
        weft__critical_unlock(thread, &lock);

        size_t low = (first + per_system_page - 1) & -per_system_page,
               high = end & -per_system_page;
        bool discarded = low < high && discard(low, high);

        weft__critical_lock(thread, &lock);
        for (size_t index = low; discarded && index < high; index++)
            weft__space.pages[index].dirty = false;
        weft__check(!discarded || high - low <= dirty_free);
        if (discarded) add(&dirty_free, low - high);
        set_free(first, end - first);
        weft__critical_unlock(thread, &lock);
    }
}

int weft__space_check_object(const void *object) {
    weft__slot slot = weft__slot_of_address(object);
    if (slot.page && slot.begin == object) return 0;
    return weft_fail(WEFT_EINVAL, "%p is not %s collected object", object,
                     slot.page ? "the start of a" : "a");
}
