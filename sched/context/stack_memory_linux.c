/* stack_memory.h on Linux. A chunk's stacks and guards are adjacent, in one mapping. Before
 * Linux 6.13 each guard splits that mapping, and a process may have only so many. */
#include "base/os/pages_linux.h"
#include "base/runtime/subsystem.h"
#include "sched/context/stack_memory.h"

void *weft__switch_prepare(void *high, void (*entry)(void));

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
static size_t install_guards(const weft__page_range *guards, size_t count, bool *are_mappings) {
    if (weft__pages_guard_in_place(guards, count)) return count;
    *are_mappings = true;
    size_t done = 0;
    for (; done < count && take_mappings(); done++) {
        if (weft__pages_guard(guards[done].begin, guards[done].size)) continue;
        mappings_taken -= 2;
        break;
    }
    return done;
}

static weft__spin spare_lock;
static weft__page_range spare; /* mapped for later chunks */

/* Replaces the spare address space, and unmaps what was left of the old. */
static void replace_spare(weft__page_range range) {
    weft__spin_lock(&spare_lock);
    weft__page_range old = spare;
    spare = range;
    weft__spin_unlock(&spare_lock);
    if (old.size > 0) weft__pages_unmap(old.begin, old.size);
}

/* Address space for a chunk, or NULL. A new mapping has to wait for every thread that is having
 * pages supplied, and holds up the next ones. So while many stacks are in use, this maps the space
 * for many chunks at once. It hands that out from the top, the order in which Linux maps. */
static char *map_space(size_t size) {
    enum { SPARE_BYTES = 512 << 20 };
    if (weft__stacks_are_few() || size > SPARE_BYTES / 16) return weft__pages_map_sparse(size);
    weft__spin_lock(&spare_lock);
    char *begin = spare.size < size ? NULL : (char *)spare.begin + (spare.size -= size);
    weft__spin_unlock(&spare_lock);
    if (begin) return begin;
    replace_spare((weft__page_range){0});
    begin = weft__pages_map_sparse(SPARE_BYTES);
    if (!begin) return weft__pages_map_sparse(size);
    replace_spare((weft__page_range){begin, SPARE_BYTES - size});
    return begin + SPARE_BYTES - size;
}

/* Guards that are mappings split the range already. Unmapping a part of it then costs no further
 * mapping, and gives back two for each stack. */
size_t weft__stacks_map(weft__stack *stacks, size_t count, bool *gaps_are_free) {
    size_t guard = weft__stack_guard_size(stacks->size_class);
    size_t stride = guard + weft__stack_class_size(stacks->size_class);
    char *begin = map_space(count * stride);
    if (!begin) return 0;
    weft__page_range guards[WEFT__CHUNK_STACKS];
    for (size_t index = 0; index < count; index++)
        guards[index] = (weft__page_range){begin + index * stride, guard};
    size_t guarded = install_guards(guards, count, gaps_are_free);
    if (guarded < count) weft__pages_unmap(begin + guarded * stride, (count - guarded) * stride);
    for (size_t index = 0; index < guarded; index++) {
        stacks[index].low = begin + index * stride + guard;
        stacks[index].high = begin + (index + 1) * stride;
    }
    return guarded;
}

bool weft__stacks_release(const weft__stack *stacks, size_t count, bool gaps_are_free) {
    char *low = stacks->low - weft__stack_guard_size(stacks->size_class);
    if (!weft__pages_unmap(low, (size_t)(stacks[count - 1].high - low))) return false;
    if (gaps_are_free) mappings_taken -= 2 * count;
    return true;
}

void weft__stacks_drop_spare(void) { replace_spare((weft__page_range){0}); }

void weft__stacks_discard(const weft__stack *const *stacks, size_t count) {
    weft__page_range ranges[WEFT__CHUNK_STACKS];
    for (size_t index = 0; index < count; index++) {
        const weft__stack *stack = stacks[index];
        uintptr_t end = (uintptr_t)(stack->pointer ? stack->pointer : stack->high);
        ranges[index] =
            (weft__page_range){stack->low, (end & -weft__page_size()) - (uintptr_t)stack->low};
    }
    weft__pages_discard_each(ranges, count);
}

void *weft__stack_prepare(const weft__stack *stack, void (*entry)(void)) {
    return weft__switch_prepare(stack->high, entry);
}

/* In a child of fork(), spare space that another thread was changing is abandoned. */
static void recover_spare(void) {
    if (!weft__spin_is_held(&spare_lock)) return;
    spare = (weft__page_range){0};
    weft__spin_unlock(&spare_lock);
}

WEFT__ATFORK(.child = recover_spare)

const char weft__stack_shortage[] =
    "the process is out of address space (ulimit -v or -d), or of mappings (vm.max_map_count)";
