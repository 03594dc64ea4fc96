/* Blocks fill regions of address space, each twice as large as the last, so that a few comparisons
 * tell a stub from any other address. Any thread may read a region's bounds. The rest belongs to
 * the holder of the allocator's lock.
 *
 * A block is a root only while some of its slots are lent. Partly used blocks are lent from first,
 * so that after a peak the others fall out of use, and collections stop paying for them. */
#include "trampolines/block.h"
#include "atomics/relaxed.h"
#include "base/os/code.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "sched/roots.h"
#include <errno.h>
#include <string.h>
#include <weft/error.h>

enum { STRIDE = 2 * WEFT__BLOCK_SIZE, FIRST_REGION = 16 * STRIDE, ROOM_FOR_PROGRAM = 128 << 20 };
enum { REGIONS = 40 }; /* more than an address space can hold, so the last is always empty */
enum { BLOCK_SLOTS = WEFT__BLOCK_SIZE / WEFT__SLOT_SIZE };

typedef struct block {
    weft__link link; /* in its pool's list, unless all of its slots are lent */
    weft__slot *slots, *free;
    unsigned lent; /* live, or on a thread's own list */
    weft__root_range held;
} block;

static weft__list partly_used[WEFT__POOLS], unused[WEFT__POOLS];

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
    weft__list_append(&unused[pool], &added->link);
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
        weft__list_remove(self->lent ? &partly_used[pool] : &unused[pool], &self->link);
    if (lent < BLOCK_SLOTS)
        weft__list_append(lent ? &partly_used[pool] : &unused[pool], &self->link);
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

int weft__blocks_lend(weft__slot **list, unsigned *count, unsigned pool, weft_fn target) {
    int error = partly_used[pool].last || unused[pool].last ? 0 : add_block(pool, target);
    if (error) return error;
    weft__link *link = partly_used[pool].last ? partly_used[pool].last : unused[pool].last;
    for (*count = 0; link && *count < WEFT__SLOT_BATCH; link = partly_used[pool].last) {
        block *home = weft__container(link, block, link);
        weft__chaos();
        unsigned moved = move_run(home, &home->free, list, WEFT__SLOT_BATCH - *count);
        *count += moved;
        set_lent(home, pool, home->lent + moved);
    }
    return 0;
}

void weft__blocks_take_back(weft__slot **list, unsigned count, unsigned pool) {
    while (count > 0) {
        block *home = block_of(*list);
        weft__chaos();
        unsigned moved = move_run(home, list, &home->free, count);
        count -= moved;
        set_lent(home, pool, home->lent - moved);
    }
}

weft__slot *weft__block_find(weft_fn code) {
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
