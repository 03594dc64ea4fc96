/* The pools of stacks. Each size class has one pool of cold stacks, and a pool of warm stacks for
 * each NUMA node. Each thread has a cache in front of them. Address space is never unmapped. Memory
 * goes back to the system when the warm pools are trimmed. */
#include "sched/context/stack.h"
#include "atomics/relaxed.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "base/runtime/list.h"
#include "base/runtime/subsystem.h"
#include "base/util/sanitizer.h"
#include <stdalign.h>
#include <weft/error.h>

void *weft__switch_prepare(void *high, void (*entry)(void));

enum { RELEASES_PER_CLOCK_READ = 64 };
enum { BATCH_BYTES = 8 << 20, LARGEST_BATCH = 32, TRIM_AT_ONCE = 256, RECORD_BLOCK = 64 << 10 };

/* A cold stack's pages come from the NUMA node that first touches them. Machines with more nodes
 * than this share pools between nodes. */
enum { NODES = 8 };
static weft__pool warm[NODES][WEFT__STACK_CLASSES], cold[WEFT__STACK_CLASSES];

/* Set while the latest attempt to map a stack of that class has failed. Released stacks then bypass
 * the threads' caches, or a spawn would fail while free stacks lay in another thread's cache. It is
 * a hint, and orders nothing. */
static _Atomic bool scarce[WEFT__STACK_CLASSES];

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

static void (*ask_for_trim)(void);

void weft__stacks_trim_with(void (*ask)(void)) { ask_for_trim = ask; }

static int class_for(size_t size) {
    int size_class =
        size <= WEFT__STACK_SMALLEST ? 0 : 64 - __builtin_clzl((size - 1) / WEFT__STACK_SMALLEST);
    return weft__stacks_are_few() ? size_class : size_class + WEFT__STACK_SIZES;
}

static int doublings_of(int size_class) {
    return size_class < WEFT__STACK_SIZES ? size_class : size_class - WEFT__STACK_SIZES;
}

static size_t size_of(int size_class) {
    return (size_t)WEFT__STACK_SMALLEST << doublings_of(size_class);
}

static size_t batch_of(int size_class) {
    size_t batch = (BATCH_BYTES / WEFT__STACK_SMALLEST) >> doublings_of(size_class);
    return batch < 1 ? 1 : batch > LARGEST_BATCH ? LARGEST_BATCH : batch;
}

static weft__stack *stack_of(weft__free_node *node) {
    return node ? weft__container(node, weft__stack, free_node) : NULL;
}

/* A stack's record is not stored in the stack, so reserving a stack touches none of its pages. */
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

static void map_stacks(weft__free_list *list, int size_class, size_t count) {
    size_t guard = weft__stack_guard_size(size_class), stride = guard + size_of(size_class);
    char *next = weft__pages_map_sparse(count * stride);
    if (!next) return;
    for (; count > 0; count--, next += stride) {
        weft__stack *stack = weft__pages_guard(next, guard) ? new_record() : NULL;
        if (!stack) break;
        stack->low = next + guard;
        stack->high = next + stride;
        stack->size_class = size_class;
        weft__free_list_push(list, &stack->free_node);
    }
    if (count > 0) weft__pages_unmap(next, count * stride);
}

static weft__stack *take_warm(weft__stack_cache *cache, int size_class) {
    return stack_of(weft__pool_take(&warm[cache->node % NODES][size_class],
                                    &cache->warm[size_class], batch_of(size_class)));
}

static weft__stack *take_cold(weft__stack_cache *cache, int size_class) {
    weft__free_list *own = &cache->cold[size_class];
    weft__free_node *node = weft__pool_take(&cold[size_class], own, batch_of(size_class));
    if (node) return stack_of(node);
    map_stacks(own, size_class, batch_of(size_class));
    if (!own->first) map_stacks(own, size_class, 1);
    if (weft__relaxed_load(&scarce[size_class]) != !own->first)
        weft__relaxed_store(&scarce[size_class], !own->first);
    return stack_of(weft__free_list_pop(own));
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

/* Exchanges a stack with a narrow guard for one with a wide guard, if one can be had. */
__attribute__((noinline)) static weft__stack *widen(weft__stack_cache *cache, weft__stack *stack) {
    weft__stack *wide = weft__stack_reserve(cache, size_of(stack->size_class));
    if (wide) weft__stack_release(cache, stack);
    return wide ? wide : stack;
}

weft__stack *weft__stack_warm(weft__stack_cache *cache, weft__stack *stack, void (*entry)(void)) {
    if (weft__stack_is_too_narrow(stack)) stack = widen(cache, stack);
    if (stack->pointer && stack->node == cache->node) return stack;
    int size_class = stack->size_class;
    weft__stack *better = stack_of(weft__free_list_pop(&cache->warm[size_class]));
    if (!better && stack->pointer) better = take_warm(cache, size_class);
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

/* A warm stack keeps the pages of the deepest task that it ever ran. So about once a second, a busy
 * thread moves all of its cached warm stacks to the pools. Those that it does not take back soon
 * are trimmed. */
__attribute__((noinline)) static void flush_cache_if_due(weft__stack_cache *cache) {
    static const uint64_t FLUSH_EVERY = 2000000000; /* ticks */
    uint64_t now = weft__cpu_ticks();
    if (now - cache->flushed_at < FLUSH_EVERY) return;
    cache->flushed_at = now;
    for (int size_class = 0; size_class < WEFT__STACK_CLASSES; size_class++) {
        weft__pool *pool = &warm[cache->node % NODES][size_class];
        if (cache->warm[size_class].first)
            weft__pool_move(pool, &cache->warm[size_class], &pool->list, SIZE_MAX);
    }
    ask_for_trim();
}

static inline void give_back(weft__stack_cache *cache, weft__stack *stack) {
    if (weft__unlikely(++cache->releases % RELEASES_PER_CLOCK_READ == 0)) flush_cache_if_due(cache);
    int size_class = stack->size_class;
    weft__pool *home = &warm[stack->node % NODES][size_class];
    bool is_scarce = weft__relaxed_load(&scarce[size_class]);
    if (!stack->pointer && is_scarce) {
        weft__pool_give_one(&cold[size_class], &stack->free_node);
    } else if (!stack->pointer) {
        weft__pool_give(&cold[size_class], &cache->cold[size_class], &stack->free_node,
                        batch_of(size_class));
    } else if (is_scarce || stack->node != cache->node) {
        weft__pool_give_one(home, &stack->free_node);
        ask_for_trim();
    } else if (weft__pool_give(home, &cache->warm[size_class], &stack->free_node,
                               batch_of(size_class))) {
        ask_for_trim();
    }
}

void weft__stack_release(weft__stack_cache *cache, weft__stack *stack) {
    weft__check(stack->high - stack->low == (ptrdiff_t)size_of(stack->size_class));
    count_released(cache);
    give_back(cache, stack);
}

static bool trim(weft__pool *pool, int size_class) {
    weft__free_list taken = {0};
    weft__pool_move(pool, &pool->list, &taken, TRIM_AT_ONCE);
    bool more = taken.count == TRIM_AT_ONCE;
    for (weft__stack *stack = stack_of(taken.first); stack;
         stack = stack_of(stack->free_node.next)) {
        weft__pages_discard(stack->low, size_of(size_class));
        stack->pointer = NULL;
    }
    weft__pool_move(&cold[size_class], &taken, &cold[size_class].list, TRIM_AT_ONCE);
    return more;
}

bool weft__stacks_trim(void) {
    bool more = false;
    /* Sanitized builds never trim, because a sanitizer's record of a stack can only be destroyed by
     * code that runs on that stack. */
    for (int node = 0; !WEFT__SANITIZED && node < NODES; node++)
        for (int size_class = 0; size_class < WEFT__STACK_CLASSES; size_class++)
            more |= trim(&warm[node][size_class], size_class);
    return more;
}

/* A restarted stack keeps its AddressSanitizer fake stack, whose old frames are dropped as they are
 * after a longjmp. */
void weft__stack_entered(const weft__stack *stack) {
    if (WEFT__ASAN) __sanitizer_finish_switch_fiber(stack->fiber, NULL, NULL);
    if (WEFT__ASAN) __asan_handle_no_return();
}

static void recover_pools(void) {
    if (weft__spin_is_held(&records.lock)) {
        records.left = 0;
        weft__spin_unlock(&records.lock);
    }
    for (int size_class = 0; size_class < WEFT__STACK_CLASSES; size_class++) {
        weft__pool_recover(&cold[size_class]);
        for (int node = 0; node < NODES; node++) weft__pool_recover(&warm[node][size_class]);
    }
}

WEFT__ATFORK(.child = recover_pools)
