/* Imported and exported memory is grouped in regions: disjoint ranges of device addresses, each of
 * which covers a set of overlapping arrays. A region lists the uses of all its arrays, by address,
 * and each array still lists its own for its free.
 *
 * An array that overlaps several regions merges them into the lowest. The others then forward to
 * that one, as in a union-find forest, until their last arrays have gone. */
#include "cuda_ctx/memory/alias.h"
#include "base/os/tree.h"
#include "base/runtime/memory.h"
#include <weft/error.h>

typedef struct weft__address_region {
    size_t begin, end;
    size_t references; /* from memory, and from regions that were merged into it */
    struct weft__address_region *merged_into;
    weft__uses uses;
} region;

static weft__lock lock; /* over all regions */
static void *regions;   /* a tree of those that have not been merged, by address */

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

static weft__use by_address(weft__use use, size_t base) {
    use.span.begin += base;
    use.span.end += base;
    return use;
}

static int copy_uses(region *to, const weft__uses *from, size_t base) {
    int error = 0;
    for (size_t index = 0; index < from->count && !error; index++)
        error = weft__uses_add(&to->uses, by_address(from->items[index], base));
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

/* Neighbours are merged in order, so the regions are still disjoint if that fails half-way. */
static int widen(region *self, size_t begin, size_t end) {
    for (region *next; (next = lowest_overlapping(self->end, end));) {
        int error = copy_uses(self, &next->uses, 0);
        if (error) return error;
        weft__tree_remove(&regions, next, compare_regions);
        next->merged_into = self;
        self->references++;
        self->end = next->end;
    }
    if (begin < self->begin) self->begin = begin;
    if (end > self->end) self->end = end;
    return 0;
}

static void drop(region *self) {
    for (region *next; self && --self->references == 0; self = next) {
        next = self->merged_into;
        if (!next) weft__tree_remove(&regions, self, compare_regions);
        weft__free(self->uses.items);
        weft__free(self);
    }
}

static int join(weft__memory *memory) {
    size_t begin = memory->address, end = begin + memory->size;
    region *found = lowest_overlapping(begin, end);
    int error = found ? widen(found, begin, end) : add_region(&found, begin, end);
    if (error || !found) return error;
    found->references++;
    error = copy_uses(found, &memory->uses, begin);
    if (error)
        drop(found);
    else
        memory->region = found;
    return error;
}

int weft__alias_join(weft__memory *memory) {
    weft__lock_acquire(&memory->lock);
    weft__lock_acquire(&lock);
    int error = memory->region || !memory->size ? 0 : join(memory);
    weft__lock_release(&lock);
    weft__lock_release(&memory->lock);
    return error;
}

void weft__alias_leave(weft__memory *memory) {
    if (!memory->region) return;
    weft__lock_acquire(&lock);
    drop(memory->region);
    weft__lock_release(&lock);
    memory->region = NULL;
}

int weft__alias_use(weft__memory *memory, weft__use next) {
    weft__lock_acquire(&lock);
    region *self = memory->region;
    while (self->merged_into) self = self->merged_into;
    int error = weft__uses_order(&self->uses, by_address(next, memory->address));
    weft__lock_release(&lock);
    return error;
}
