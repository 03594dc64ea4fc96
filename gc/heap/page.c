/* The life of a span of small objects, which is a single page for objects of up to 8 KiB. A thread
 * takes the page and allocates from it until the next collection. If nothing on the page survives,
 * the pause frees it whole. Otherwise the pause puts it on the partial list of its type and size
 * class, unswept, and the thread that takes it from there sweeps it. This is lazy sweeping (Hughes,
 * "A Semi-Incremental Garbage Collection Algorithm", 1982). Sweeping rewrites only the state bytes,
 * never the objects. */
#include "gc/heap/page.h"
#include "base/runtime/check.h"
#include "base/runtime/subsystem.h"
#include "base/util/sanitizer.h"
#include "gc/heap/account.h"
#include "gc/heap/free_map.h"
#include <string.h>

enum { POISON_BYTE = 0xdb };

weft__setting weft__poison = {"gc_poison", WEFT__SETTING_CHOICE, .words = weft__on_or_off,
                              .live = true, .value = WEFT_CHECKED};

WEFT__REGISTER static void poison_for_sanitizer(void) {
    if (weft__has_asan()) weft__poison.value = true;
}

/* ---- Size classes. ---- */

weft__class weft__classes[WEFT__SIZE_CLASSES];
uint8_t weft__class_by_granules[WEFT__LARGEST_SMALL / WEFT__GRANULE + 1];

/* The medium classes, as {pages, slots}. Each is at most 8/7 of the one before,
 * so that an object leaves less than a seventh of its share of the span unused. */
static const uint8_t fractions[][2] = {{2, 7}, {3, 10}, {1, 3}, {3, 8}, {3, 7}, {4, 9}, {1, 2},
                                       {4, 7}, {3, 5},  {2, 3}, {3, 4}, {6, 7}, {7, 8}, {1, 1},
                                       {8, 7}, {5, 4},  {7, 5}, {8, 5}, {7, 4}, {2, 1}};

static weft__class divide(size_t pages, size_t slots, size_t alignment) {
    return (weft__class){pages * WEFT__PAGE / slots / alignment * alignment, pages};
}

/* Below those, the classes are every multiple of 16 that weft_gc_new serves, and then four for each
 * doubling. Each of the latter is rounded up as far as it can be without costing the page a
 * slot. */
void weft__size_classes_init(void) {
    size_t size = 0, granules = 0, fraction = 0;
    for (unsigned index = 0; index < WEFT__SIZE_CLASSES; index++) {
        if (size < WEFT_GC_LARGEST_INLINE) {
            weft__classes[index] = (weft__class){size + WEFT__GRANULE, 1};
        } else if (size < WEFT__MEDIUM) {
            size_t step = ((size_t)1 << (63 - __builtin_clzll(size))) / 4;
            weft__classes[index] =
                divide(1, WEFT__PAGE / (size / step * step + step), WEFT__GRANULE);
        } else {
            weft__classes[index] =
                divide(fractions[fraction][0], fractions[fraction][1], WEFT__MEDIUM_ALIGNMENT);
            fraction++;
        }
        size = weft__classes[index].slot_size;
        while (granules * WEFT__GRANULE <= size)
            weft__class_by_granules[granules++] = (uint8_t)index;
    }
    weft__check(size == WEFT__LARGEST_SMALL);
}

static uint64_t pointer_words(const weft__type *type, size_t slot_size) {
    const weft_gc_layout *head = &type->options.head, *element = &type->options.element;
    size_t words = slot_size / sizeof(void *);
    if (words > 64 || head->weak || element->weak) return 0;
    uint64_t all = UINT64_MAX >> (64 - words), pointers = head->pointers;
    if (type->scan == WEFT__SCAN_EVERY_WORD) return all;
    for (size_t at = head->words; element->pointers && at < words; at += element->words)
        pointers |= element->pointers << at;
    return pointers & all;
}

void weft__page_set_type(weft__page *head, weft_gc_type type, size_t slot_size) {
    weft__check(type < weft__type_count && type != WEFT_GC_OPAQUE);
    weft__check(slot_size > 0 && slot_size % WEFT__GRANULE == 0);
    weft__check(slot_size * head->slots <= (size_t)head->span * WEFT__PAGE);
    const weft__type *record = weft__types[type];
    const weft_gc_layout *layout = &record->options.head;
    /* A head of only pointers that fills its slot is scanned without the bitmap, which is
     * faster. */
    bool only_pointers = head->use == WEFT__PAGE_SMALL &&
                         slot_size == layout->words * sizeof(void *) &&
                         __builtin_popcountll(layout->pointers) == (int)layout->words;
    head->type = (uint16_t)type;
    head->scan = only_pointers ? WEFT__SCAN_EVERY_WORD : record->scan;
    head->slot_size = slot_size;
    head->pointers = pointer_words(record, slot_size);
}

void weft__page_format(weft__page *head, weft__page_use use, weft_gc_type type, size_t slot_size) {
    weft__check(head->use == WEFT__PAGE_FREE && !head->has_old && weft__page_is_young(head));
    bool is_small = use == WEFT__PAGE_SMALL;
    head->use = use;
    head->slots = is_small ? head->span * WEFT__PAGE / (uint32_t)slot_size : 1;
    head->reciprocal = is_small ? UINT32_MAX / (uint32_t)slot_size + 1 : 0;
    int table = head->slots > weft__states_per_page(WEFT__NARROW) ? WEFT__WIDE : WEFT__NARROW;
    size_t room = weft__states_per_page(table);
    head->states = weft__space.states[table] + weft__page_index(head) * room;
    /* Includes the state after the last slot, which a pointer into the span's padding selects, and
     * as many more as a sweep reads. */
    size_t states = (head->slots + WEFT__CACHE_LINE) & -WEFT__CACHE_LINE;
    memset(head->states, WEFT__SLOT_FREE, states < room ? states : room);
    weft__page_set_type(head, type, slot_size);
    for (uint32_t index = 1; index < head->span; index++) {
        head[index].use = WEFT__PAGE_TAIL;
        head[index].from_head = index;
        if (is_small) head->dirty |= head[index].dirty;
    }
}

/* ---- Partial lists. ---- */

static bool belongs_on_partial_list(const weft__page *page, weft_gc_type type,
                                    unsigned size_class) {
    return page->use == WEFT__PAGE_SMALL && page->type == type &&
           page->slot_size == weft__classes[size_class].slot_size && page->has_old &&
           !weft__page_is_young(page) && !page->exempt;
}

/* In a pause. */
static void partial_list_push(weft__page *page) {
    unsigned size_class = weft__size_class(page->slot_size);
    weft__partial_list *list = &weft__types[page->type]->partial[size_class];
    weft__check(belongs_on_partial_list(page, page->type, size_class) && list->first != page);
    page->next = list->first;
    list->first = page;
}

weft__page *weft__partial_list_pop(weft_gc_type type, unsigned size_class) {
    weft__partial_list *list = &weft__types[type]->partial[size_class];
    weft__spin_lock(&list->lock);
    weft__page *page = list->first;
    weft__check(!page || belongs_on_partial_list(page, type, size_class));
    if (page && page->returned && !weft__space_take_returned(page, weft__account_limit()))
        page = NULL;
    if (page) list->first = page->next;
    list->requests++;
    weft__spin_unlock(&list->lock);
    return page;
}

/* The list is empty while its first spans are counted, so that the lock is held only briefly. */
weft__page *weft__partial_list_split(weft__thread *thread, weft__partial_list *list, size_t *count,
                                     weft__page **last) {
    weft__critical_lock(thread, &list->lock);
    weft__page *first = list->first, *rest = first;
    list->first = NULL;
    weft__critical_unlock(thread, &list->lock);
    size_t wanted = *count;
    for (*count = 0, *last = NULL; rest && *count < wanted; ++*count, rest = rest->next)
        *last = rest;
    if (!*last) return rest;
    (*last)->next = NULL;
    weft__critical_lock(thread, &list->lock);
    list->first = first;
    weft__critical_unlock(thread, &list->lock);
    return rest;
}

/* Threads take spans from the front, so `last` is still on the list unless the list is empty. */
void weft__partial_list_append(weft__thread *thread, weft__partial_list *list, weft__page *last,
                               weft__page *page) {
    page->next = NULL;
    weft__critical_lock(thread, &list->lock);
    weft__check(!list->first || !last->next);
    *(list->first ? &last->next : &list->first) = page;
    weft__critical_unlock(thread, &list->lock);
}

/* ---- Sweeping and reclaiming. ---- */

/* Sixteen states at a time. A comparison gives -1 in each lane that matches. */
size_t weft__page_sweep(weft__page *page) {
    weft__check(page->use == WEFT__PAGE_SMALL);
    typedef uint8_t bytes __attribute__((vector_size(16), may_alias));
    uint8_t *states = page->states, mark = weft__space.mark;
    size_t slots = page->slots, live = 0;
    bytes counts = {0}; /* a lane counts to 128 at most */
    for (size_t slot = 0; slot < slots; slot += sizeof(bytes)) {
        bytes *some = (bytes *)&states[slot], alive = (bytes)(*some == mark);
        *some &= alive;
        counts -= alive;
    }
    for (size_t lane = 0; lane < sizeof(bytes); lane++) live += counts[lane];
    weft__check(live <= slots && (live > 0) == weft__page_is_marked(page));
    page->unswept = false;
    return slots - live;
}

void weft__page_poison_dead(const weft__page *page) {
    const uint8_t *states = page->states;
    /* Only an object's first page, since the rest may never have been touched. */
    size_t size = page->slot_size;
    for (size_t slot = 0, slots = page->slots; slot < slots; slot++) {
        if (states[slot] == WEFT__SLOT_FREE || states[slot] == weft__space.mark) continue;
        char *object = weft__page_memory(page) + slot * size;
        memset(object, POISON_BYTE, size < WEFT__PAGE ? size : WEFT__PAGE);
        if (weft__has_asan()) __asan_poison_memory_region(object, page->slot_size);
    }
}

/* Collections ignore the cards of a span without old objects, so those may be stale. They are
 * cleaned when the span gets its first old object. */
void weft__page_promote(weft__page *head) {
    if (head->has_old) return;
    weft__space_set_old_in_pause(head);
    if (head->scan == WEFT__SCAN_NOTHING || !weft__types[head->type]->options.barrier) return;
    for (const weft__page *page = head; page < head + head->span; page++)
        if (weft__page_has_dirty_cards(page)) memset(weft__page_cards(page), 0, WEFT__PAGE_CARDS);
}

static void count_old(const weft__page *page) {
    size_t bytes = (size_t)page->span * WEFT__PAGE;
    if (page->scan == WEFT__SCAN_NOTHING)
        weft__account.old_data += bytes;
    else if (weft__type_is_rescanned(weft__types[page->type]))
        weft__account.old_rescanned += bytes;
}

static void reclaim(weft__page *page, bool full) {
    bool poisons = weft__relaxed_load(&weft__poison.value);
    if (poisons) weft__page_poison_dead(page);
    if (!weft__page_is_marked(page)) {
        weft__space_release_in_pause(page, page->span);
        return;
    }
    weft__page_promote(page);
    if (full) count_old(page);
    if (page->use != WEFT__PAGE_SMALL) return;
    page->unswept = true;
    /* Mark values wrap around, and a dead object that still had a reused value would look alive. So
     * every page is swept eagerly twice in each round of the values. */
    if (poisons || (full && (weft__space.mark == WEFT__SLOT_LAST_MARK ||
                             weft__space.mark == WEFT__SLOT_LAST_MARK / 2)))
        weft__page_sweep(page);
    partial_list_push(page);
}

static void empty_partial_lists(void) {
    for (unsigned type = 0; type < weft__type_count; type++)
        for (int size_class = 0; size_class < WEFT__SIZE_CLASSES; size_class++) {
            weft__partial_list *list = &weft__types[type]->partial[size_class];
            *list = (weft__partial_list){.demand = list->requests};
        }
}

_Atomic int64_t weft__page_visits;

/* Downwards, so that the lowest pages end up at the front of the partial lists. */
void weft__pages_reclaim(bool full) {
    if (full) {
        empty_partial_lists();
        weft__account.old_data = weft__account.old_rescanned = 0;
    }
    int64_t visits = 0;
    for (size_t group = weft__group_count(); group-- > 0;) {
        _Atomic uint64_t *young = &weft__space.groups[group].young;
        uint64_t pages = full ? weft__free_map_taken(group) : weft__relaxed_load(young);
        for (int bit; pages; pages ^= UINT64_C(1) << bit) {
            bit = 63 - __builtin_clzll(pages);
            weft__page *page = &weft__space.pages[group * WEFT__GROUP + bit];
            if (!weft__page_has_objects(page) || page->exempt) continue;
            weft__relaxed_store(young, weft__relaxed_load(young) & ~(UINT64_C(1) << bit));
            reclaim(page, full);
            visits++;
        }
    }
    weft__page_visits += visits;
}
