/* The pools of stacks, which any thread may use in a critical section. Address space is kept for
 * good; memory goes back when the pools are trimmed. */
#include "sched/context/stack.h"
#include "atomics/relaxed.h"
#include "base/os/pages.h"
#include "base/runtime/list.h"
#include "base/runtime/subsystem.h"
#include "base/util/sanitizer.h"
#include <stdalign.h>
#include <weft/error.h>

void *weft__switch_prepare(void *high, void (*entry)(void));

enum { RELEASES_PER_LOOK = 64 }; /* at the clock */
enum { BATCH_BYTES = 8 << 20, LARGEST_BATCH = 32, TRIM_AT_ONCE = 256, RECORD_BLOCK = 64 << 10 };

/* A cold stack's pages come from the node that first touches them. Further nodes share pools. */
enum { NODES = 8 };
static weft__pool warm[NODES][WEFT__STACK_RANKS], cold[WEFT__STACK_RANKS];

/* The system's latest answer was that it has no more. Stacks then go back where every thread finds
 * them, or a spawn would fail while they lay in other threads' caches. It pairs with nothing. */
static _Atomic bool scarce[WEFT__STACK_RANKS];

/* ---- Counting the stacks in use. Each thread counts up to 63 by itself, and moves 32 at a time to
 * or from the shared count. So the shared count seldom changes, and is never too high. ---- */

enum { COUNT_STEP = 32 };

static alignas(WEFT__CACHE_LINE) _Atomic int64_t in_use;
static alignas(WEFT__CACHE_LINE) atomic_bool are_many; /* apart, since every spawn reads it */

bool weft__stacks_are_few(void) { return !weft__relaxed_load(&are_many); }

/* It looks again after a store, which may have undone that of a later change. */
static void change_count(int change) {
    in_use += change;
    for (bool many; are_many != (many = in_use > WEFT__MANY_STACKS);) are_many = many;
}

static void count_reserved(weft__stack_cache *cache) {
    if (weft__likely(++cache->uncounted < 2 * COUNT_STEP)) return;
    cache->uncounted -= COUNT_STEP;
    change_count(COUNT_STEP);
}

static void count_released(weft__stack_cache *cache) {
    if (weft__unlikely(cache->uncounted == 0)) {
        cache->uncounted = COUNT_STEP;
        change_count(-COUNT_STEP);
    }
    cache->uncounted--;
}

/* ---- The pools. ---- */

static void (*ask_for_trim)(void);

void weft__stacks_trim_with(void (*ask)(void)) { ask_for_trim = ask; }

static int rank_for(size_t size) {
    int rank =
        size <= WEFT__STACK_SMALLEST ? 0 : 64 - __builtin_clzl((size - 1) / WEFT__STACK_SMALLEST);
    return weft__stacks_are_few() ? rank : rank + WEFT__STACK_SIZES;
}

static int doublings_of(int rank) {
    return rank < WEFT__STACK_SIZES ? rank : rank - WEFT__STACK_SIZES;
}

static size_t size_of(int rank) { return (size_t)WEFT__STACK_SMALLEST << doublings_of(rank); }

static size_t batch_of(int rank) {
    size_t batch = (BATCH_BYTES / WEFT__STACK_SMALLEST) >> doublings_of(rank);
    return batch < 1 ? 1 : batch > LARGEST_BATCH ? LARGEST_BATCH : batch;
}

static weft__stack *stack_of(weft__free_node *spare) {
    return spare ? weft__container(spare, weft__stack, spare) : NULL;
}

/* Records lie apart from their stacks, so that a reserved stack costs no page. */
static struct {
    weft__spin lock;
    weft__stack *block;
    size_t left;
} records;

static weft__stack *new_record(void) {
    weft__spin_lock(&records.lock);
    if (records.left == 0 && (records.block = weft__pages_map(RECORD_BLOCK)))
        records.left = RECORD_BLOCK / sizeof *records.block;
    weft__stack *record = records.left > 0 ? &records.block[--records.left] : NULL;
    weft__spin_unlock(&records.lock);
    return record;
}

static void map_stacks(weft__free_list *pile, int rank, size_t count) {
    size_t guard = weft__stack_guard_size(rank), stride = guard + size_of(rank);
    char *next = weft__pages_map_sparse(count * stride);
    if (!next) return;
    for (; count > 0; count--, next += stride) {
        weft__stack *stack = weft__pages_guard(next, guard) ? new_record() : NULL;
        if (!stack) break;
        stack->low = next + guard;
        stack->high = next + stride;
        stack->rank = rank;
        weft__free_list_push(pile, &stack->spare);
    }
    if (count > 0) weft__pages_unmap(next, count * stride);
}

static weft__stack *take_warm(weft__stack_cache *cache, int rank) {
    return stack_of(
        weft__pool_take(&warm[cache->node % NODES][rank], &cache->warm[rank], batch_of(rank)));
}

static weft__stack *take_cold(weft__stack_cache *cache, int rank) {
    weft__free_list *own = &cache->cold[rank];
    weft__free_node *spare = weft__pool_take(&cold[rank], own, batch_of(rank));
    if (spare) return stack_of(spare);
    map_stacks(own, rank, batch_of(rank));
    if (!own->first) map_stacks(own, rank, 1);
    if (weft__relaxed_load(&scarce[rank]) != !own->first)
        weft__relaxed_store(&scarce[rank], !own->first);
    return stack_of(weft__free_list_pop(own));
}

weft__stack *weft__stack_reserve(weft__stack_cache *cache, size_t size) {
    int rank = rank_for(size);
    /* Cold ones at hand first, so that the warm ones are there for whichever tasks run next. */
    weft__stack *stack = cache->cold[rank].first ? NULL : take_warm(cache, rank);
    if (!stack) stack = take_cold(cache, rank);
    if (stack) count_reserved(cache);
    return stack;
}

int weft__stack_fail(size_t size, const char *user) {
    return weft_fail(WEFT_ENOMEM,
                     "no stack of %zu KiB for another %s: the process is out of address space, or "
                     "of mappings (vm.max_map_count)",
                     size >> 10, user);
}

void weft__stack_restart(weft__stack *stack, void (*entry)(void)) {
    if (WEFT__ASAN && stack->pointer)
        __asan_unpoison_memory_region(stack->pointer, stack->high - (char *)stack->pointer);
    if (WEFT__TSAN && stack->fiber) __tsan_destroy_fiber(stack->fiber);
    if (WEFT__TSAN) stack->fiber = __tsan_create_fiber(0);
    stack->pointer = weft__switch_prepare(stack->high, entry);
}

static void give_back(weft__stack_cache *cache, weft__stack *stack);

/* Trades a narrow stack for a wide one, unless the system has no more. */
__attribute__((noinline)) static weft__stack *widen(weft__stack_cache *cache, weft__stack *stack) {
    weft__stack *wide = weft__stack_reserve(cache, size_of(stack->rank));
    if (wide) weft__stack_release(cache, stack);
    return wide ? wide : stack;
}

weft__stack *weft__stack_warm(weft__stack_cache *cache, weft__stack *stack, void (*entry)(void)) {
    if (weft__stack_is_too_narrow(stack)) stack = widen(cache, stack);
    if (stack->pointer && stack->node == cache->node) return stack;
    int rank = stack->rank;
    weft__stack *better = stack_of(weft__free_list_pop(&cache->warm[rank]));
    if (!better && stack->pointer) better = take_warm(cache, rank);
    if (!better && stack->pointer) better = take_cold(cache, rank);
    if (better) {
        give_back(cache, stack);
        stack = better;
    }
    if (stack->pointer) return stack;
    weft__stack_restart(stack, entry);
    stack->node = cache->node;
    return stack;
}

/* A warm stack keeps the pages of the deepest task that it ever ran. So now and then a busy thread
 * hands all of its own to the pools, where those that it does not take back are trimmed. */
__attribute__((noinline)) static void shed_if_due(weft__stack_cache *cache) {
    static const uint64_t SHED_EVERY = 2000000000; /* ticks */
    uint64_t now = weft__cpu_ticks();
    if (now - cache->shed_at < SHED_EVERY) return;
    cache->shed_at = now;
    for (int rank = 0; rank < WEFT__STACK_RANKS; rank++) {
        weft__pool *pool = &warm[cache->node % NODES][rank];
        if (cache->warm[rank].first)
            weft__pool_move(pool, &cache->warm[rank], &pool->pile, SIZE_MAX);
    }
    ask_for_trim();
}

static inline void give_back(weft__stack_cache *cache, weft__stack *stack) {
    if (weft__unlikely(++cache->releases % RELEASES_PER_LOOK == 0)) shed_if_due(cache);
    int rank = stack->rank;
    weft__pool *home = &warm[stack->node % NODES][rank];
    bool shares = weft__relaxed_load(&scarce[rank]);
    if (!stack->pointer && shares) {
        weft__pool_give_one(&cold[rank], &stack->spare);
    } else if (!stack->pointer) {
        weft__pool_give(&cold[rank], &cache->cold[rank], &stack->spare, batch_of(rank));
    } else if (shares || stack->node != cache->node) {
        weft__pool_give_one(home, &stack->spare);
        ask_for_trim();
    } else if (weft__pool_give(home, &cache->warm[rank], &stack->spare, batch_of(rank))) {
        ask_for_trim();
    }
}

void weft__stack_release(weft__stack_cache *cache, weft__stack *stack) {
    count_released(cache);
    give_back(cache, stack);
}

static bool trim(weft__pool *pool, int rank) {
    weft__free_list taken = {0};
    weft__pool_move(pool, &pool->pile, &taken, TRIM_AT_ONCE);
    bool more = taken.count == TRIM_AT_ONCE;
    for (weft__stack *stack = stack_of(taken.first); stack; stack = stack_of(stack->spare.next)) {
        weft__pages_discard(stack->low, size_of(rank));
        stack->pointer = NULL;
    }
    weft__pool_move(&cold[rank], &taken, &cold[rank].pile, TRIM_AT_ONCE);
    return more;
}

bool weft__stacks_trim(void) {
    bool more = false;
    /* A sanitizer's record of a stack can only be ended from that stack. */
    for (int node = 0; !WEFT__SANITIZED && node < NODES; node++)
        for (int rank = 0; rank < WEFT__STACK_RANKS; rank++) more |= trim(&warm[node][rank], rank);
    return more;
}

/* A restarted stack keeps its fake one, whose frames are dropped as after a longjmp. */
void weft__stack_entered(const weft__stack *stack) {
    if (WEFT__ASAN) __sanitizer_finish_switch_fiber(stack->fiber, NULL, NULL);
    if (WEFT__ASAN) __asan_handle_no_return();
}

static void recover_pools(void) {
    if (weft__spin_is_held(&records.lock)) {
        records.left = 0;
        weft__spin_unlock(&records.lock);
    }
    for (int rank = 0; rank < WEFT__STACK_RANKS; rank++) {
        weft__pool_recover(&cold[rank]);
        for (int node = 0; node < NODES; node++) weft__pool_recover(&warm[node][rank]);
    }
}

WEFT__ATFORK(.child = recover_pools)
