/* Making coroutines, tracing their stacks, and finding those that were abandoned. Any stack that
 * one may have is on a list, and stays there when it is given back, until the next pause. So
 * coroutines that finish touch no shared memory. */
#include "gc/weak/coroutine.h"
#include "gc/mark/mark.h"
#include "gc/mark/tracer.h"
#include "gc/policy.h"
#include "gc/trigger.h"
#include "sched/coroutine.h"
#include "sched/mutator.h"
#include "sched/roots.h"
#include <weft/error.h>

/* What a stack counts as towards collections: its first page, and its share of the page tables. */
enum { STACK_COST = 8 << 10 };

weft__setting weft__coroutine_stack_size = {"coroutine_stack_size", WEFT__SETTING_SIZE,
                                            WEFT__STACK_SMALLEST,   WEFT__STACK_LARGEST,
                                            .live = true,           .value = 256 << 10};

static weft__stack *_Atomic lent;
static size_t lent_at_most, lent_now; /* in pauses; the first since the last trim */

static void trace_frames(const void *begin, const void *end, void *arg) {
    weft_gc_tracer *tracer = arg;
    size_t size = (size_t)((const char *)end - (const char *)begin);
    tracer->root_bytes += size;
    weft_gc_trace_range(tracer, begin, size);
}

/* The type promises no barrier, since anyone may write to a suspended stack. */
void weft__coroutine_trace(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)size;
    const weft_coroutine *coroutine = object;
    weft_gc_trace(tracer, coroutine->value);
    if (!coroutine->stack || coroutine->state != WEFT__COROUTINE_SUSPENDED) return;
    tracer->root_bytes += STACK_COST;
    if (!coroutine->fn) weft__scan_suspended(coroutine->stack, trace_frames, tracer);
}

void weft__coroutines_forget_dead(void) {
    weft__stack *kept = lent;
    size_t count = lent_now = 0;
    for (weft__stack **at = &kept, *stack; (stack = *at); count++) {
        if (stack->coroutine && !weft__is_unmarked(stack->coroutine)) {
            at = &stack->next_lent;
            lent_now++;
            continue;
        }
        *at = stack->next_lent;
        stack->is_lent = false;
        /* One that is dead and not suspended belonged to a task that did not survive a fork. */
        if (stack->coroutine && stack->coroutine->state == WEFT__COROUTINE_SUSPENDED)
            weft__coroutine_drop_stack(weft__thread_self(), stack->coroutine);
    }
    lent = kept;
    if (count > lent_at_most) lent_at_most = count;
}

/* As many as a few nurseries' worth are left, since those are soon used again. */
void weft__coroutines_trim(void) {
    enum { WORTH_KEEPING = 4096 };
    if (weft__scheduler.running || lent_at_most < 2 * lent_now + WORTH_KEEPING) return;
    lent_at_most = lent_now;
    weft__scheduler_trim_stacks();
}

static void note_lent(weft__stack *stack) {
    stack->is_lent = true;
    stack->next_lent = lent;
    while (!atomic_compare_exchange_weak(&lent, &stack->next_lent, stack)) continue;
    weft__policy_count(STACK_COST);
}

/* False if there is none. */
static bool give_stack(weft__thread *thread, weft_coroutine *coroutine, bool *counted) {
    weft__critical_begin(thread);
    size_t size = weft__relaxed_load(&weft__coroutine_stack_size.value);
    weft__stack *stack = weft__coroutine_take_stack(thread, coroutine, size);
    if (stack) {
        *counted = !stack->is_lent;
        if (*counted) note_lent(stack);
    }
    weft__critical_end(thread);
    return stack;
}

static weft_coroutine *make(weft_task *self, void *(*fn)(void *arg), void *arg) {
    weft_coroutine *made = weft_gc_alloc_typed(WEFT__COROUTINE_TYPE, sizeof *made);
    if (!made) return NULL;
    made->fn = fn;
    made->value = arg;
    bool counted = false;
    if (!give_stack(self->thread, made, &counted)) {
        weft__collect_now();
        if (!give_stack(self->thread, made, &counted)) {
            weft__stack_fail(weft__coroutine_stack_size.value, "coroutine");
            return NULL;
        }
    }
    if (counted) weft__collect_if_due();
    return made;
}

weft_coroutine *weft_coroutine_new(void *(*fn)(void *arg), void *arg) {
    if (!fn) {
        weft_fail(WEFT_EINVAL, "a coroutine needs a function");
        return NULL;
    }
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return NULL;
    weft_coroutine *made = make(self, fn, arg);
    weft__leave(self);
    return made;
}
