/* Where blocks are mapped. They fill regions of address space, each twice as large as the last, so
 * that a few comparisons tell a stub from any other address. Only the holder of the allocator's
 * lock adds to them; any thread may read. */
#include "trampolines/block.h"
#include "atomics/relaxed.h"
#include "base/code.h"
#include "base/memory.h"
#include "base/pages.h"
#include "base/part.h"
#include "sched/held.h"
#include <weft/error.h>

enum { STRIDE = 2 * WEFT__BLOCK_SIZE, FIRST_REGION = 16 * STRIDE, ROOM_FOR_PROGRAM = 128 << 20 };
enum { REGIONS = 40 }; /* more than an address space can hold, so the last is always empty */

static struct region {
    char *begin;         /* set before used is */
    _Atomic size_t used; /* bytes; the first region with none ends the list */
} regions[REGIONS];

static weft__code stubs = {weft__abi_stubs, WEFT__POOLS, WEFT__SLOT_SIZE, WEFT__BLOCK_SIZE};

static int out_of_space(void) {
    return weft_fail(WEFT_ENOMEM, "out of address space or mappings for more cfunctions");
}

/* Processors predict a jump across the address space more slowly, and that would double the cost of
 * a raw call. So regions go downwards from below a target's program, if that space is free. */
static char *reserve_near(weft_fn target, size_t size) {
    uintptr_t wanted = ((uintptr_t)target & -(uintptr_t)STRIDE) - ROOM_FOR_PROGRAM - 2 * size;
    return weft__pages_reserve_at((void *)wanted, size);
}

int weft__block_new(unsigned pool, weft_fn target, weft__slot **slots) {
    struct region *region = regions;
    size_t size = FIRST_REGION;
    for (; region->used == size; region++) size *= 2;
    if (!region->begin) region->begin = reserve_near(target, size);
    if (!region->begin) return out_of_space();

    char *code = region->begin + region->used, *data = code + WEFT__BLOCK_SIZE;
    if (!weft__pages_commit(data, WEFT__BLOCK_SIZE)) return out_of_space();
    int error = weft__code_map(&stubs, pool, code);
    if (error) return error;
    weft__held *held = weft__alloc(sizeof *held);
    if (!held) return WEFT_ENOMEM;
    weft__held_add(held, data, WEFT__BLOCK_SIZE);
    region->used += STRIDE;
    *slots = (weft__slot *)data;
    return 0;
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
        count += (int64_t)(region->used / STRIDE * WEFT__BLOCK_SLOTS);
    return count;
}

/* Looking at every slot when asked spares each new and free a shared counter. */
static int64_t count_live(void) {
    int64_t count = 0;
    for (const struct region *region = regions; region->used; region++) {
        for (size_t offset = 0; offset < region->used; offset += STRIDE) {
            weft__slot *slots = (weft__slot *)(region->begin + offset + WEFT__BLOCK_SIZE);
            for (size_t i = 0; i < WEFT__BLOCK_SLOTS; i++)
                count += weft__peek(&slots[i].state) != 0;
        }
    }
    return count;
}

WEFT__REGISTER static void register_part(void) {
    static const weft__counter counters[] = {
        {"cfunction.slots", .read = count_slots}, {"cfunction.live", .read = count_live}, {0}};
    static weft__part part = {"trampoline allocator", .counters = counters};
    weft__part_register(&part);
}
