/* What a language's own control flow needs: unwinding, stacks, and hooks on tasks. */
#pragma once
#include <weft/task.h>

/* ---- Unwinding. A longjmp or an exception may pass managed cfunctions, pins, forks and holds, if
 * the task's state is restored. An exception may also pass a blocking region. Neither may leave a
 * task, a loop body, a reduction, a job, a coroutine or the recording of a GPU graph: an exception
 * that tries ends the process with a report. C++ exceptions belong to their task or coroutine,
 * which may wait or yield while one is in flight or caught. ---- */

typedef struct weft_state {
    uint64_t reserved[8];
} weft_state;

/* At a `try`. Nothing needs to end it. Any thread; never waits or collects. */
WEFT_API int weft_state_save(weft_state *state);

/* Undoes what has been left open since: pins, managed cfunctions, weft_gc_disable, holds on
 * cancellation, the critical bracket and weft_gpu_acquire. It joins the forks, newest first.
 * Locks stay held. A state may be restored any number of times.
 *
 * Call it at the `catch` or just before the jump. If the jump passes the frame of a fork that is
 * not joined, it has to be before: the next call would overwrite what a thief is using.
 *
 * WEFT_EINVAL, with nothing changed, if the jump would be one of those that are not allowed.
 * Only the task that saved it; may wait and collect. */
WEFT_API int weft_state_restore(const weft_state *state);

/* ---- Stacks. ---- */

/* The stack that the caller runs on, which grows down from high. Leave 32 KiB above low for Weft's
 * own calls, and 128 KiB for the GPU's. WEFT_ENOTSUP on a stack of the host's that it has not
 * added.
 * Any thread; never waits or collects. */
WEFT_API int weft_stack_bounds(void **low, void **high);

/* Makes a stack that the host switches to by itself a root, on which code may allocate and wait. It
 * stays the host's, and must be readable until it is removed. While nothing runs on it, it is
 * scanned from *pointer, where the host keeps its stack pointer; if either is NULL, all of it is.
 * Registers that the host saves elsewhere need a root of their own. WEFT_EINVAL if it overlaps
 * another.
 * Any thread; never waits or collects. */
WEFT_API int weft_stack_add(void *low, size_t size, void *const *pointer);
WEFT_API int weft_stack_remove(void *low);

/* For a host that adds no stacks, and reports its resting ones in a roots hook: whenever the caller
 * is on a stack that is not its own, that ends at *high, which is read after those hooks. If other
 * threads may collect, change the word and the stack in one critical bracket. NULL undoes it.
 * The word must last until then, or until the task ends.
 * Any thread; never waits or collects. */
WEFT_API int weft_stack_follow(void *const *high);

/* ---- Hooks, for C code that keeps its state in thread-locals. See also "pin_tasks". ---- */

typedef struct weft_task_hooks {
    size_t size; /* sizeof(weft_task_hooks); each function is optional */
    /* On the task, as it gets a worker and before it gives that up. They alternate, from its start
     * until just before its task-locals are destroyed. A pinned task keeps its worker. They may
     * use pthread locks, malloc and task-locals, but not allocate objects or wait in Weft, as even
     * weft_mutex_lock may. */
    void (*switch_in)(weft_task *task, void *arg);
    void (*switch_out)(weft_task *task, void *arg);
    /* On the worker, before its first switch_in and as it ends. They must not call Weft. */
    void (*worker_start)(void *arg);
    void (*worker_end)(void *arg);
    void *arg; /* not a root */
} weft_task_hooks;

/* The struct is copied. It applies to the tasks that start from now on, stolen work included, and
 * lasts as long as the process, as does a library that has the functions. Later hooks nest inside
 * earlier ones. WEFT_ENOMEM past 16. Any thread; never waits or collects. */
WEFT_API int weft_task_add_hooks(const weft_task_hooks *hooks);
