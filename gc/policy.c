/* After a full collection the heap may grow by a share of what that had to trace, so the work for
 * each allocated byte stays level. Stacks and outside memory count on both sides. Within that
 * growth, a young collection is due after each nursery, for as long as young collections pay. */
#include "gc/policy.h"
#include "base/os/system.h"
#include "gc/heap/type.h"
#include "sched/mutator.h"
#include "sched/pause.h"
#include <weft/gc.h>

enum {
    NURSERY = 8 << 20, /* for each thread that allocates, up to the number of cores */
    SMALLEST_NURSERY = 2 << 20,
    THRIFTY = 2 << 20, /* in place of NURSERY, once the host has chosen the growth */
    ROOMY = 48 << 20,
    MOST_SKIPPED = 8, /* rounds with no young collection, after one that did not pay */
};

static int64_t automatic_limit(void);

static const weft__setting_word automatic[] = {{"auto", 0}, {0}};
weft__setting weft__heap_limit = {
    "heap_limit", WEFT__SETTING_SIZE,          1 << 20, UINT64_C(1) << 44, automatic,
    .live = true, .automatic = automatic_limit};
weft__setting weft__heap_minimum = {"heap_minimum", WEFT__SETTING_SIZE, 0, UINT64_C(1) << 44,
                                    .live = true};
weft__setting weft__heap_growth = {"heap_growth", WEFT__SETTING_COUNT, 1,
                                   10000,         automatic,           .live = true};
weft__setting weft__generations = {"gc_generations", WEFT__SETTING_CHOICE, .words = weft__on_or_off,
                                   .live = true, .value = 1};
weft__setting weft__collect_every = {"gc_every", WEFT__SETTING_COUNT, 0, UINT32_MAX, .live = true};

static size_t default_limit;
static _Atomic size_t budget = NURSERY; /* until the next collection */
static atomic_bool next_is_full = true;
static alignas(WEFT__CACHE_LINE) _Atomic size_t allocated, refunded;
/* The lowest level since the last full collection is what survived it, as finalizers free the rest.
 */
static alignas(WEFT__CACHE_LINE) _Atomic int64_t outside, lowest_outside;

/* Changed in pauses. */
static size_t survived, roots; /* at the last full collection */
static size_t finalized;       /* of what survived: more room would only bring more of it */
static size_t data_percent;    /* of its pages */
static size_t promoted;        /* since then */
static _Atomic size_t growth = NURSERY, alive, allocated_before, used_before;
static size_t nursery_each = NURSERY;
static unsigned to_skip, last_skipped;

static size_t largest_nursery(void) { return weft__heap_growth.value ? THRIFTY : NURSERY; }

/* The rest is for stacks, the states of slots, and the host's own memory. */
static size_t share_of_memory(void) {
    size_t machine = weft__physical_memory(), container = weft__cgroup_memory();
    return (container < machine ? container : machine) / 4 * 3;
}

/* Where address space is limited, the heap's is not known until it has been reserved. */
static int64_t automatic_limit(void) {
    if (weft__space_size()) return (int64_t)weft__policy_limit();
    return weft__address_space() == SIZE_MAX ? (int64_t)share_of_memory() : -1;
}

size_t weft__policy_start(void) {
    budget = growth = nursery_each = largest_nursery();
    default_limit = share_of_memory();
    size_t machine = weft__physical_memory();
    /* Twice as much, since large objects leave gaps. */
    return 2 * (weft__heap_limit.value > machine ? weft__heap_limit.value : machine);
}

size_t weft__policy_limit(void) {
    size_t limit = weft__relaxed_load(&weft__heap_limit.value);
    if (limit == 0) limit = default_limit;
    return limit < weft__space_size() ? limit : weft__space_size();
}

void weft__policy_count(size_t bytes) {
    atomic_fetch_add_explicit(&allocated, bytes, memory_order_relaxed); /* only a count */
}

void weft__policy_refund(size_t bytes) { refunded += bytes; }

int64_t weft__policy_allocated(void) { return (int64_t)(allocated_before + allocated); }

static size_t excess(size_t amount, size_t over) { return amount > over ? amount - over : 0; }

/* Old objects may hold outside memory, so only a full collection answers for it. */
static size_t outside_overdraft(void) {
    int64_t kept = weft__relaxed_load(&lowest_outside), grown = weft__relaxed_load(&outside) - kept;
    size_t allowed = weft__relaxed_load(&growth) + (kept > 0 ? kept : 0);
    return grown < (int64_t)allowed ? 0 : grown / allowed;
}

/* With a chosen growth the budget is small, and is stretched for as long as the gaps between
 * survivors serve most allocations, which then cost no memory. */
static size_t count_spent(size_t bytes) {
    if (!weft__relaxed_load(&weft__heap_growth.value)) return bytes;
    size_t added = 2 * excess(weft__space_used(), weft__relaxed_load(&used_before));
    return added > bytes ? bytes : added > bytes / 3 ? added : bytes / 3;
}

size_t weft__policy_overdraft(void) {
    size_t bytes = excess(weft__relaxed_load(&allocated), weft__relaxed_load(&refunded));
    size_t allowed = weft__relaxed_load(&budget),
           minimum = weft__relaxed_load(&weft__heap_minimum.value);
    if (bytes == 0 || bytes < allowed || weft__relaxed_load(&alive) + bytes < minimum)
        return outside_overdraft();
    size_t spent = count_spent(bytes);
    return (spent >= allowed) + (spent >= allowed + allowed / 8) + outside_overdraft();
}

bool weft__policy_wants_full(void) {
    return next_is_full || !weft__generations.value || outside_overdraft() > 0;
}

typedef struct old_bytes {
    size_t rescanned; /* that a young collection would scan again */
    size_t data;
} old_bytes;

/* In a full collection's pause, by whole pages. */
static old_bytes count_old(void) {
    old_bytes old = {0};
    for (size_t index = 0; index < weft__space.extent; index++) {
        const weft__page *page = &weft__space.pages[index];
        if (!page->has_old) continue;
        size_t bytes = weft__page_span(page) * WEFT__PAGE;
        if (weft__type_is_rescanned(weft__types[page->type])) old.rescanned += bytes;
        if (page->scan == WEFT__SCAN_NOTHING) old.data += bytes;
    }
    return old;
}

/* It paid if it scanned less for each byte that it freed than a full collection does. */
static void judge_young(const weft__findings *found) {
    /* A small nursery stays in the cache and makes for short pauses; a large one lets more die. */
    if (found->marked_bytes > allocated / 16 && nursery_each < largest_nursery()) nursery_each *= 2;
    if (found->marked_bytes < allocated / 64 && nursery_each > SMALLEST_NURSERY) nursery_each /= 2;
    size_t freed = excess(allocated, found->marked_bytes);
    if ((found->marked_bytes + found->rescanned_bytes) > freed) {
        last_skipped = last_skipped == 0             ? 1
                       : last_skipped < MOST_SKIPPED ? 2 * last_skipped
                                                     : MOST_SKIPPED;
        to_skip = last_skipped;
    } else {
        last_skipped = 0;
    }
}

/* Data costs little to mark, so it earns half as much. The gaps between survivors count against the
 * room, as many are of sizes that will not be asked for. A size that the heap has lately had is
 * given up slowly, since using it adds nothing to the peak. */
static size_t chosen_growth(size_t traced) {
    static size_t size;
    traced += finalized / 2; /* too little to feed on itself */
    size_t room = (traced - traced / 200 * data_percent) / 100 * weft__heap_growth.value;
    size_t gaps = excess(weft__space_used(), survived + promoted);
    size_t wanted = survived + room - (gaps < room / 2 ? gaps : room / 2);
    size -= size / 32;
    if (size < wanted) size = wanted;
    if (size > 4 * wanted) size = 4 * wanted;
    return size - survived;
}

/* A small heap may triple, since that costs little memory, and a large one may nearly double. */
static size_t growth_for(size_t traced) {
    if (weft__heap_growth.value) return chosen_growth(traced);
    if (2 * traced < ROOMY) return 2 * traced;
    return traced < ROOMY + ROOMY / 3 ? ROOMY : traced - ROOMY / 3;
}

size_t weft__policy_reset(const weft__findings *found) {
    bool young_pays;
    if (found->full) {
        survived = found->marked_bytes;
        finalized = found->finalized_bytes;
        roots = found->root_bytes;
        promoted = 0;
        lowest_outside = outside;
        to_skip -= to_skip > 0;
        old_bytes old = count_old();
        data_percent = 100 * old.data / (weft__space_used() + 1);
        young_pays = weft__generations.value && to_skip == 0 && old.rescanned <= survived / 2;
    } else {
        promoted += found->marked_bytes;
        judge_young(found);
        young_pays = to_skip == 0;
    }
    unsigned threads = found->active_heaps, cores = (unsigned)weft__cores_for_help();
    if (threads > cores) threads = cores;
    if (threads < 1) threads = 1;
    size_t nursery = threads * nursery_each, least = threads * largest_nursery();
    if (weft__heap_growth.value) least = (threads + 3) * (size_t)THRIFTY / 4;
    /* Every collection scans the roots, and walks the table of pages. */
    if (nursery < roots + survived / 64) nursery = roots + survived / 64;
    size_t room = growth_for(survived - finalized + roots);
    if (room < least) room = least;
    if (young_pays && room < 2 * nursery) room = 2 * nursery;
    /* Coroutines' stacks count as roots, and only a full collection frees old ones. */
    size_t used = promoted + excess(found->root_bytes, roots), left = excess(room, used);

    next_is_full = !young_pays || !weft__generations.value || left < nursery;
    budget = !next_is_full ? nursery : left > nursery / 2 ? left : nursery / 2;
    growth = room;
    allocated_before += allocated;
    used_before = weft__space_used();
    allocated = refunded = 0;
    alive = survived + promoted;
    return alive;
}

size_t weft__policy_spare(void) {
    size_t used = weft__space_used(), limit = weft__policy_limit(), wanted = growth + growth / 8;
    size_t least = excess(weft__heap_minimum.value, used), room = excess(limit, used);
    if (wanted < least) wanted = least;
    return wanted < room ? wanted : room;
}

int64_t weft__policy_outside(void) { return outside; }

void weft_gc_count_outside(ptrdiff_t bytes) {
    int64_t level = atomic_fetch_add(&outside, bytes) + bytes, lowest = lowest_outside;
    while (level < lowest && !atomic_compare_exchange_weak(&lowest_outside, &lowest, level))
        continue;
    /* Sends the task's next allocation the slow way, or a whole page of small owners could come
     * first. */
    weft__thread *thread = bytes > 0 && outside_overdraft() > 0 ? weft__thread_self() : NULL;
    if (thread) thread->task->head.heap = NULL;
}
