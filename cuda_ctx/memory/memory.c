/* Tracking the work that uses each array's memory, from its allocation to its free.
 *
 * Two uses conflict if their ranges overlap and at least one writes. Before work is issued, its
 * stream is ordered after each conflicting use on another stream, and its own use is added to the
 * list. A use leaves the list when a later use supersedes it, or when the list is full and the use
 * has finished.
 *
 * Two arrays can have the same bytes: two imports of one tensor, or an array and the import of its
 * own export. So imported and exported memory is also grouped in regions, which are disjoint ranges
 * of device addresses that each cover a set of overlapping arrays. A region lists the uses of all
 * its arrays by address, and each array still lists its own uses for its free. An array that
 * overlaps several regions merges them into the lowest. The others then forward to it, as in a
 * union-find forest, until their last arrays are gone. */
#include "cuda_ctx/memory/memory.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "base/runtime/tree.h"
#include "gc/trigger.h"
#include <string.h>
#include <weft/error.h>

/* ---- Lists of uses. ---- */

enum {
    FIRST_USES = 4,
    /* With this many uses listed, a new use is merged with one of the same stream. The merged range
     * is wider, and so may cause needless waits. */
    EXACT_USES = 64,
};

typedef weft__use use;

static bool conflict(weft__byte_range a, weft__byte_range b) {
    return (a.write || b.write) && a.begin < b.end && b.begin < a.end;
}

/* True if whatever conflicts with b also conflicts with a. */
static bool covers(weft__byte_range a, weft__byte_range b) {
    return a.begin <= b.begin && b.end <= a.end && a.write >= b.write;
}

/* Orders next's stream after the uses that conflict with `next`, and removes the uses that `next`
 * supersedes: those that it covers and is ordered after. A use whose work another task has not
 * issued yet cannot be waited for, so it stays in the list. */
static int order_after_conflicts(weft__uses *uses, use next) {
    int error = 0;
    for (size_t index = uses->count; index-- > 0 && !error;) {
        use *earlier = &uses->items[index];
        bool ordered = earlier->point.stream == next.point.stream;
        if (!ordered && conflict(earlier->range, next.range)) {
            ordered = earlier->point.stream->issued >= earlier->point.ticket;
            error = weft__stream_order_after(next.point.stream, earlier->point);
        }
        if (ordered && !error && covers(next.range, earlier->range))
            *earlier = uses->items[--uses->count];
    }
    return error;
}

static bool merge_use(weft__uses *uses, use next) {
    for (use *each = uses->items; each < uses->items + uses->count; each++) {
        if (each->point.stream != next.point.stream || each->range.write != next.range.write)
            continue;
        if (each->range.begin < next.range.begin) next.range.begin = each->range.begin;
        if (each->range.end > next.range.end) next.range.end = each->range.end;
        if (each->point.ticket > next.point.ticket) next.point = each->point;
        *each = next;
        return true;
    }
    return false;
}

static int grow_uses(weft__uses *uses) {
    size_t capacity = uses->capacity ? 2 * uses->capacity : FIRST_USES;
    use *items = weft__alloc(capacity * sizeof *items);
    if (!items) return WEFT_ENOMEM;
    if (uses->count) memcpy(items, uses->items, uses->count * sizeof *items);
    use *old = uses->items;
    /* Before the free: after a fork() on another thread, the child frees `items`. */
    uses->items = items;
    uses->capacity = capacity;
    weft__free(old);
    return 0;
}

/* Lists a use without ordering it. */
static int add_use(weft__uses *uses, use next) {
    if (uses->count == uses->capacity)
        for (size_t index = uses->count; index-- > 0;)
            if (weft__point_reached(uses->items[index].point))
                uses->items[index] = uses->items[--uses->count];
    if (uses->count >= EXACT_USES && merge_use(uses, next)) return 0;
    int error = uses->count == uses->capacity ? grow_uses(uses) : 0;
    if (!error) uses->items[uses->count++] = next;
    weft__check(uses->count <= uses->capacity);
    return error;
}

/* Orders a use and lists it, with the context bound. It is listed even after an error, because it
 * may supersede uses that were already removed. Listing can fail only if none was removed. */
static int order_use(weft__uses *uses, use next) {
    int error = order_after_conflicts(uses, next), adding = add_use(uses, next);
    return error ? error : adding;
}

/* ---- Aliases. ---- */

typedef struct weft__address_region {
    size_t begin, end;
    size_t references; /* from memory records, and from regions merged into this one */
    struct weft__address_region *merged_into;
    weft__uses uses;
} region;

static weft__lock regions_lock; /* guards all regions */
static void *regions;           /* a tree of the unmerged regions, by address */

/* Overlapping regions compare as equal. */
static int compare_regions(const void *left, const void *right) {
    const region *a = left, *b = right;
    return a->end <= b->begin ? -1 : b->end <= a->begin;
}

static region *lowest_overlapping(size_t begin, size_t end) {
    region *lowest = NULL;
    for (region *found; begin < end && (found = weft__tree_find(&regions, &(region){begin, end},
                                                                compare_regions));) {
        lowest = found;
        end = lowest->begin;
    }
    return lowest;
}

static weft__use by_address(weft__use relative, size_t base) {
    relative.range.begin += base;
    relative.range.end += base;
    return relative;
}

static int copy_uses(region *to, const weft__uses *from, size_t base) {
    int error = 0;
    for (size_t index = 0; index < from->count && !error; index++)
        error = add_use(&to->uses, by_address(from->items[index], base));
    return error;
}

static int add_region(region **added, size_t begin, size_t end) {
    region *made = weft__alloc(sizeof *made);
    if (made) *made = (region){begin, end};
    if (made && weft__tree_insert(&regions, made, compare_regions)) {
        *added = made;
        return 0;
    }
    weft__free(made);
    return weft_fail(WEFT_ENOMEM, "out of memory for a shared array");
}

/* Extends a region to cover the addresses from `begin` to `end`. Neighbours are merged in order of
 * address, so the regions are still disjoint if this fails half-way. */
static int widen(region *self, size_t begin, size_t end) {
    for (region *next; (next = lowest_overlapping(self->end, end));) {
        int error = copy_uses(self, &next->uses, 0);
        if (error) return error;
        weft__tree_remove(&regions, next, compare_regions);
        weft__check(next != self && !next->merged_into && self->end <= next->begin);
        next->merged_into = self;
        self->references++;
        self->end = next->end;
    }
    if (begin < self->begin) self->begin = begin;
    if (end > self->end) self->end = end;
    return 0;
}

static void release_region(region *self) {
    for (region *next; self && --self->references == 0; self = next) {
        next = self->merged_into;
        if (!next) weft__tree_remove(&regions, self, compare_regions);
        weft__free(self->uses.items);
        weft__free(self);
    }
}

static int join_region(weft__memory *memory) {
    size_t begin = memory->address, end = begin + memory->size;
    region *found = lowest_overlapping(begin, end);
    int error = found ? widen(found, begin, end) : add_region(&found, begin, end);
    if (error || !found) return error;
    found->references++;
    error = copy_uses(found, &memory->uses, begin);
    if (error)
        release_region(found);
    else
        memory->region = found;
    return error;
}

int weft__alias_join(weft__memory *memory) {
    weft__lock_acquire(&memory->lock);
    weft__lock_acquire(&regions_lock);
    int error = memory->region || !memory->size ? 0 : join_region(memory);
    weft__lock_release(&regions_lock);
    weft__lock_release(&memory->lock);
    return error;
}

static void leave_region(weft__memory *memory) {
    if (!memory->region) return;
    weft__lock_acquire(&regions_lock);
    release_region(memory->region);
    weft__lock_release(&regions_lock);
    memory->region = NULL;
}

/* The memory's lock is held. */
static int order_use_in_region(weft__memory *memory, weft__use next) {
    weft__lock_acquire(&regions_lock);
    region *self = memory->region;
    while (self->merged_into) self = self->merged_into;
    weft__check(self->begin <= memory->address && memory->address + memory->size <= self->end);
    int error = order_use(&self->uses, by_address(next, memory->address));
    weft__lock_release(&regions_lock);
    return error;
}

/* ---- Using memory. ---- */

int weft__memory_use(weft__memory *memory, weft__byte_range range, weft__stream *stream) {
    weft__check(memory->references > 0 && range.begin <= range.end && range.end <= memory->size);
    weft__use next = {{stream, stream->issued + 1}, range};
    weft__lock_acquire(&memory->lock);
    int error = order_use(&memory->uses, next);
    if (weft__unlikely(memory->region) && !error) error = order_use_in_region(memory, next);
    weft__lock_release(&memory->lock);
    weft__chaos();
    return error;
}

/* ---- References and freeing. ---- */

int weft__memory_check(const weft__memory *memory) {
    int error = weft__generation_check(memory->resource.generation, "the array");
    return !error && memory->freed ? weft_fail(WEFT_EINVAL, "the array has been freed") : error;
}

/* The count is never raised from 0. It reaches 0 only after `freed` is set, so the repeated check
 * then ends the loop. */
int weft__memory_retain(weft__memory *memory) {
    int error = weft__memory_check(memory);
    for (size_t references = memory->references; !error; error = weft__memory_check(memory))
        if (references &&
            atomic_compare_exchange_weak(&memory->references, &references, references + 1))
            break;
    return error;
}

void weft__memory_release(weft__memory *memory) {
    size_t before = memory->references--;
    weft__check(before > 0);
    if (before != 1) return;
    weft__check(memory->freed);
    weft__resource_remove(&memory->resource);
    memory->kind->free(memory);
    leave_region(memory);
}

int weft__memory_free(weft__memory *memory) {
    int error = weft__memory_check(memory);
    if (error) return error;
    if (atomic_exchange(&memory->freed, true)) return weft__memory_check(memory);
    weft__memory_release(memory);
    return 0;
}

int weft__memory_order_after_uses(const weft__memory *memory, weft__stream *stream) {
    int error = 0;
    for (size_t index = 0; index < memory->uses.count && !error; index++)
        error = weft__stream_order_after(stream, memory->uses.items[index].point);
    return error;
}

typedef struct ordering {
    const weft__memory *memory;
    weft__stream *stream;
} ordering;

static int order_after_uses(void *arg) {
    const ordering *self = arg;
    self->stream->issued++;
    return weft__memory_order_after_uses(self->memory, self->stream);
}

static int await_on(weft__stream *stream, void *memory) {
    int error = weft__context_run(stream->context, order_after_uses, &(ordering){memory, stream});
    return error ? error : weft__stream_wait(stream);
}

static int drain(void *unused) {
    weft__streams_drain(unused);
    return 0;
}

/* If no stream can be ordered after the uses, this drains all streams instead. */
void weft__memory_await(weft__memory *memory) {
    weft__context *context = memory->resource.context;
    if (weft__stream_borrow(context, await_on, memory))
        weft__context_run_blocking(context, drain, NULL);
}

static void free_record(weft__memory *memory) {
    weft__free(memory->strides);
    weft__free(memory->uses.items);
    weft__free(memory);
}

static void clean_up(weft__cleaner *cleaner) {
    weft__memory *memory = weft__container(cleaner, weft__memory, cleaner);
    if (!memory->freed && weft__generation_retain(memory->resource.generation)) {
        weft__memory_free(memory);
        weft__generation_release();
    }
    if (memory->kind->finalize) memory->kind->finalize(memory);
    free_record(memory);
}

static void free_at_shutdown(weft__resource *resource) {
    weft__memory *memory = weft__container(resource, weft__memory, resource);
    leave_region(memory);
    if (memory->kind->free_at_shutdown) memory->kind->free_at_shutdown(resource);
}

int weft__memory_new(weft__memory **made, void *owner, const weft__memory *pattern,
                     weft__stream *stream) {
    weft__collect_if_due();
    weft__cleaners_keep_up();
    weft__memory *memory = weft__alloc(sizeof *memory);
    if (!memory) return WEFT_ENOMEM;
    memcpy(memory, pattern, sizeof *memory);
    int error = grow_uses(&memory->uses);
    if (!error) error = memory->kind->allocate(memory, stream);
    if (error) {
        free_record(memory);
        return error;
    }
    memory->references = 1;
    weft__resource_add(&memory->resource, stream->context->device->primary, free_at_shutdown);
    *made = memory;
    if ((error = weft__cleaner_add(&memory->cleaner, owner, clean_up))) {
        *made = NULL;
        weft__memory_free(memory);
        free_record(memory);
    }
    return error;
}
