/* Tracing the stacks of suspended coroutines, and recovering the stacks of abandoned coroutines.
 *
 * Every stack that a coroutine may be using is on the list `lent`. A coroutine that finishes
 * returns its stack to the scheduler's pool, but the stack stays on the list until the next pause.
 * So finishing, and reusing that stack, write nothing that threads share. */
#include "gc/weak/coroutine.h"
#include "base/runtime/check.h"
#include "gc/heap/account.h"
#include "gc/mark/tracer.h"
#include "sched/coroutine.h"
#include "sched/mutator.h"
#include "sched/roots.h"

/* The bytes that a stack is charged as: its first page, and its share of the system's page
 * tables. */
enum { STACK_COST = 8 << 10 };

weft__setting weft__coroutine_stack_size = {"coroutine_stack_size", WEFT__SETTING_SIZE,
                                            WEFT__STACK_SMALLEST,   WEFT__STACK_LARGEST,
                                            .live = true,           .value = 256 << 10};

static weft__stack *_Atomic lent;
static size_t lent_now;     /* the list's length after the last pause */
static size_t lent_at_most; /* the greatest length that a pause has found since the last trim */

static void trace_frames(const void *begin, const void *end, void *arg) {
    weft_gc_tracer *tracer = arg;
    size_t size = (size_t)((const char *)end - (const char *)begin);
    tracer->root_bytes += size;
    weft_gc_trace_range(tracer, begin, size);
}

/* The type has no barrier, since any code with a pointer into a suspended stack may write there. A
 * running coroutine's stack is scanned with its task, and an unstarted coroutine has no frames. */
void weft__coroutine_trace(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)size;
    const weft_coroutine *coroutine = object;
    weft_gc_trace(tracer, coroutine->value);
    if (!coroutine->stack || coroutine->state != WEFT__COROUTINE_SUSPENDED) return;
    tracer->root_bytes += STACK_COST;
    if (!coroutine->fn) weft__scan_suspended(coroutine->stack, trace_frames, tracer);
}

void weft__coroutines_forget_dead(void) {
    weft__stack *survivors = lent;
    size_t count = lent_now = 0;
    for (weft__stack **at = &survivors, *stack; (stack = *at); count++) {
        weft__check(stack->is_lent);
        weft_coroutine *coroutine = stack->coroutine;
        if (coroutine && !weft__is_unmarked(coroutine)) {
            at = &stack->next_lent;
            lent_now++;
            continue;
        }
        *at = stack->next_lent;
        /* Release pairs with the load of a trim, which may then free the record of an unused stack.
         */
        atomic_store_explicit(&stack->is_lent, false, memory_order_release);
        /* A dead coroutine that is not suspended was running on a task that a fork() left
         * behind. */
        if (coroutine && coroutine->state == WEFT__COROUTINE_SUSPENDED)
            weft__coroutine_drop_stack(weft__thread_self(), coroutine);
    }
    lent = survivors;
    if (count > lent_at_most) lent_at_most = count;
}

/* Trims only after the number of stacks in use has fallen by much more than a few young collections
 * recycle, since those stacks are soon used again. */
void weft__coroutines_trim(void) {
    enum { WORTH_KEEPING = 4096 };
    if (lent_at_most < 2 * lent_now + WORTH_KEEPING) return;
    lent_at_most = lent_now;
    weft__scheduler_trim_stacks();
}

static void add_to_lent(weft__stack *stack) {
    weft__relaxed_store(&stack->is_lent, true);
    stack->next_lent = lent;
    while (!atomic_compare_exchange_weak(&lent, &stack->next_lent, stack)) continue;
    weft__account_allocated(STACK_COST);
}

bool weft__coroutine_give_stack(weft_coroutine *coroutine, bool *charged) {
    weft__thread *thread = weft__thread_self();
    weft__critical_begin(thread);
    size_t size = weft__relaxed_load(&weft__coroutine_stack_size.value);
    weft__stack *stack = weft__coroutine_take_stack(thread, coroutine, size);
    if (stack) {
        *charged = !stack->is_lent;
        if (*charged) add_to_lent(stack);
    }
    weft__critical_end(thread);
    return stack;
}
