/* The slot allocator, with weft_cfunction_new and weft_cfunction_free. It has three levels:
 *
 *  - A region is reserved address space. Each is twice as large as the previous one, so a few
 *    comparisons tell a stub from any other address. Any thread may read a region's bounds.
 *  - A block is 64 KiB of copies of one pool's stub, followed by 64 KiB of slots. Blocks are never
 *    unmapped, so a call through a freed cfunction still finds a slot, and is reported.
 *  - A thread cache is a free list for each pool. It takes slots from the blocks and returns them
 *    in batches, under `lock`, so most calls take no lock.
 *
 * A block is a root range only while some of its slots are allocated. Partly used blocks are
 * allocated from first, so that after a peak the others become empty and collections skip them.
 * Young collections visit only the blocks in which cfunctions have been made since the last. */
#include "trampolines/slot.h"
#include "atomics/cpu.h"
#include "atomics/platform.h"
#include "atomics/relaxed.h"
#include "base/os/code.h"
#include "base/os/pages.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "sched/roots.h"
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

/* ---- Regions and blocks. ---- */

enum { STRIDE = 2 * WEFT__BLOCK_SIZE, FIRST_REGION = 16 * STRIDE, ROOM_FOR_PROGRAM = 128 << 20 };
enum { REGIONS = 40 }; /* more than an address space can hold, so the last is always empty */
enum { BLOCK_SLOTS = WEFT__BLOCK_SIZE / WEFT__SLOT_SIZE, BATCH = 64 };

typedef struct block {
    weft__link link; /* in partial_blocks or empty_blocks, unless the block is full */
    weft__slot *slots, *free;
    unsigned allocated; /* how many slots are live or in a thread cache */
    weft__root_range root;
} block;

static weft__lock lock; /* guards the blocks, and the growth of regions */
static weft__list partial_blocks[WEFT__POOLS], empty_blocks[WEFT__POOLS];

static struct region {
    char *begin;         /* set before `used` becomes nonzero */
    _Atomic size_t used; /* in bytes; the first region with 0 ends the array */
    block *blocks;
} regions[REGIONS];

static weft__code stubs = {weft__abi_stubs, WEFT__POOLS, WEFT__SLOT_SIZE, WEFT__BLOCK_SIZE};

/* A call through a free slot reaches weft__call_general, which reports it. */
static inline void push_free(weft__slot **list, weft__slot *slot) {
    slot->entry = weft__abi_general;
    slot->next = *list;
    *list = slot;
}

/* For checks: the length of a free list, or UINT_MAX if a slot on it is not free. */
static unsigned free_list_length(const weft__slot *slot) {
    unsigned length = 0;
    for (; slot; slot = slot->next, length++)
        if (weft__relaxed_load(&slot->state) || slot->entry != weft__abi_general) return UINT_MAX;
    return length;
}

static int out_of_space(void) {
    return weft_fail(WEFT_ENOMEM, "out of address space or mappings for more cfunctions");
}

static int map_code(weft__code *code, size_t pattern, void *begin) {
    int error = weft__code_map(code, pattern, begin);
    if (!error) return 0;
    bool is_forbidden = error == EACCES || error == EPERM || error == ENOSYS;
    return weft_fail(is_forbidden ? WEFT_ENOTSUP : WEFT_ENOMEM, "cannot %s executable code: %s",
                     code->failed_step, strerror(error));
}

/* Some processors predict a far jump more slowly, which would double the cost of a raw call. So
 * regions go below the module of the target, leaving ROOM_FOR_PROGRAM, if that space is free. */
static char *reserve_near(weft_fn target, size_t size) {
    uintptr_t wanted = ((uintptr_t)target & -(uintptr_t)STRIDE) - ROOM_FOR_PROGRAM - 2 * size;
    return weft__pages_reserve_at((void *)wanted, size);
}

static int add_block(unsigned pool, weft_fn target) {
    struct region *region = regions;
    size_t size = FIRST_REGION;
    for (; region->used == size; region++) size *= 2;
    weft__check(region < regions + REGIONS - 1 && region->used + STRIDE <= size);
    if (!region->blocks) region->blocks = weft__alloc(size / STRIDE * sizeof *region->blocks);
    if (!region->blocks) return WEFT_ENOMEM;
    if (!region->begin) region->begin = reserve_near(target, size);
    if (!region->begin) return out_of_space();

    char *code = region->begin + region->used;
    weft__slot *slots = weft__slot_of((weft_fn)code);
    if (!weft__pages_commit(slots, WEFT__BLOCK_SIZE)) return out_of_space();
    int error = map_code(&stubs, pool, code);
    if (error) return error;
    block *added = &region->blocks[region->used / STRIDE];
    added->slots = slots;
    for (size_t index = BLOCK_SLOTS; index-- > 0;) push_free(&added->free, &slots[index]);
    weft__list_append(&empty_blocks[pool], &added->link);
    region->used += STRIDE;
    return 0;
}

static block *block_of(const weft__slot *slot) {
    const struct region *region = regions;
    while ((uintptr_t)slot - (uintptr_t)region->begin >= region->used) {
        weft__check(region->used); /* or the slot is in no region */
        region++;
    }
    return &region->blocks[((uintptr_t)slot - (uintptr_t)region->begin) / STRIDE];
}

static bool contains(const block *owner, const weft__slot *slot) {
    return (uintptr_t)slot - (uintptr_t)owner->slots < WEFT__BLOCK_SIZE;
}

/* Moves the block to the list for its new count. The block becomes a root range with its first
 * allocated slot, and stops being one with its last. */
static void set_allocated(block *self, unsigned pool, unsigned allocated) {
    weft__check(allocated != self->allocated);
    weft__check(allocated <= BLOCK_SLOTS && (allocated == BLOCK_SLOTS) == !self->free);
    if (self->allocated < BLOCK_SLOTS)
        weft__list_remove(self->allocated ? &partial_blocks[pool] : &empty_blocks[pool],
                          &self->link);
    if (allocated < BLOCK_SLOTS)
        weft__list_append(allocated ? &partial_blocks[pool] : &empty_blocks[pool], &self->link);
    if (self->allocated == 0)
        weft__root_range_add_tracked(&self->root, self->slots, WEFT__BLOCK_SIZE);
    if (allocated == 0) weft__root_range_remove(&self->root);
    self->allocated = allocated;
    weft__check(allocated > 0 || free_list_length(self->free) == BLOCK_SLOTS);
}

/* Moves up to `most` slots from the front of one list to the front of another, stopping at a slot
 * of another block. The first slot must be in `owner`. Returns how many it moved. */
static unsigned move_run(const block *owner, weft__slot **from, weft__slot **to, unsigned most) {
    weft__slot *first = *from, *last = first;
    weft__check(most > 0 && contains(owner, first));
    unsigned count = 1;
    for (; count < most && contains(owner, last->next); count++) last = last->next;
    *from = last->next;
    last->next = *to;
    *to = first;
    return count;
}

/* With the lock held: fills an empty list with 1 to BATCH slots of the pool. If that needs a new
 * region, it is placed near `target`. */
static int take_from_blocks(weft__slot **list, unsigned *count, unsigned pool, weft_fn target) {
    int error = partial_blocks[pool].last || empty_blocks[pool].last ? 0 : add_block(pool, target);
    if (error) return error;
    weft__link *link =
        partial_blocks[pool].last ? partial_blocks[pool].last : empty_blocks[pool].last;
    for (*count = 0; link && *count < BATCH; link = partial_blocks[pool].last) {
        block *owner = weft__container(link, block, link);
        weft__chaos();
        unsigned moved = move_run(owner, &owner->free, list, BATCH - *count);
        *count += moved;
        set_allocated(owner, pool, owner->allocated + moved);
    }
    return 0;
}

/* With the lock held: returns the first `count` slots of the list to their blocks. */
static void return_to_blocks(weft__slot **list, unsigned count, unsigned pool) {
    while (count > 0) {
        block *owner = block_of(*list);
        weft__chaos();
        unsigned moved = move_run(owner, list, &owner->free, count);
        count -= moved;
        set_allocated(owner, pool, owner->allocated - moved);
    }
}

/* The slot whose stub starts at `code`, or NULL. It accepts any address, and takes no lock. */
static weft__slot *find_slot(weft_fn code) {
    for (const struct region *region = regions; region->used; region++) {
        uintptr_t offset = (uintptr_t)code - (uintptr_t)region->begin;
        if (offset >= region->used) continue;
        if (offset % STRIDE >= WEFT__BLOCK_SIZE || offset % WEFT__SLOT_SIZE) return NULL;
        return (weft__slot *)(region->begin + offset + WEFT__BLOCK_SIZE);
    }
    return NULL;
}

static int64_t count_slots(void) {
    int64_t count = 0;
    for (const struct region *region = regions; region->used; region++)
        count += (int64_t)(region->used / STRIDE * BLOCK_SLOTS);
    return count;
}

/* Scans every slot, so that making and freeing a cfunction need no shared counter. */
static int64_t count_live(void) {
    int64_t count = 0;
    for (const struct region *region = regions; region->used; region++) {
        for (size_t offset = 0; offset < region->used; offset += STRIDE) {
            weft__slot *slots = (weft__slot *)(region->begin + offset + WEFT__BLOCK_SIZE);
            for (size_t index = 0; index < BLOCK_SLOTS; index++)
                count += weft__relaxed_load(&slots[index].state) != 0;
        }
    }
    return count;
}

/* Maps a page of code as a trial, to report whether the system allows cfunctions. */
static void describe(weft__sysinfo *info) {
    weft__code trial = {"", 1, 1, weft__page_size()};
    void *page = weft__pages_reserve(trial.size);
    bool is_mapped = page && map_code(&trial, 0, page) == 0;
    /* A copy, because the host's visitor may make a call that replaces weft_last_error. */
    char why_not[128] = "no address space is left";
    if (page && !is_mapped) snprintf(why_not, sizeof why_not, "%s", weft_last_error());
    if (page) weft__pages_unreserve(page, trial.size);
    weft__owned_file_close(&trial.file);
    weft__sysinfo_text(info, "mapping", is_mapped ? weft__code_method : NULL, why_not);
    weft__sysinfo_bytes(info, "block_size", WEFT__BLOCK_SIZE, NULL);
}

WEFT__REGISTER static void register_subsystem(void) {
    static const weft__counter counters[] = {
        {"cfunction.slots", .read = count_slots}, {"cfunction.live", .read = count_live}, {0}};
    static weft__subsystem subsystem = {"trampoline allocator", .counters = counters,
                                        .topic = "cfunction", .describe = describe};
    weft__subsystem_register(&subsystem);
}

_Static_assert(sizeof(weft__slot) == WEFT__SLOT_SIZE &&
                   offsetof(weft__slot, entry) == WEFT__SLOT_ENTRY &&
                   offsetof(weft__slot, context) == WEFT__SLOT_CONTEXT,
               "offsets.h describes a slot");
_Static_assert(_Alignof(weft_signature) > WEFT__SLOT_FLAGS, "the flags fit below a signature");

/* ---- Thread caches. ----
 *
 * Nothing here suspends a task, and weft__slot_new and weft__slot_free are never inlined. So the
 * caller stays on one thread for as long as it uses the address of `cache`. */

static const weft__root_range no_range;

typedef struct thread_cache {
    weft__slot *first[WEFT__POOLS];
    unsigned count[WEFT__POOLS];
    const weft__root_range *last_changed; /* saves looking up the block for the write barrier */
    bool has_exit_hook;
} thread_cache;

WEFT__THREAD_LOCAL(thread_cache, cache, .last_changed = &no_range)

static void return_all_but(unsigned pool, unsigned keep) {
    weft__check(free_list_length(cache()->first[pool]) == cache()->count[pool]);
    weft__lock_acquire(&lock);
    return_to_blocks(&cache()->first[pool], cache()->count[pool] - keep, pool);
    weft__lock_release(&lock);
    cache()->count[pool] = keep;
    weft__check(free_list_length(cache()->first[pool]) == keep);
}

static void return_all(void *unused) {
    (void)unused;
    cache()->has_exit_hook = false; /* a later destructor of the host may refill the cache */
    for (unsigned pool = 0; pool < WEFT__POOLS; pool++)
        if (cache()->first[pool]) return_all_but(pool, 0);
}

/* Has the cache returned when the thread exits, or at once if there can be no hook for that. */
static void ensure_return(void) {
    static weft__exit_hook at_exit = {return_all};
    if (cache()->has_exit_hook) return;
    cache()->has_exit_hook = weft__exit_hook_arm(&at_exit, cache());
    if (!cache()->has_exit_hook) return_all(NULL);
}

static int take_batch(unsigned pool, weft_fn target) {
    weft__check(!cache()->first[pool] && cache()->count[pool] == 0);
    weft__lock_acquire(&lock);
    int error = take_from_blocks(&cache()->first[pool], &cache()->count[pool], pool, target);
    weft__lock_release(&lock);
    weft__check(free_list_length(cache()->first[pool]) == cache()->count[pool]);
    return error;
}

static weft_fn entry_for(const weft_signature *signature, weft_fn target, unsigned flags) {
    if (flags == WEFT__SLOT_RAW && signature->pool != WEFT__PLAIN_POOL) return target;
    return flags & (WEFT__SLOT_RAW | WEFT__SLOT_HANDLER) ? weft__abi_general
                                                         : signature->managed_entry;
}

/* Takes the first slot of the thread's cache, for which the write barrier has run. */
static inline int fill_slot(weft_fn *code, const weft_signature *signature, weft_fn target,
                            void *context, unsigned flags) {
    unsigned pool = signature->pool;
    weft__slot *slot = cache()->first[pool];
    atomic_signal_fence(memory_order_seq_cst); /* the barrier comes before the store */
    weft__check(slot->state == 0 && cache()->count[pool] > 0);
    cache()->first[pool] = slot->next;
    cache()->count[pool]--;
    slot->entry = entry_for(signature, target, flags);
    slot->context = context;
    slot->target = target;
    /* Release pairs with the compare-and-swap in weft__slot_free. A thread that calls the cfunction
     * is ordered by however the host passes it the pointer. */
    atomic_store_explicit(&slot->state, (uintptr_t)signature | flags, memory_order_release);
    *code = weft__slot_code(slot);
    return 0;
}

/* The slow paths are separate functions, so that the fast paths save no registers. */
__attribute__((noinline)) static int new_slowly(weft_fn *code, const weft_signature *signature,
                                                weft_fn target, void *context, unsigned flags) {
    int error = cache()->first[signature->pool] ? 0 : take_batch(signature->pool, target);
    if (error) return error;
    weft__slot *slot = cache()->first[signature->pool];
    weft__root_range *root = &block_of(slot)->root;
    weft__root_range_will_change(root, &slot->context);
    cache()->last_changed = root;
    fill_slot(code, signature, target, context, flags);
    ensure_return();
    return 0;
}

__attribute__((noinline)) int weft__slot_new(weft_fn *code, const weft_signature *signature,
                                             weft_fn target, void *context, unsigned flags) {
    const weft__slot *slot = cache()->first[signature->pool];
    if (weft__unlikely(!slot ||
                       !weft__root_range_has_changed(cache()->last_changed, &slot->context)))
        return new_slowly(code, signature, target, context, flags);
    return fill_slot(code, signature, target, context, flags);
}

__attribute__((noinline)) static void return_surplus(unsigned pool) {
    ensure_return();
    if (cache()->count[pool] == 2 * BATCH) return_all_but(pool, BATCH);
}

__attribute__((noinline)) bool weft__slot_free(weft__slot *slot, uintptr_t state) {
    unsigned pool = weft__slot_signature(state)->pool;
    if (!atomic_compare_exchange_strong(&slot->state, &state, 0)) return false;
    weft__check(cache()->count[pool] < 2 * BATCH);
    push_free(&cache()->first[pool], slot);
    if (weft__unlikely(++cache()->count[pool] == 2 * BATCH || !cache()->has_exit_hook))
        return_surplus(pool);
    return true;
}

/* In a child process, the slots in other threads' caches are leaked. */
WEFT__ATFORK(.lock = &lock)

/* ---- The public functions. ---- */

int weft__cfunction_refuse(unsigned flags) {
    if (flags & ~(unsigned)WEFT__CFUNCTION_FLAGS)
        return weft_fail(WEFT_EINVAL, "the flags %#x are not those of a cfunction", flags);
    return weft_fail(WEFT_EINVAL, "a cfunction needs a place, a signature and a target");
}

/* This need not enter the runtime: whenever a collection stops the thread, `context` is either in
 * the slot or still in the thread's registers or stack. */
int weft_cfunction_new(weft_fn *code, const weft_signature *signature, weft_fn target,
                       void *context, unsigned flags) {
    if (!weft__cfunction_is_valid(code, signature, target, flags))
        return weft__cfunction_refuse(flags);
    return weft__slot_new(code, signature, target, context, flags);
}

int weft_cfunction_free(weft_fn code) {
    weft__slot *slot = find_slot(code);
    if (!slot) return weft_fail(WEFT_EINVAL, "%p is not a cfunction", (void *)code);
    uintptr_t state = slot->state;
    if (state & WEFT__SLOT_TIED)
        return weft_fail(WEFT_EINVAL, "the cfunction %p is tied, and is freed when its object dies",
                         (void *)code);
    if (!state || !weft__slot_free(slot, state))
        return weft_fail(WEFT_EINVAL, "the cfunction %p has already been freed", (void *)code);
    return 0;
}
