/* Mapping and unmapping stacks. A chunk is up to 32 adjacent stacks, each above its guard.
 * Its record has a page of its own elsewhere, and holds the stacks' records and a bitmap of those
 * that are in the pool. So reserving a stack touches none of the stack's pages.
 *
 * A trim unmaps pooled stacks, which also frees their page tables. But each gap that it makes
 * splits a mapping in two, and a process may have only so many (65,530 by default on Linux). Where
 * the gaps could become too many, the trim only discards the stacks' pages, and unmaps them once
 * fewer stacks are in use. A stack that has been unmapped is never mapped again, and the chunk's
 * record goes when its last stack has. */
#include "sched/context/chunk.h"
#include "base/os/pages.h"
#include "base/runtime/subsystem.h"
#include <assert.h>
#include <string.h>

/* Every piece that a trim leaves mapped has a stack that is in use. So gaps of any size are safe
 * while few stacks are in use, and gaps of whole chunks while there are few chunks. */
enum { FEW_IN_USE = 16384, FEW_CHUNKS = 32768 };

typedef struct chunk {
    /* Under the lock. */
    weft__link link;
    weft__list *list;        /* the one that it is in, or NULL */
    uint64_t listed_in;      /* the value of `trims` when it joined that list */
    uint32_t mapped, pooled; /* a bit for each stack */

    int size_class;
    unsigned generation;
    bool guards_are_mappings;
    weft__stack stacks[WEFT__CHUNK_STACKS];
} chunk;

enum { SMALLEST_PAGE = 4096, RECORD_BLOCK = 2 << 20 };
static_assert(sizeof(chunk) <= SMALLEST_PAGE, "a chunk's record fits in a page");

/* A free page that lists other free pages, so that those need no memory. */
typedef struct free_page_list {
    struct free_page_list *next;
    size_t count;
    void *pages[SMALLEST_PAGE / sizeof(void *) - 2];
} free_page_list;

static struct {
    weft__spin lock;
    uint64_t trims; /* how many have begun */
    size_t chunks;  /* how many have a stack that is mapped */

    /* Every chunk with pooled stacks is in one of these two. A trim has dealt with those that are
     * kept, and has chosen not to unmap. */
    weft__list changed[WEFT__STACK_CLASSES], kept[WEFT__STACK_CLASSES];
    weft__list unmapped; /* chunks whose records the collector still lists */

    /* Pages for chunks' records. They stay mapped, because a dump may read a stack's record late.
     */
    free_page_list *free_pages;
    char *block, *block_end;

    weft__page_range spare; /* mapped for later chunks; see map_space */
} pool;

static unsigned generation;  /* how often a child of fork() has abandoned the pool */
static weft__spin trim_lock; /* held while a trim has stacks out of the pool; before pool.lock */

static chunk *chunk_of(const weft__stack *stack) {
    return (chunk *)((uintptr_t)stack & -(uintptr_t)SMALLEST_PAGE);
}

static chunk *first_of(const weft__list *list) {
    return list->first ? weft__container(list->first, chunk, link) : NULL;
}

/* Under the lock. `list` may be NULL. */
static void move_to(chunk *self, weft__list *list) {
    if (self->list) weft__list_remove(self->list, &self->link);
    if (list) weft__list_append(list, &self->link);
    self->list = list;
    self->listed_in = pool.trims;
}

/* ---- Chunks' records. ---- */

static chunk *new_record(void) {
    void *page = NULL;
    weft__spin_lock(&pool.lock);
    free_page_list *first = pool.free_pages;
    if (first && first->count > 0) {
        page = first->pages[--first->count];
    } else if (first) {
        page = first;
        pool.free_pages = first->next;
    } else if (pool.block != pool.block_end) {
        page = pool.block;
        pool.block += weft__page_size();
    } else if ((page = weft__pages_map_sparse(RECORD_BLOCK))) {
        pool.block = (char *)page + weft__page_size();
        pool.block_end = (char *)page + RECORD_BLOCK;
    }
    weft__spin_unlock(&pool.lock);
    return page ? memset(page, 0, sizeof(chunk)) : NULL;
}

static void free_record(chunk *self) {
    weft__pages_discard(self, weft__page_size());
    weft__spin_lock(&pool.lock);
    free_page_list *first = pool.free_pages;
    if (first && first->count < sizeof first->pages / sizeof *first->pages) {
        first->pages[first->count++] = self;
    } else {
        pool.free_pages = (free_page_list *)self;
        pool.free_pages->next = first;
        pool.free_pages->count = 0;
    }
    weft__spin_unlock(&pool.lock);
}

/* ---- Mapping. ---- */

/* Two for each stack whose guard is a mapping. */
static _Atomic uint64_t mappings_taken;

/* Counts one more stack's mappings, unless that would leave the rest of the process under a
 * sixteenth of the limit. So a burst of tasks is refused before the host's own calls fail. The
 * limit is read again before refusing, since it may have been raised. */
static bool take_mappings(void) {
    static _Atomic uint64_t most;
    uint64_t taken = atomic_fetch_add(&mappings_taken, 2) + 2;
    if (taken > most) most = weft__pages_mapping_limit() / 16 * 15;
    if (taken <= most) return true;
    mappings_taken -= 2;
    return false;
}

/* Returns how many of the guards, from the first on, are in place. */
static size_t install_guards(chunk *self, const weft__page_range *guards, size_t count) {
    if (weft__pages_guard_in_place(guards, count)) return count;
    self->guards_are_mappings = true;
    size_t done = 0;
    for (; done < count && take_mappings(); done++) {
        if (weft__pages_guard(guards[done].begin, guards[done].size)) continue;
        mappings_taken -= 2;
        break;
    }
    return done;
}

/* Replaces the spare address space, and unmaps what was left of the old. */
static void replace_spare(weft__page_range spare) {
    weft__spin_lock(&pool.lock);
    weft__page_range old = pool.spare;
    pool.spare = spare;
    weft__spin_unlock(&pool.lock);
    if (old.size > 0) weft__pages_unmap(old.begin, old.size);
}

/* Address space for a chunk, or NULL. A new mapping has to wait for every thread that is having
 * pages supplied, and holds up the next ones. So while many stacks are in use, this maps the space
 * for many chunks at once. It hands that out from the top, the order in which Linux maps. */
static char *map_space(size_t size) {
    enum { SPARE_BYTES = 512 << 20 };
    if (weft__stacks_are_few() || size > SPARE_BYTES / 16) return weft__pages_map_sparse(size);
    weft__spin_lock(&pool.lock);
    char *begin =
        pool.spare.size < size ? NULL : (char *)pool.spare.begin + (pool.spare.size -= size);
    weft__spin_unlock(&pool.lock);
    if (begin) return begin;
    replace_spare((weft__page_range){0});
    begin = weft__pages_map_sparse(SPARE_BYTES);
    if (!begin) return weft__pages_map_sparse(size);
    replace_spare((weft__page_range){begin, SPARE_BYTES - size});
    return begin + SPARE_BYTES - size;
}

/* Maps up to `count` stacks, and adds them to the list. False if it could map none. */
static bool map_chunk(weft__free_list *list, int size_class, size_t count) {
    size_t guard = weft__stack_guard_size(size_class);
    size_t stride = guard + weft__stack_class_size(size_class);
    chunk *self = new_record();
    if (!self) return false;
    char *begin = map_space(count * stride);
    weft__page_range guards[WEFT__CHUNK_STACKS];
    for (size_t index = 0; begin && index < count; index++)
        guards[index] = (weft__page_range){begin + index * stride, guard};
    size_t guarded = begin ? install_guards(self, guards, count) : 0;
    if (begin && guarded < count)
        weft__pages_unmap(begin + guarded * stride, (count - guarded) * stride);
    if (guarded == 0) {
        free_record(self);
        return false;
    }
    self->size_class = size_class;
    self->generation = generation;
    for (size_t index = 0; index < guarded; index++) {
        weft__stack *stack = &self->stacks[index];
        stack->low = begin + index * stride + guard;
        stack->high = begin + (index + 1) * stride;
        stack->size_class = size_class;
        self->mapped |= UINT32_C(1) << index;
        weft__free_list_push(list, &stack->free_node);
    }
    weft__spin_lock(&pool.lock);
    pool.chunks++;
    weft__spin_unlock(&pool.lock);
    return true;
}

/* ---- The pool. ---- */

/* Kept chunks come first. They cannot be unmapped yet, and the others may soon be. */
bool weft__chunks_take(weft__free_list *list, int size_class) {
    size_t batch = weft__stack_batch(size_class), taken = 0;
    weft__spin_lock(&pool.lock);
    while (taken < batch) {
        chunk *self = first_of(&pool.kept[size_class]);
        if (!self) self = first_of(&pool.changed[size_class]);
        if (!self) break;
        weft__check(self->pooled && !(self->pooled & ~self->mapped));
        for (; self->pooled; self->pooled &= self->pooled - 1, taken++)
            weft__free_list_push(list, &self->stacks[__builtin_ctz(self->pooled)].free_node);
        move_to(self, NULL);
    }
    weft__spin_unlock(&pool.lock);
    return taken > 0 || map_chunk(list, size_class, batch) ||
           (batch > 1 && map_chunk(list, size_class, 1));
}

void weft__chunks_give(weft__free_list *list, size_t count) {
    weft__spin_lock(&pool.lock);
    for (; count > 0 && list->first; count--) {
        weft__stack *stack = weft__stack_of(weft__free_list_pop(list));
        chunk *self = chunk_of(stack);
        if (self->generation != generation) continue;
        uint32_t bit = UINT32_C(1) << (stack - self->stacks);
        weft__check(!stack->pointer && (self->mapped & ~self->pooled & bit));
        self->pooled |= bit;
        weft__list *changed = &pool.changed[self->size_class];
        if (self->list != changed) move_to(self, changed);
    }
    weft__spin_unlock(&pool.lock);
}

/* ---- Trimming. ---- */

void weft__chunks_trim_begin(void) {
    replace_spare((weft__page_range){0});
    weft__spin_lock(&pool.lock);
    pool.trims++;
    weft__spin_unlock(&pool.lock);
}

/* Under the lock: the list's oldest chunk, if it was there before this trim began. */
static chunk *first_due(const weft__list *list) {
    chunk *first = first_of(list);
    return first && first->listed_in < pool.trims ? first : NULL;
}

/* Under the lock. */
static chunk *next_to_trim(bool are_few) {
    for (int size_class = 0; size_class < WEFT__STACK_CLASSES; size_class++) {
        chunk *due = first_due(&pool.changed[size_class]);
        if (!due && are_few) due = first_due(&pool.kept[size_class]);
        if (due) return due;
    }
    return first_due(&pool.unmapped);
}

/* Unmaps each run of adjacent stacks among `stacks`, with their guards. Returns those that went. */
static uint32_t unmap_stacks(const chunk *self, uint32_t stacks) {
    uint32_t gone = 0;
    while (stacks) {
        uint32_t lowest = stacks & -stacks, run = stacks & ~(stacks + lowest);
        char *low = self->stacks[__builtin_ctz(run)].low - weft__stack_guard_size(self->size_class);
        if (weft__pages_unmap(low, (size_t)(self->stacks[31 - __builtin_clz(run)].high - low)))
            gone |= run;
        stacks &= ~run;
    }
    if (self->guards_are_mappings) mappings_taken -= 2 * (uint64_t)__builtin_popcount(gone);
    return gone;
}

static void discard_stacks(chunk *self, uint32_t stacks) {
    weft__page_range ranges[WEFT__CHUNK_STACKS];
    size_t count = 0;
    for (; stacks; stacks &= stacks - 1) {
        weft__stack *stack = &self->stacks[__builtin_ctz(stacks)];
        if (stack->has_pages)
            ranges[count++] = (weft__page_range){stack->low, (size_t)(stack->high - stack->low)};
        stack->has_pages = false;
    }
    weft__pages_discard_each(ranges, count);
}

static bool is_listed_by_collector(const chunk *self) {
    for (int index = 0; index < WEFT__CHUNK_STACKS; index++)
        if (self->stacks[index].is_lent) return true;
    return false;
}

/* Under the lock, which it releases while it calls the system. True if the record is now unused. */
static bool trim_chunk(chunk *self, bool are_few) {
    uint32_t claimed = self->pooled;
    bool may_unmap = are_few || self->guards_are_mappings ||
                     (claimed == self->mapped && pool.chunks <= FEW_CHUNKS);
    self->pooled = 0;
    move_to(self, NULL);
    weft__spin_unlock(&pool.lock);
    weft__chaos();
    uint32_t gone = may_unmap ? unmap_stacks(self, claimed) : 0;
    discard_stacks(self, claimed & ~gone);
    weft__spin_lock(&pool.lock);
    self->mapped &= ~gone;
    self->pooled |= claimed & ~gone;
    if (self->pooled && !self->list) move_to(self, &pool.kept[self->size_class]);
    if (self->mapped) return false;
    if (gone) pool.chunks--;
    if (!is_listed_by_collector(self)) return true;
    move_to(self, &pool.unmapped);
    return false;
}

bool weft__chunks_trim(int64_t stacks_in_use) {
    bool are_few = stacks_in_use <= FEW_IN_USE;
    weft__spin_lock(&trim_lock);
    weft__spin_lock(&pool.lock);
    chunk *due = next_to_trim(are_few);
    bool is_unused = due && trim_chunk(due, are_few);
    weft__spin_unlock(&pool.lock);
    if (is_unused) free_record(due);
    weft__spin_unlock(&trim_lock);
    return due;
}

/* In a child of fork(). If another thread was changing the pool, every chunk is abandoned: its
 * stacks serve their present users, and never return to the pool. */
static void recover_pool(void) {
    if (weft__spin_is_held(&trim_lock)) weft__spin_unlock(&trim_lock);
    if (!weft__spin_is_held(&pool.lock)) return;
    memset(&pool, 0, sizeof pool);
    generation++;
}

WEFT__ATFORK(.child = recover_pool)
