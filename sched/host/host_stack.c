/* The stacks that the host registers with weft_stack_add, and the bounds of the caller's stack.
 *
 * The registered stacks are in a search tree, ordered by address. Outside a pause, the tree is used
 * only through weft__world_between_stops, which holds the lock that stopping the world takes. So a
 * pause reads the tree with no lock. */
#include "sched/host/host_stack.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "base/runtime/tree.h"
#include "base/util/sanitizer.h"
#include "sched/context/thread_stack.h"
#include "sched/run/call.h"
#include <weft/error.h>
#include <weft/host.h>
#include <weft/runtime.h>

static void *root;
static atomic_size_t count;

/* Ranges that overlap compare as equal, so a search for one byte finds the stack that contains
 * it. */
static int by_address(const void *first, const void *second) {
    const weft__host_stack *left = first, *right = second;
    return left->high <= right->low ? -1 : left->low >= right->high;
}

static weft__host_stack *containing(const char *address) {
    weft__host_stack key = {(char *)address, (char *)((uintptr_t)address + 1)};
    return weft__tree_find(&root, &key, by_address);
}

bool weft__host_stacks_exist(void) { return count > 0; }

/* `arg` is a weft__host_stack whose `low` is the address to look for. The answer overwrites it. */
static void find_in_tree(void *arg) {
    weft__host_stack *answer = arg;
    const weft__host_stack *found = containing(answer->low);
    *answer = found ? *found : (weft__host_stack){0};
}

weft__host_stack weft__host_stack_find(const char *address) {
    weft__host_stack answer = {(char *)address};
    weft__world_between_stops(find_in_tree, &answer);
    return answer;
}

/* `arg` points to the stack to add. It is left pointing to that stack, to a registered stack that
 * overlaps it, or to NULL when out of memory. */
static void add_to_tree(void *arg) {
    weft__host_stack **stack = arg, *listed = weft__tree_insert(&root, *stack, by_address);
    count += listed == *stack;
    *stack = listed;
}

int weft_stack_add(void *low, size_t size, void *const *pointer) {
    if (!low || size == 0 || size > UINTPTR_MAX - (uintptr_t)low)
        return weft_fail(WEFT_EINVAL, "%zu bytes at %p are not a stack", size, low);
    weft__host_stack *made = weft__alloc(sizeof *made), *listed = made;
    if (!made) return WEFT_ENOMEM;
    *made = (weft__host_stack){low, (char *)low + size, pointer};
    weft__world_between_stops(add_to_tree, &listed);
    if (listed == made) return 0;
    weft__free(made);
    return listed ? weft_fail(WEFT_EINVAL, "the stack at %p overlaps one that is registered", low)
                  : weft_fail(WEFT_ENOMEM, "out of memory for the table of stacks");
}

/* `arg` points to a stack's low address. The removed record overwrites it, or NULL if no stack
 * begins there. */
static void remove_from_tree(void *arg) {
    void **low = arg;
    weft__host_stack *found = containing(*low);
    *low = found && found->low == *low ? found : NULL;
    if (!*low) return;
    weft__tree_remove(&root, found, by_address);
    weft__check(count > 0);
    count--;
}

int weft_stack_remove(void *low) {
    void *taken = low;
    weft__world_between_stops(remove_from_tree, &taken);
    if (!taken) return weft_fail(WEFT_EINVAL, "no stack at %p is registered", low);
    weft__free(taken);
    return 0;
}

int weft_stack_follow(void *const *high) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    self->host.followed = high;
    self->host.uses_own_stacks = high;
    weft__leave(self);
    return 0;
}

int weft_stack_bounds(void **low, void **high) {
    if (!low || !high) return weft_fail(WEFT_EINVAL, "there is no place for the stack's bounds");
    int error = weft_thread_attach();
    if (error) return error;
    const weft_task *self = weft__task_self();
    const char *here = weft__cpu_stack_pointer();
    weft__host_stack found =
        weft__stack_reaches(self->stack, here)
            ? (weft__host_stack){weft__stack_limit(self->stack), self->stack->high}
            : weft__host_stack_find(here);
    if (!found.low) return weft_fail(WEFT_ENOTSUP, "the caller's stack is not registered");
    *low = found.low;
    *high = found.high;
    return 0;
}

typedef struct visitor {
    weft__visitor *visit;
    void *arg;
    bool whole; /* ignore the saved stack pointers */
} visitor;

/* The saved pointer of a stack that is running is stale. That is harmless, since its task's scan
 * visits the stack from the true pointer. */
WEFT__UNSANITIZED static void visit_node(void *record, void *arg) {
    const weft__host_stack *stack = record;
    const visitor *self = arg;
    const char *low = stack->pointer && !self->whole ? *stack->pointer : NULL;
    self->visit(low >= stack->low && low <= stack->high ? low : stack->low, stack->high, self->arg);
}

void weft__host_stack_visit(const char *pointer, weft__visitor *visit, void *arg) {
    if (!pointer) weft__tree_visit(root, visit_node, &(visitor){visit, arg, .whole = true});
    const weft__host_stack *stack = containing(pointer);
    if (stack) visit(pointer, stack->high, arg);
}

void weft__host_stacks_visit(weft__visitor *visit, void *arg) {
    weft__tree_visit(root, visit_node, &(visitor){visit, arg});
}
