/* LeakSanitizer scans only the stacks that threads are on. So before it looks for leaks at the
 * exit, it is told to keep each block that a suspended stack points to. If it scanned whole stacks
 * instead, the stale pointers of tasks that have ended would hide their leaks. */
#include "sched/context/leak_check.h"
#include "base/os/system.h"
#include "base/runtime/subsystem.h"
#include <stdlib.h>

static weft__spin warm_lock;
static weft__list warm_stacks;

WEFT__UNSANITIZED static void keep_blocks(const void *begin, const void *end, void *unused) {
    (void)unused;
    for (void *const *word = begin; (const void *)word < end; word++)
        if (*word) __lsan_ignore_object(*word);
}

WEFT__UNSANITIZED static void keep_blocks_of_warm_stacks(void) {
    weft__spin_lock(&warm_lock);
    for (weft__link *link = warm_stacks.first; link; link = link->next) {
        const volatile weft__stack *stack = weft__container(link, weft__stack, link);
        const char *pointer = stack->pointer;
        if (pointer) weft__fiber_visit(pointer, stack->high, stack->fiber, keep_blocks, NULL);
    }
    weft__spin_unlock(&warm_lock);
}

void weft__leak_check_add(weft__stack *stack) {
    static bool is_arranged;
    weft__spin_lock(&warm_lock);
    weft__list_append(&warm_stacks, &stack->link);
    if (!is_arranged) is_arranged = weft__process_atexit(keep_blocks_of_warm_stacks);
    weft__spin_unlock(&warm_lock);
}

void weft__leak_check_remove(weft__stack *stack) {
    weft__spin_lock(&warm_lock);
    weft__list_remove(&warm_stacks, &stack->link);
    weft__spin_unlock(&warm_lock);
}

static void lock_list(void) { weft__spin_lock(&warm_lock); }
static void unlock_list(void) { weft__spin_unlock(&warm_lock); }

WEFT__ATFORK(.before = lock_list, .after = unlock_list)
