/* For each type and size class, a heap bumps through a run of free slots on a page of its own.
 *
 * A thread that was stopped by the signal may be half-way through a bump, so its runs do not move.
 * Their slots only count as free during the marking, so that no stray word can make one old. */
#include "gc/heap/local.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "base/util/sanitizer.h"
#include "gc/debug/verify.h"
#include "gc/heap/type.h"
#include "gc/policy.h"
#include "sched/mutator.h"
#include "sched/pause.h"
#include <string.h>

enum { MOST_SPARE_PAGES = 8 };

struct weft__heap {
    weft_gc_run runs[WEFT_GC_MAX_TYPES][WEFT_GC_RUNS_PER_TYPE]; /* mostly never touched */
    uint64_t types[WEFT_GC_MAX_TYPES / 64]; /* a bit for each that has had a run */
    weft__page *spare;                      /* taken in a batch, and not yet used */
    size_t pages;                           /* used since the last collection */
    size_t filled;                          /* bytes that the policy has yet to park of */
    bool has_freed;
    /* Lists of what the host has freed. To the collector these are still objects, so the links
     * are negated. */
    uintptr_t freed[WEFT_GC_MAX_TYPES][WEFT__SIZE_CLASSES];
};

enum { HEAP_LOCKS = 256 }; /* threads beyond these share them */

static struct { alignas(WEFT__CACHE_LINE) weft__spin lock; } heap_locks[HEAP_LOCKS];

weft__spin *weft__heap_lock(const weft__thread *thread) {
    return &heap_locks[weft__thread_number(thread) % HEAP_LOCKS].lock;
}

weft__heap *weft__heap_new(void) { return weft__pages_map_sparse(sizeof(weft__heap)); }

static weft__page *page_of(const weft_gc_run *run) {
    return run->end ? &weft__space.pages[(size_t)(run->end - 1 - weft__space.base) / WEFT__PAGE]
                    : NULL;
}

static size_t slot_number(const weft__page *page, const char *address) {
    return (size_t)(address - weft__page_memory(page)) * page->reciprocal >> 32;
}

static void set_states(const weft_gc_run *run, const weft__page *page, uint8_t state) {
    size_t first = slot_number(page, run->next);
    memset(weft__page_states(page) + first, state, slot_number(page, run->end) - first);
}

/* Moves to the page's first run of free slots from that one on, if it has any. */
static bool advance(weft_gc_run *run, weft__page *page, size_t from, size_t most) {
    uint8_t *states = weft__page_states(page);
    size_t slots = weft__page_slots(page);
    uint8_t *first = memchr(states + from, WEFT__SLOT_FREE, slots - from);
    if (!first) return false;
    size_t count = (size_t)(states + slots - first);
    if (count > most) count = most;
    /* Ahead of the run, a slot is either free or a survivor. */
    const uint8_t *end = page->has_old ? memchr(first, weft__space.mark, count) : NULL;
    if (end) count = (size_t)(end - first);
    run->next = weft__page_memory(page) + (first - states) * page->slot_size;
    run->end = run->next + count * page->slot_size;
    if (WEFT__ASAN) __asan_unpoison_memory_region(run->next, count * page->slot_size);
    if (page->dirty && page->type != WEFT_GC_DATA) memset(run->next, 0, count * page->slot_size);
    if (!page->dirty) page->dirty = true;
    /* Neither a thread that races for a pointer nor a forked child may see the old words. */
    weft__cpu_order_stores();
    memset(first, WEFT__SLOT_NEW, count);
    return true;
}

/* A page counts once it is full. Were it counted when taken, one object each of many types and
 * sizes would spend the whole budget, again after every collection. */
static void report_filled(weft__heap *heap) {
    weft__policy_count(heap->filled);
    heap->filled = 0;
}

/* A thread that allocates little takes single pages, and a busy one rarely takes the lock. */
static weft__page *new_page(weft__heap *heap, weft_gc_type type, unsigned size_class) {
    if (!heap->spare) {
        size_t count = heap->pages / MOST_SPARE_PAGES + 1;
        if (count > MOST_SPARE_PAGES) count = MOST_SPARE_PAGES;
        heap->spare = weft__space_take_some(count, weft__policy_limit());
        if (!heap->spare) return NULL;
        report_filled(heap);
    }
    weft__page *page = heap->spare;
    heap->spare = page->next;
    weft__page_describe(page, type, weft__slot_sizes[size_class]);
    page->room = WEFT__PAGE;
    /* Also those past the last slot, which a pointer into the page's spare end selects. */
    memset(weft__page_states(page), WEFT__SLOT_FREE, WEFT__PAGE_SLOTS);
    return page;
}

/* A trace function could not read a link, and a barrier's promise relies on a new object being
 * young.
 */
void weft__heap_free(weft__heap *heap, const weft__page *page, void *object) {
    const weft_gc_type_options *type = &weft__types[page->type]->described;
    if (type->trace || type->barrier) return;
    if (page->type != WEFT_GC_DATA) memset(object, 0, page->slot_size);
    uintptr_t *list = &heap->freed[page->type][weft__size_class(page->slot_size)];
    memcpy(object, list, sizeof *list);
    *list = -(uintptr_t)object;
    heap->has_freed = true;
}

void *weft__heap_reuse(weft__heap *heap, weft_gc_type type, unsigned size_class) {
    uintptr_t *list = &heap->freed[type][size_class];
    if (!heap->has_freed || !*list) return NULL;
    void *object = (void *)-*list;
    memcpy(list, object, sizeof *list);
    memset(object, 0, sizeof *list);
    return object;
}

static void forget_freed(weft__heap *heap) {
    if (heap->has_freed) memset(heap->freed, 0, weft__type_count * sizeof *heap->freed);
    heap->has_freed = false;
}

bool weft__heap_advance(weft__heap *heap, weft_gc_type type, unsigned size_class) {
    weft_gc_run *run = &heap->runs[type][size_class];
    weft__page *page = page_of(run);
    return page && !weft__relaxed_load(&weft__collect_every.value) &&
           advance(run, page, slot_number(page, run->end), WEFT__PAGE_SLOTS);
}

static bool refill(weft__heap *heap, weft_gc_type type, unsigned size_class, size_t most,
                   bool *again) {
    weft_gc_run *run = &heap->runs[type][size_class];
    weft__page *page = page_of(run);
    *again = false;
    if (run->next != run->end || (page && advance(run, page, slot_number(page, run->end), most)))
        return true;
    if (page) heap->filled += page->room;
    *run = (weft_gc_run){0};
    weft__chaos();
    page = weft__page_unshelve(type, size_class);
    if (page) {
        size_t free_slots = weft__page_sweep(page);
        *again = free_slots == 0; /* it needs no shelf until a full collection */
        if (*again) return false;
        page->room = (uint32_t)(free_slots * page->slot_size);
        report_filled(heap);
    } else if (!(page = new_page(heap, type, size_class))) {
        return false;
    }
    page->used = true;
    heap->pages++;
    heap->types[type / 64] |= UINT64_C(1) << (type % 64);
    return advance(run, page, 0, most);
}

bool weft__heap_refill(weft__heap *heap, weft_gc_type type, unsigned size_class, size_t most,
                       bool *again) {
    weft__spin *lock = weft__heap_lock(weft__thread_self());
    weft__spin_lock(lock);
    bool filled = refill(heap, type, size_class, most, again);
    weft__spin_unlock(lock);
    return filled;
}

static void each_run(const weft__thread *thread,
                     void (*visit)(weft_gc_run *run, weft__page *page)) {
    weft__heap *heap = thread->heap;
    for (unsigned word = 0; word < WEFT_GC_MAX_TYPES / 64; word++) {
        for (uint64_t bits = heap->types[word]; bits; bits &= bits - 1) {
            weft_gc_run *runs = heap->runs[word * 64 + __builtin_ctzll(bits)];
            for (weft_gc_run *run = runs; run < runs + WEFT__SIZE_CLASSES; run++)
                if (run->end) visit(run, page_of(run));
        }
    }
}

static void give_up(weft_gc_run *run, weft__page *page) {
    set_states(run, page, WEFT__SLOT_FREE);
    *run = (weft_gc_run){0};
}

static void keep(weft_gc_run *run, weft__page *page) {
    set_states(run, page, WEFT__SLOT_FREE);
    page->kept = true;
}

static void resume(weft_gc_run *run, weft__page *page) {
    if (weft__poison.value) weft__poison_dead(page);
    weft__page_sweep(page);
    set_states(run, page, WEFT__SLOT_NEW);
    page->has_old = page->marked;
    page->kept = false;
}

unsigned weft__heaps_retire(void) {
    unsigned busy = 0;
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        weft__heap *heap = thread->heap;
        if (!heap) continue;
        each_run(thread, weft__thread_was_interrupted(thread) ? keep : give_up);
        forget_freed(heap);
        if (!weft__thread_was_interrupted(thread)) memset(heap->types, 0, sizeof heap->types);
        for (weft__page *page; (page = heap->spare);) {
            heap->spare = page->next;
            weft__space_give(page, 1);
        }
        busy += heap->pages > 1;
        heap->pages = heap->filled = 0;
    }
    return busy;
}

void weft__heaps_resume(void) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next)
        if (thread->heap) each_run(thread, resume);
}

static void lock_heaps(void) {
    for (int index = 0; index < HEAP_LOCKS; index++) weft__spin_lock(&heap_locks[index].lock);
}

static void unlock_heaps(void) {
    for (int index = 0; index < HEAP_LOCKS; index++) weft__spin_unlock(&heap_locks[index].lock);
}

static void forget(weft_gc_run *run, weft__page *page) {
    (void)page;
    *run = (weft_gc_run){0};
}

/* A vanished thread's run may be half moved. Its unused slots die in the next collection. */
static void forget_other_runs(void) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        if (!thread->heap || thread == weft__thread_self()) continue;
        each_run(thread, forget);
        forget_freed(thread->heap);
    }
}

WEFT__ATFORK(.before = lock_heaps, .after = unlock_heaps, .child = forget_other_runs)
