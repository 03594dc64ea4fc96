/* The allocator of slots. One lock guards the blocks and their free slots. Each thread keeps lists
 * of its own, and comes to the lock only to take or return a batch.
 *
 * Nothing here suspends a task, and the two ways in are never inlined, so the thread's own lists
 * stay the caller's from start to end. */
#include "trampolines/slot.h"
#include "atomics/cpu.h"
#include "atomics/relaxed.h"
#include "base/os/code.h"
#include "base/os/pages.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "sched/roots.h"
#include <errno.h>
#include <string.h>
#include <weft/error.h>

enum { STRIDE = 2 * WEFT__BLOCK_SIZE, FIRST_REGION = 16 * STRIDE, ROOM_FOR_PROGRAM = 128 << 20 };
enum { REGIONS = 40 }; /* more than an address space can hold, so the last is always empty */
enum { BLOCK_SLOTS = WEFT__BLOCK_SIZE / WEFT__SLOT_SIZE, WEFT__SLOT_BATCH = 64 };

typedef struct block {
    weft__link link; /* in its pool's list, unless all of its slots are lent */
    weft__slot *slots, *free;
    unsigned lent; /* live, or on a thread's own list */
    weft__root_range held;
} block;

static weft__list partial_blocks[WEFT__POOLS], empty_blocks[WEFT__POOLS];

static struct region {
    char *begin;         /* set before used is */
    _Atomic size_t used; /* bytes; the first region with none ends the list */
    block *blocks;
} regions[REGIONS];

static weft__code stubs = {weft__abi_stubs, WEFT__POOLS, WEFT__SLOT_SIZE, WEFT__BLOCK_SIZE};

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

/* Processors predict a jump across the address space more slowly, and that would double the cost of
 * a raw call. So regions go downwards from below a target's program, if that space is free. */
static char *reserve_near(weft_fn target, size_t size) {
    uintptr_t wanted = ((uintptr_t)target & -(uintptr_t)STRIDE) - ROOM_FOR_PROGRAM - 2 * size;
    return weft__pages_reserve_at((void *)wanted, size);
}

static int add_block(unsigned pool, weft_fn target) {
    struct region *region = regions;
    size_t size = FIRST_REGION;
    for (; region->used == size; region++) size *= 2;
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
    for (size_t index = BLOCK_SLOTS; index-- > 0;) weft__slot_push(&added->free, &slots[index]);
    weft__list_append(&empty_blocks[pool], &added->link);
    region->used += STRIDE;
    return 0;
}

static block *block_of(const weft__slot *slot) {
    const struct region *region = regions;
    while ((uintptr_t)slot - (uintptr_t)region->begin >= region->used) region++;
    return &region->blocks[((uintptr_t)slot - (uintptr_t)region->begin) / STRIDE];
}

static bool is_in(const block *home, const weft__slot *slot) {
    return (uintptr_t)slot - (uintptr_t)home->slots < WEFT__BLOCK_SIZE;
}

/* Moves the block to the list for its new count, and makes it a root or ends that. */
static void set_lent(block *self, unsigned pool, unsigned lent) {
    weft__check(lent <= BLOCK_SLOTS && (lent == BLOCK_SLOTS) == !self->free);
    if (self->lent < BLOCK_SLOTS)
        weft__list_remove(self->lent ? &partial_blocks[pool] : &empty_blocks[pool], &self->link);
    if (lent < BLOCK_SLOTS)
        weft__list_append(lent ? &partial_blocks[pool] : &empty_blocks[pool], &self->link);
    if (self->lent == 0) weft__root_range_add(&self->held, self->slots, WEFT__BLOCK_SIZE);
    if (lent == 0) weft__root_range_remove(&self->held);
    self->lent = lent;
}

/* Moves slots from the front of one list to the front of another, for as long as they are that
 * block's, and up to `most`. Returns how many, which is at least one. */
static unsigned move_run(const block *home, weft__slot **from, weft__slot **to, unsigned most) {
    weft__slot *first = *from, *last = first;
    unsigned count = 1;
    for (; count < most && is_in(home, last->next); count++) last = last->next;
    *from = last->next;
    last->next = *to;
    *to = first;
    return count;
}

static int weft__blocks_lend(weft__slot **list, unsigned *count, unsigned pool, weft_fn target) {
    int error = partial_blocks[pool].last || empty_blocks[pool].last ? 0 : add_block(pool, target);
    if (error) return error;
    weft__link *link =
        partial_blocks[pool].last ? partial_blocks[pool].last : empty_blocks[pool].last;
    for (*count = 0; link && *count < WEFT__SLOT_BATCH; link = partial_blocks[pool].last) {
        block *home = weft__container(link, block, link);
        weft__chaos();
        unsigned moved = move_run(home, &home->free, list, WEFT__SLOT_BATCH - *count);
        *count += moved;
        set_lent(home, pool, home->lent + moved);
    }
    return 0;
}

static void weft__blocks_take_back(weft__slot **list, unsigned count, unsigned pool) {
    while (count > 0) {
        block *home = block_of(*list);
        weft__chaos();
        unsigned moved = move_run(home, list, &home->free, count);
        count -= moved;
        set_lent(home, pool, home->lent - moved);
    }
}

static weft__slot *weft__block_find(weft_fn code) {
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

/* Looking at every slot when asked spares each new and free a shared counter. */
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

static void describe(weft__sysinfo *facts) {
    weft__code trial = {"", 1, 1, weft__page_size()};
    void *page = weft__pages_reserve(trial.size);
    bool is_mapped = page && map_code(&trial, 0, page) == 0;
    /* A copy, because the host's visitor may make a call that replaces weft_last_error. */
    char why_not[128] = "no address space is left";
    if (page && !is_mapped) snprintf(why_not, sizeof why_not, "%s", weft_last_error());
    if (page) weft__pages_unreserve(page, trial.size);
    weft__owned_file_close(&trial.file);
    weft__sysinfo_text(facts, "mapping", is_mapped ? weft__code_method : NULL, why_not);
    weft__sysinfo_bytes(facts, "block_size", WEFT__BLOCK_SIZE, NULL);
}

WEFT__REGISTER static void register_subsystem(void) {
    static const weft__counter counters[] = {
        {"cfunction.slots", .read = count_slots}, {"cfunction.live", .read = count_live}, {0}};
    static weft__subsystem part = {"trampoline allocator", .counters = counters,
                                   .topic = "cfunction", .describe = describe};
    weft__subsystem_register(&part);
}

_Static_assert(sizeof(weft__slot) == WEFT__SLOT_SIZE &&
                   offsetof(weft__slot, entry) == WEFT__SLOT_ENTRY &&
                   offsetof(weft__slot, context) == WEFT__SLOT_CONTEXT,
               "offsets.h describes a slot");
_Static_assert(_Alignof(weft_signature) > WEFT__SLOT_FLAGS, "the flags fit below a signature");

static weft__lock lock;

static _Thread_local struct {
    weft__slot *first[WEFT__POOLS];
    unsigned count[WEFT__POOLS];
    bool exit_is_watched;
} own;

static void return_all_but(unsigned pool, unsigned keep) {
    weft__lock_acquire(&lock);
    weft__blocks_take_back(&own.first[pool], own.count[pool] - keep, pool);
    weft__lock_release(&lock);
    own.count[pool] = keep;
}

static void return_all(void *unused) {
    (void)unused;
    own.exit_is_watched = false; /* a later destructor of the host may come here again */
    for (unsigned pool = 0; pool < WEFT__POOLS; pool++)
        if (own.first[pool]) return_all_but(pool, 0);
}

static void watch_exit(void) {
    static weft__exit_hook at_exit = {return_all};
    weft__exit_hook_arm(&at_exit, &own);
    own.exit_is_watched = true;
}

static int take_batch(unsigned pool, weft_fn target) {
    if (!own.exit_is_watched) watch_exit();
    weft__lock_acquire(&lock);
    int error = weft__blocks_lend(&own.first[pool], &own.count[pool], pool, target);
    weft__lock_release(&lock);
    return error;
}

static weft_fn entry_for(const weft_signature *signature, weft_fn target, unsigned flags) {
    if (flags == WEFT__SLOT_RAW && signature->pool != WEFT__PLAIN_POOL) return target;
    return flags & (WEFT__SLOT_RAW | WEFT__SLOT_HANDLER) ? weft__abi_general
                                                         : signature->managed_entry;
}

/* The rare cases are functions of their own, so that the common ones save no registers. */
__attribute__((noinline)) static int new_from_batch(weft_fn *code, const weft_signature *signature,
                                                    weft_fn target, void *context, unsigned flags) {
    int error = take_batch(signature->pool, target);
    return error ? error : weft__slot_new(code, signature, target, context, flags);
}

__attribute__((noinline)) int weft__slot_new(weft_fn *code, const weft_signature *signature,
                                             weft_fn target, void *context, unsigned flags) {
    unsigned pool = signature->pool;
    weft__slot *slot = own.first[pool];
    if (weft__unlikely(!slot)) return new_from_batch(code, signature, target, context, flags);
    weft__check(slot->state == 0);
    own.first[pool] = slot->next;
    own.count[pool]--;
    slot->entry = entry_for(signature, target, flags);
    slot->context = context;
    slot->target = target;
    /* Release pairs with the exchange in weft__slot_free. Whoever calls the code is ordered by the
     * way in which the host handed it over. */
    atomic_store_explicit(&slot->state, (uintptr_t)signature | flags, memory_order_release);
    *code = weft__slot_code(slot);
    return 0;
}

__attribute__((noinline)) static void return_surplus(unsigned pool) {
    if (!own.exit_is_watched) watch_exit();
    if (own.count[pool] == 2 * WEFT__SLOT_BATCH) return_all_but(pool, WEFT__SLOT_BATCH);
}

__attribute__((noinline)) bool weft__slot_free(weft__slot *slot, uintptr_t state) {
    unsigned pool = weft__slot_signature(state)->pool;
    if (!atomic_compare_exchange_strong(&slot->state, &state, 0)) return false;
    weft__slot_push(&own.first[pool], slot);
    if (weft__unlikely(++own.count[pool] == 2 * WEFT__SLOT_BATCH || !own.exit_is_watched))
        return_surplus(pool);
    return true;
}

/* The slots that other threads kept are lost to the child. */
WEFT__ATFORK(.lock = &lock)

int weft__cfunction_refuse(unsigned flags) {
    if (flags & ~(unsigned)WEFT__CFUNCTION_FLAGS)
        return weft_fail(WEFT_EINVAL, "the flags %#x are not those of a cfunction", flags);
    return weft_fail(WEFT_EINVAL, "a cfunction needs a place, a signature and a target");
}

/* It need not enter the runtime: at any stop, context is in the slot or still with its caller. */
int weft_cfunction_new(weft_fn *code, const weft_signature *signature, weft_fn target,
                       void *context, unsigned flags) {
    if (!weft__cfunction_is_valid(code, signature, target, flags))
        return weft__cfunction_refuse(flags);
    return weft__slot_new(code, signature, target, context, flags);
}

int weft_cfunction_free(weft_fn code) {
    weft__slot *slot = weft__block_find(code);
    if (!slot) return weft_fail(WEFT_EINVAL, "%p is not a cfunction", (void *)code);
    uintptr_t state = slot->state;
    if (state & WEFT__SLOT_TIED)
        return weft_fail(WEFT_EINVAL, "the cfunction %p is tied, and is freed when its object dies",
                         (void *)code);
    if (!state || !weft__slot_free(slot, state))
        return weft_fail(WEFT_EINVAL, "the cfunction %p has already been freed", (void *)code);
    return 0;
}
