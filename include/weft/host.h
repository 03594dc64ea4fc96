/* What a language's own control flow needs: unwinding, stacks, and hooks on tasks. */
#pragma once
#include <weft/task.h>

/* ---- Unwinding. If the host restores the task's state, a longjmp or an exception may pass managed
 * cfunctions, pins, fork-join jobs, weft_cancel_hold and weft_gc_disable. An exception may also
 * pass a blocking region. Neither may leave a task, a loop body, a reduction, a job, a coroutine or
 * the recording of a GPU graph: an exception that tries ends the process with a report. C++
 * exceptions belong to their task or coroutine, which may wait or yield while an exception is in
 * flight or caught. ---- */

typedef struct weft_state {
    uint64_t reserved[8];
} weft_state;

/* Saves the task's state, at a `try`. A saved state needs no clean-up.
 * Any thread; never waits or collects. */
WEFT_API int weft_state_save(weft_state *state);

/* Ends whatever the task has begun since the save: pins, managed cfunction calls, weft_gc_disable,
 * weft_cancel_hold, critical sections and weft_gpu_acquire. It joins the jobs forked since then,
 * newest first. Locks stay held. A state may be restored any number of times.
 *
 * Call it at the `catch` or just before the jump. If the jump passes the frame of a job that is not
 * joined, call it before: after the jump, the next call would overwrite a weft_job that another
 * thread may be using.
 *
 * WEFT_EINVAL, with nothing changed, if the jump would leave something that no jump may leave.
 * Only the task that saved it; may wait and collect. */
WEFT_API int weft_state_restore(const weft_state *state);

/* ---- Stacks. ---- */

/* The bounds of the caller's stack, which grows down from high. Leave 32 KiB above low for Weft's
 * own calls, and 128 KiB for the GPU's. WEFT_ENOTSUP on a stack that the host switched to without
 * weft_stack_add.
 * Any thread; never waits or collects. */
WEFT_API int weft_stack_bounds(void **low, void **high);

/* Registers a stack that the host switches to by itself. The stack becomes a root, and code on it
 * may allocate and wait. The memory stays the host's, and must be readable until it is removed.
 * While the stack is suspended, it is scanned from *pointer, where the host saves its stack
 * pointer; if pointer or *pointer is NULL, the whole stack is scanned. Registers that the host
 * saves elsewhere need a root of their own. WEFT_EINVAL if the stack overlaps another.
 * Any thread; never waits or collects. */
WEFT_API int weft_stack_add(void *low, size_t size, void *const *pointer);
WEFT_API int weft_stack_remove(void *low);

/* An alternative to weft_stack_add, for a host that reports its suspended stacks from a roots hook.
 * Whenever the caller is off its original stack, the collector scans the current stack up to *high,
 * which it reads after the roots hooks have run. If other threads may collect, change *high and
 * switch stacks in one critical section. The variable must last until the task ends, or calls this
 * again with NULL.
 * Any thread; never waits or collects. */
WEFT_API int weft_stack_follow(void *const *high);

/* ---- Hooks, for C code that keeps its state in thread-locals. See also "pin_tasks". ---- */

typedef struct weft_task_hooks {
    size_t size; /* sizeof(weft_task_hooks); each function is optional */
    /* Called on the task, as it gets a worker and before it gives the worker up. The calls
     * alternate, from the task's start until just before its task-locals are destroyed. A pinned
     * task keeps its worker. These hooks may use pthread locks, malloc and task-locals. They must
     * not allocate collected objects, nor call a Weft function that may wait, such as
     * weft_mutex_lock. */
    void (*switch_in)(weft_task *task, void *arg);
    void (*switch_out)(weft_task *task, void *arg);
    /* On the worker, before its first switch_in and as it ends. They must not call Weft. */
    void (*worker_start)(void *arg);
    void (*worker_end)(void *arg);
    void *arg; /* not a root */
} weft_task_hooks;

/* The struct is copied. The hooks apply to tasks that start from now on, including stolen work.
 * They cannot be removed, and a library that contains them is never unloaded. Later hooks nest
 * inside earlier ones. WEFT_ENOMEM after 16 sets.
 * Any thread; never waits or collects. */
WEFT_API int weft_task_add_hooks(const weft_task_hooks *hooks);
