/* Hiding Weft's own frames from the stack scan. Calls that have returned leave pointers below the
 * stack pointer, and any later frame has slots that it never writes. A scan of such a frame would
 * revive dead objects, at every collection for as long as the task waits or allocates at that
 * depth.
 *
 * So a function in which a task may be found by a collection begins with
 *
 *     if (weft__may_hide_frames()) return weft__call_hidden(this_function, its_arguments...);
 *
 * That is a tail call of an assembly function, which pushes the callee-saved registers and the
 * arguments in a frame with no unwritten slot, and calls the function again. The scan then starts
 * at that frame, unless a signal has stopped the task at an arbitrary instruction. A function that
 * takes a parameter's address may get no tail call, and so leaves its work to a second one.
 *
 * Wherever it may stop or wait, hidden code must need no collected object but its arguments and
 * what weft__hidden_keep names. It must show its frames while it runs code of the host's, and no
 * exception may leave it while they are hidden. */
#pragma once
#include "sched/thread/thread.h"

/* The lowest part of the assembly function's frame. */
typedef struct weft__entry_frame {
    const void *kept, *kept_end;
} weft__entry_frame;

/* False for NULL. Also false for an entry that a longjmp has left behind, as when a host recovers
 * from a stack overflow. That entry is near the stack's end, and the next hidden call replaces it.
 */
static inline bool weft__is_entry_above(const weft__entry_frame *entry, const void *stack_pointer) {
    return entry && (uintptr_t)entry >= (uintptr_t)stack_pointer;
}

/* Nothing is hidden in a callback from a blocking region, which a scan may be reading. */
static inline bool weft__may_hide_frames(void) {
    const weft__thread *thread = weft__thread_self();
    return thread && !thread->task->calls.region &&
           !weft__is_entry_above(thread->task->hidden.entry, weft__cpu_stack_pointer());
}

/* Both call hidden->fn with the five arguments. weft__hide_call_and_wipe then zeroes 1 KiB below
 * the stack pointer. The allocator leaves copies of the new object's address there, and unwritten
 * slots in the host's later frames would keep the object alive. */
int weft__hide_and_call(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                        weft__task_hidden *hidden);
void *weft__hide_call_and_wipe(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                               weft__task_hidden *hidden);

static inline weft__task_hidden *weft__hidden_for(void (*fn)(void)) {
    weft__task_hidden *hidden = &weft__thread_self()->task->hidden;
    hidden->fn = fn;
    return hidden;
}

/* fn takes up to five integers or pointers. The first form is for a result of int or void, and the
 * second for a new object. */
#define weft__call_hidden(...) WEFT__CALL_HIDDEN(weft__hide_and_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define weft__call_hidden_allocator(...)                                                           \
    WEFT__CALL_HIDDEN(weft__hide_call_and_wipe, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define WEFT__CALL_HIDDEN(how, fn, a, b, c, d, e, ...)                                             \
    weft__jump_with_six(how, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d),       \
                        (uintptr_t)(e), weft__hidden_for((void (*)(void))(fn)))

/* If the task's frames are hidden, keeps the given range a root. It replaces any earlier range. */
static inline void weft__hidden_keep(weft_task *self, const void *begin, size_t size) {
    weft__entry_frame *entry = self->hidden.entry;
    if (weft__is_entry_above(entry, weft__cpu_stack_pointer()))
        *entry = (weft__entry_frame){begin, (const char *)begin + size};
}

/* Makes all of the task's frames roots, until the result is passed to weft__frames_hide_again. */
static inline weft__entry_frame *weft__frames_show(weft_task *self) {
    weft__entry_frame *entry = self->hidden.entry;
    self->hidden.entry = NULL;
    return entry;
}

static inline void weft__frames_hide_again(weft_task *self, weft__entry_frame *entry) {
    self->hidden.entry = entry;
}
