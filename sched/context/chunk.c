/* When stacks are mapped and unmapped. A chunk is up to 32 stacks that were mapped together.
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
#include "sched/context/stack_memory.h"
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
    bool gaps_are_free; /* from weft__stacks_map */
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

/* Maps up to `count` stacks, and adds them to the list. False if it could map none. */
static bool map_chunk(weft__free_list *list, int size_class, size_t count) {
    chunk *self = new_record();
    if (!self) return false;
    for (size_t index = 0; index < count; index++) self->stacks[index].size_class = size_class;
    size_t mapped = weft__stacks_map(self->stacks, count, &self->gaps_are_free);
    if (mapped == 0) {
        free_record(self);
        return false;
    }
    self->size_class = size_class;
    self->generation = generation;
    for (size_t index = 0; index < mapped; index++) {
        self->mapped |= UINT32_C(1) << index;
        weft__free_list_push(list, &self->stacks[index].free_node);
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
    weft__stacks_drop_spare();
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
        if (weft__stacks_release(&self->stacks[__builtin_ctz(run)], (size_t)__builtin_popcount(run),
                                 self->gaps_are_free))
            gone |= run;
        stacks &= ~run;
    }
    return gone;
}

static void discard_stacks(chunk *self, uint32_t stacks) {
    const weft__stack *used[WEFT__CHUNK_STACKS];
    size_t count = 0;
    for (; stacks; stacks &= stacks - 1) {
        weft__stack *stack = &self->stacks[__builtin_ctz(stacks)];
        if (stack->has_pages) used[count++] = stack;
        stack->has_pages = false;
    }
    weft__stacks_discard(used, count);
}

static bool is_listed_by_collector(const chunk *self) {
    for (int index = 0; index < WEFT__CHUNK_STACKS; index++)
        if (self->stacks[index].is_lent) return true;
    return false;
}

/* Under the lock, which it releases while it calls the system. True if the record is now unused. */
static bool trim_chunk(chunk *self, bool are_few) {
    uint32_t claimed = self->pooled;
    bool may_unmap =
        are_few || self->gaps_are_free || (claimed == self->mapped && pool.chunks <= FEW_CHUNKS);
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
