/* Stacks, and switching between them. A pooled stack is cold until it first runs, and then warm:
 * it keeps its pages and its outermost frame, which runs one task or coroutine after another. */
#pragma once
#include "base/util/sanitizer.h"
#include "sched/context/free_list.h"

/* Code without stack probes may step over a guard with one large frame, so a guard is wide enough
 * for a frame of 1 MiB. But that spreads stacks out, and triples their page tables. So stacks that
 * are handed out while more than WEFT__MANY_STACKS are in use have narrow guards. */
enum {
    WEFT__WIDE_GUARD = (1 << 20) + WEFT__CPU_STACK_GUARD,
    WEFT__NARROW_GUARD = WEFT__CPU_STACK_GUARD,
    WEFT__MANY_STACKS = 10000,
};

/* A pooled stack's rank says which pools it belongs in: one for each size with a wide guard, and
 * then one for each with a narrow guard. */
enum {
    WEFT__STACK_SMALLEST = 64 << 10, /* pooled sizes are this times a power of two */
    WEFT__STACK_SIZES = 15,
    WEFT__STACK_LARGEST = WEFT__STACK_SMALLEST << (WEFT__STACK_SIZES - 1),
    WEFT__STACK_RANKS = 2 * WEFT__STACK_SIZES,
};

struct weft_task;

typedef struct weft__stack {
    weft__free_node spare;
    char *low, *high;
    void *pointer; /* where it was switched away from; NULL while it is cold */
    int rank;      /* if it is pooled */
    int node;      /* the NUMA node where it was warmed */
    bool grows;    /* it is the first thread's, and may reach below `low`; see thread_stack.h */
    void *fiber;   /* ThreadSanitizer's fiber, or AddressSanitizer's fake stack */

    /* While a coroutine has the stack, what runs on it in place of a task; otherwise NULL. */
    void (*entry)(struct weft_task *self);

    /* The collector's list of coroutines' stacks; see sched/coroutine.h. */
    struct weft_coroutine *coroutine;
    struct weft__stack *next_lent;
    bool is_lent;
} weft__stack;

typedef struct weft__stack_cache {
    weft__free_list warm[WEFT__STACK_RANKS], cold[WEFT__STACK_RANKS];
    int node; /* where its thread last ran */
    unsigned releases;
    unsigned uncounted; /* stacks in use that the shared count lacks */
    uint64_t shed_at;
} weft__stack_cache;

/* These run in a critical section. Reserving gives NULL if the system has no more. */
weft__stack *weft__stack_reserve(weft__stack_cache *cache, size_t size);
/* Trades a reserved stack for a warm one of this node if it can; a cold one starts at entry. */
weft__stack *weft__stack_warm(weft__stack_cache *cache, weft__stack *stack, void (*entry)(void));
void weft__stack_release(weft__stack_cache *cache, weft__stack *stack);

static inline size_t weft__stack_guard_size(int rank) {
    return rank < WEFT__STACK_SIZES ? WEFT__WIDE_GUARD : WEFT__NARROW_GUARD;
}

/* Whether few enough stacks are in use for wide guards. */
bool weft__stacks_are_few(void);

/* Whether a reserved stack has a narrow guard for which the reason has passed. Warming trades it.
 */
static inline bool weft__stack_is_too_narrow(const weft__stack *stack) {
    return weft__unlikely(stack->rank >= WEFT__STACK_SIZES) && weft__stacks_are_few();
}

/* Outside one: the error for a reservation that gave NULL. user is "task" or the like. */
int weft__stack_fail(size_t size, const char *user);

/* The two ways to switch: between tasks, and within one, whose floating-point modes stay. */
void weft__switch(void **from, void *to);
void weft__switch_within(void **from, void *to);

/* What a switch leaves at a stack's saved pointer: how many bytes, and where among them the frame
 * pointer and the return address are. Backtraces start from this. */
typedef struct weft__saved_layout {
    uint32_t size, frame_record;
} weft__saved_layout;
extern const weft__saved_layout weft__switch_layout;

__attribute__((always_inline)) static inline void
weft__stack_switch(weft__stack *from, weft__stack *to, void (*how)(void **from, void *to)) {
    void *pointer = to->pointer;
    if (WEFT__ASAN) __sanitizer_start_switch_fiber(&from->fiber, to->low, to->high - to->low);
    if (WEFT__TSAN) from->fiber = __tsan_get_current_fiber(); /* which may be the host's */
    if (WEFT__TSAN) __tsan_switch_to_fiber(to->fiber, 0);
    how(&from->pointer, pointer);
    if (WEFT__ASAN) __sanitizer_finish_switch_fiber(from->fiber, NULL, NULL);
}

/* Forgets the frames of a stack that is not running. It will start at entry. */
void weft__stack_restart(weft__stack *stack, void (*entry)(void));

/* An entry function calls this first. */
void weft__stack_entered(const weft__stack *stack);

/* Gives the memory of some pooled warm stacks back. True if there are more. */
bool weft__stacks_trim(void);

/* Before main. `ask` is called, in a critical section, when the pools have stacks worth trimming.
 */
void weft__stacks_trim_with(void (*ask)(void));

static inline bool weft__stack_contains(const weft__stack *stack, const char *address) {
    return address >= stack->low && address <= stack->high;
}
