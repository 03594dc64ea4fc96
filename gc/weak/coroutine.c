/* Tracing the stacks of suspended coroutines, and recovering the stacks of abandoned coroutines.
 *
 * Every stack that a coroutine may be using has a record in the table `lent`. A coroutine that
 * finishes returns its stack to the scheduler's pool, but the record stays until a collection
 * visits it. So finishing, and reusing that stack, write nothing that threads share. Only if the
 * record is old does the next coroutine replace it by a young one. */
#include "gc/weak/coroutine.h"
#include "base/runtime/check.h"
#include "gc/heap/account.h"
#include "gc/mark/table.h"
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

static weft__index lent_by_stack;
static weft__table lent = {sizeof(weft__entry), &lent_by_stack};
static _Atomic size_t lent_now; /* the number of records */
static size_t lent_at_most;     /* the most that a pause has found since the last trim */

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

static weft__verdict test_coroutine(void *record, weft_gc_tracer *tracer) {
    (void)tracer;
    weft__stack *stack = ((weft__entry *)record)->key;
    weft__check(stack->is_lent);
    stack->is_newly_lent = false;
    return stack->coroutine && !weft__is_unmarked(stack->coroutine) ? WEFT__KEEP : WEFT__UNDECIDED;
}

static weft__verdict recover_stack(void *record, weft_gc_tracer *tracer) {
    if (test_coroutine(record, tracer) == WEFT__KEEP) return WEFT__KEEP;
    weft__stack *stack = ((weft__entry *)record)->key;
    weft_coroutine *coroutine = stack->coroutine;
    lent_now--;
    /* Release pairs with the load of a trim, which may then free the record of an unused stack. */
    atomic_store_explicit(&stack->is_lent, false, memory_order_release);
    /* A dead coroutine that is not suspended was running on a task that a fork() left behind. */
    if (coroutine && coroutine->state == WEFT__COROUTINE_SUSPENDED)
        weft__coroutine_drop_stack(weft__thread_self(), coroutine);
    return WEFT__DROP;
}

void weft__coroutines_forget_dead(bool full) {
    if (lent_now > lent_at_most) lent_at_most = lent_now;
    if (full) weft__table_rejuvenate(&lent);
    weft__table_visit(&lent, test_coroutine);
    weft__table_visit_in_order(&lent, recover_stack);
    weft__table_promote(&lent);
}

/* Trims only after the number of stacks in use has fallen by much more than a few young collections
 * recycle, since those stacks are soon used again. */
void weft__coroutines_trim(void) {
    enum { WORTH_KEEPING = 4096 };
    if (lent_at_most < 2 * lent_now + WORTH_KEEPING) return;
    lent_at_most = lent_now;
    weft__scheduler_trim_stacks();
}

/* Gives the stack a young record. False when out of memory. */
static bool add_to_lent(const weft__thread *thread, weft__stack *stack) {
    weft__spin_lock(weft__index_lock(stack));
    weft__entry *old = weft__index_find(&lent_by_stack, stack);
    weft__check(!old == !stack->is_lent);
    bool added = weft__table_add(&lent, weft__thread_number(thread), stack);
    if (added) {
        if (old) weft__table_drop(&lent, old);
        if (!old) lent_now++;
        weft__relaxed_store(&stack->is_lent, true);
        stack->is_newly_lent = true;
        weft__account_allocated(STACK_COST);
    }
    weft__spin_unlock(weft__index_lock(stack));
    return added;
}

bool weft__coroutine_give_stack(weft_coroutine *coroutine, bool *charged) {
    weft__thread *thread = weft__thread_self();
    weft__critical_begin(thread);
    size_t size = weft__relaxed_load(&weft__coroutine_stack_size.value);
    weft__stack *stack = weft__coroutine_take_stack(thread, coroutine, size);
    *charged = stack && !stack->is_newly_lent;
    if (*charged && !add_to_lent(thread, stack)) {
        weft__coroutine_drop_stack(thread, coroutine);
        stack = NULL;
    }
    weft__critical_end(thread);
    return stack;
}
