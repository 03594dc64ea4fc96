/* The pools of stacks. Each size class has a pool of warm stacks for each NUMA node, and one pool
 * of cold stacks, in chunk.c. Each thread has a cache in front of them. A trim makes the pooled
 * warm stacks cold, and then chunk.c unmaps them. */
#include "sched/context/stack.h"
#include "atomics/relaxed.h"
#include "base/os/pages.h"
#include "base/os/race.h"
#include "base/runtime/check.h"
#include "base/runtime/list.h"
#include "base/runtime/subsystem.h"
#include "sched/context/stack_memory.h"
#include <stdalign.h>
#include <weft/error.h>

enum { RELEASES_PER_CLOCK_READ = 64, COOL_AT_ONCE = 256 };

/* A cold stack's pages come from the NUMA node that first touches them. Machines with more nodes
 * than this share pools between nodes. */
enum { NODES = 8 };
static weft__pool warm[NODES][WEFT__STACK_CLASSES];

/* When a stack of that class was last refused, in ticks, or 0 once one has been had a while after
 * that. While it is set, released stacks bypass the threads' caches, or a spawn would fail while
 * free stacks lay in the cache of a thread that is awake. It is a hint, and orders nothing. */
static _Atomic uint64_t refused_at[WEFT__STACK_CLASSES];

static const uint64_t ABOUT_A_SECOND = 2000000000; /* ticks */

/* ---- Counting the stacks in use. Each thread counts up to 63 by itself, and moves 32 at a time to
 * or from the shared count. So the shared count seldom changes, and is never too high. ---- */

enum { COUNT_STEP = 32 };

static alignas(WEFT__CACHE_LINE) _Atomic int64_t in_use;
static alignas(WEFT__CACHE_LINE) atomic_bool are_many; /* on its own line: spawns read it */

bool weft__stacks_are_few(void) { return !weft__relaxed_load(&are_many); }

/* The loop reads the count again after each store to `are_many`, because that store may have
 * overwritten the result of a later change by another thread. */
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

void (*weft__ask_for_trim)(void);
void (*weft__empty_lent_caches)(void);

/* Held while stacks are between a warm pool and the cold one, so that make_room misses none. It
 * comes before the pools' locks. */
static weft__spin cooling_lock;

static int class_for(size_t size) {
    int size_class =
        size <= WEFT__STACK_SMALLEST ? 0 : 64 - __builtin_clzll((size - 1) / WEFT__STACK_SMALLEST);
    return weft__stacks_are_few() ? size_class : size_class + WEFT__STACK_SIZES;
}

static weft__stack *take_warm(weft__stack_cache *cache, int size_class) {
    return weft__stack_of(weft__pool_take(&warm[cache->node % NODES][size_class],
                                          &cache->warm[size_class], weft__stack_batch(size_class)));
}

/* Makes some of the pool's stacks cold. True if it may have more. */
static bool cool(weft__pool *pool) {
    weft__free_list taken = {0};
    weft__pool_move(pool, &pool->list, &taken, COOL_AT_ONCE);
    bool more = taken.count == COOL_AT_ONCE;
    for (weft__free_node *node = taken.first; node; node = node->next) {
        weft__fiber_end(weft__stack_of(node));
        weft__stack_of(node)->pointer = NULL;
    }
    if (taken.first) weft__chunks_give(&taken, SIZE_MAX);
    return more;
}

bool weft__stacks_cool(void) {
    bool more = false;
    weft__spin_lock(&cooling_lock);
    for (int node = 0; node < NODES && !more; node++)
        for (int size_class = 0; size_class < WEFT__STACK_CLASSES && !more; size_class++)
            more = cool(&warm[node][size_class]);
    weft__spin_unlock(&cooling_lock);
    if (!more) weft__chunks_trim_begin();
    return more;
}

bool weft__stacks_unmap(void) { return weft__chunks_trim(in_use); }

static void give_back(weft__stack_cache *cache, weft__stack *stack);

/* The system has no room for a stack of this class. This unmaps free stacks until it has, instead
 * of failing while a trim is yet to come. */
__attribute__((noinline)) static bool make_room(weft__stack_cache *cache, int size_class) {
    for (weft__stack *stack; (stack = weft__fiber_take_quarantined());) give_back(cache, stack);
    weft__stack_cache_flush(cache);
    weft__empty_lent_caches();
    for (bool more = true; more;) {
        more = weft__stacks_cool();
        weft__chunks_trim_begin();
        for (bool is_trimmed = true; is_trimmed;) {
            is_trimmed = weft__stacks_unmap();
            if (weft__chunks_take(&cache->cold[size_class], size_class)) return true;
        }
    }
    return false;
}

static weft__stack *take_cold(weft__stack_cache *cache, int size_class) {
    weft__free_list *own = &cache->cold[size_class];
    if (weft__unlikely(!own->first)) {
        uint64_t refused = weft__relaxed_load(&refused_at[size_class]);
        if (!weft__chunks_take(own, size_class) && !make_room(cache, size_class))
            weft__relaxed_store(&refused_at[size_class], weft__cpu_ticks());
        else if (refused && weft__cpu_ticks() - refused > ABOUT_A_SECOND)
            weft__relaxed_store(&refused_at[size_class], 0);
    }
    return weft__stack_of(weft__free_list_pop(own));
}

weft__stack *weft__stack_reserve(weft__stack_cache *cache, size_t size) {
    int size_class = class_for(size);
    /* A cached cold stack is preferred: this task may not run for a long time, and the warm stacks
     * should go to the tasks that run next. */
    weft__stack *stack = cache->cold[size_class].first ? NULL : take_warm(cache, size_class);
    if (!stack) stack = take_cold(cache, size_class);
    if (stack) count_reserved(cache);
    return stack;
}

int weft__stack_fail(size_t size, const char *user) {
    return weft_fail(WEFT_ENOMEM, "no stack of %zu KiB for another %s: %s", size >> 10, user,
                     weft__stack_shortage);
}

void weft__stack_restart(weft__stack *stack, void (*entry)(void)) {
    weft__fiber_restart(stack);
    stack->has_pages = true;
    stack->pointer = weft__stack_prepare(stack, entry);
}

/* Exchanges a stack with a narrow guard for one with a wide guard, if one can be had. */
__attribute__((noinline)) static weft__stack *widen(weft__stack_cache *cache, weft__stack *stack) {
    weft__stack *wide = weft__stack_reserve(cache, weft__stack_class_size(stack->size_class));
    if (wide) weft__stack_release(cache, stack);
    return wide ? wide : stack;
}

/* While many stacks are in use, a thread that needs one more warm stack will probably need more. So
 * this warms a batch, whose first pages the system can supply in one call. */
__attribute__((noinline)) static void warm_batch(weft__stack_cache *cache, int size_class,
                                                 void (*entry)(void)) {
    weft__free_list *cold = &cache->cold[size_class];
    if (cold->count < weft__stack_batch(size_class)) weft__chunks_take(cold, size_class);
    weft__page_range tops[WEFT__CHUNK_STACKS];
    size_t count = 0, page = weft__page_size();
    for (weft__free_node *node = cold->first; node && count < weft__stack_batch(size_class);
         node = node->next)
        tops[count++] = (weft__page_range){weft__stack_of(node)->high - page, page};
    weft__pages_prefault_each(tops, count);
    while (count-- > 0) {
        weft__stack *stack = weft__stack_of(weft__free_list_pop(cold));
        weft__stack_restart(stack, entry);
        stack->node = cache->node;
        weft__free_list_push(&cache->warm[size_class], &stack->free_node);
    }
}

weft__stack *weft__stack_warm(weft__stack_cache *cache, weft__stack *stack, void (*entry)(void)) {
    if (weft__stack_is_too_narrow(stack)) stack = widen(cache, stack);
    if (stack->pointer && stack->node == cache->node) return stack;
    int size_class = stack->size_class;
    weft__stack *better = weft__stack_of(weft__free_list_pop(&cache->warm[size_class]));
    if (!better && (stack->pointer || size_class >= WEFT__STACK_SIZES))
        better = take_warm(cache, size_class);
    if (!better && size_class >= WEFT__STACK_SIZES &&
        !weft__relaxed_load(&refused_at[size_class])) {
        warm_batch(cache, size_class, entry);
        better = weft__stack_of(weft__free_list_pop(&cache->warm[size_class]));
    }
    if (!better && stack->pointer) better = take_cold(cache, size_class);
    if (better) {
        give_back(cache, stack);
        stack = better;
    }
    if (stack->pointer) return stack;
    weft__stack_restart(stack, entry);
    stack->node = cache->node;
    return stack;
}

static void flush_warm(weft__stack_cache *cache) {
    for (int size_class = 0; size_class < WEFT__STACK_CLASSES; size_class++) {
        weft__pool *pool = &warm[cache->node % NODES][size_class];
        if (cache->warm[size_class].first)
            weft__pool_move(pool, &cache->warm[size_class], &pool->list, SIZE_MAX);
    }
}

/* A warm stack keeps the pages of the deepest task that it ever ran. So about once a second, a busy
 * thread moves all of its cached warm stacks to the pools. Those that it does not take back soon
 * are trimmed. */
__attribute__((noinline)) static void flush_cache_if_due(weft__stack_cache *cache) {
    uint64_t now = weft__cpu_ticks();
    if (now - cache->flushed_at < ABOUT_A_SECOND) return;
    cache->flushed_at = now;
    flush_warm(cache);
    weft__ask_for_trim();
}

static inline void give_back(weft__stack_cache *cache, weft__stack *stack) {
    if (weft__unlikely(++cache->releases % RELEASES_PER_CLOCK_READ == 0)) flush_cache_if_due(cache);
    int size_class = stack->size_class;
    weft__pool *home = &warm[stack->node % NODES][size_class];
    bool is_scarce = weft__relaxed_load(&refused_at[size_class]);
    if (!stack->pointer) {
        weft__free_list *own = &cache->cold[size_class];
        weft__free_list_push(own, &stack->free_node);
        if (weft__likely(!is_scarce && own->count <= 4 * weft__stack_batch(size_class))) return;
        weft__chunks_give(own, weft__stack_batch(size_class));
        weft__ask_for_trim();
    } else if (is_scarce || stack->node != cache->node) {
        weft__pool_give_one(home, &stack->free_node);
        weft__ask_for_trim();
    } else if (weft__pool_give(home, &cache->warm[size_class], &stack->free_node,
                               weft__stack_batch(size_class))) {
        weft__ask_for_trim();
    }
}

void weft__stack_release(weft__stack_cache *cache, weft__stack *stack) {
    weft__check(stack->high - stack->low == (ptrdiff_t)weft__stack_class_size(stack->size_class));
    count_released(cache);
    if (weft__finds_races() && !(stack = weft__fiber_quarantine(stack))) return;
    give_back(cache, stack);
}

void weft__stack_cache_flush(weft__stack_cache *cache) {
    flush_warm(cache);
    for (int size_class = 0; size_class < WEFT__STACK_CLASSES; size_class++)
        if (cache->cold[size_class].first) weft__chunks_give(&cache->cold[size_class], SIZE_MAX);
    if (cache->uncounted > 0) change_count((int)cache->uncounted);
    cache->releases = cache->uncounted = 0;
}

static void recover_pools(void) {
    if (weft__spin_is_held(&cooling_lock)) weft__spin_unlock(&cooling_lock);
    for (int node = 0; node < NODES; node++)
        for (int size_class = 0; size_class < WEFT__STACK_CLASSES; size_class++)
            weft__pool_recover(&warm[node][size_class]);
}

WEFT__ATFORK(.child = recover_pools)
