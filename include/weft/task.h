/* Tasks. A call that waits may return on another thread. So a function that waits must not use
 * errno or thread-locals, nor hold a pthread lock, unless it is pinned. A pinned task has its
 * thread to itself; while it waits, another thread gets the core. A plain thread acts as a pinned
 * task. No longjmp or exception may leave a task or a loop body; <weft/host.h> has the rest. */
#pragma once
#include <weft/api.h>

typedef struct weft_task weft_task;

/* Starts fn(arg) as a task with a stack of its own, or fails if no stack can be had. The caller
 * owns the handle until weft_wait or weft_detach releases it; if task is NULL, the task starts
 * detached. arg, and later the result, are roots for as long as Weft stores them.
 * Any thread; never waits or collects. */
WEFT_API int weft_spawn(weft_task **task, void *(*fn)(void *arg), void *arg);

typedef struct weft_task_options {
    size_t size;       /* sizeof(weft_task_options); a field left zero takes its default */
    const char *name;  /* for dumps and reports; its first 31 bytes are copied */
    size_t stack_size; /* from 64 KiB to 1 GiB, rounded up to a power of two */
    /* Runs ahead of other tasks. If every core is busy, one such task runs on an extra thread. */
    bool interactive;
    /* Called on the task as its last step, so that a weft_wait made in response returns at once. A
     * host with its own event loop can wake the loop here, with uv_async_send for instance. */
    void (*on_end)(void *arg);
    void *on_end_arg; /* a root until then */
} weft_task_options;

/* weft_spawn with options. Any thread; never waits or collects. */
WEFT_API int weft_spawn_with(weft_task **task, void *(*fn)(void *arg), void *arg,
                             const weft_task_options *options);

/* The calling task. A plain thread has a task too, which lasts until the thread detaches. Pass the
 * result to weft_fork or weft_cancel, but do not wait for it. NULL if the thread cannot attach.
 * Any thread; never waits or collects. */
WEFT_API weft_task *weft_self(void);

/* Waits for the task to end. Releases the handle if it returns 0. result may be NULL.
 * Any thread; may wait. */
WEFT_API int weft_wait(weft_task *task, void **result);
WEFT_API int weft_wait_until(weft_task *task, void **result, uint64_t deadline);

/* Releases the handle and lets the task run on. Any thread; never waits or collects. */
WEFT_API void weft_detach(weft_task *task);

/* Lets other tasks run first. Any thread; may wait. */
WEFT_API void weft_yield(void);

/* A sleep ends early only with WEFT_ECANCELED. Any thread; may wait. */
WEFT_API int weft_sleep(uint64_t nanoseconds);
WEFT_API int weft_sleep_until(uint64_t deadline);

/* Keeps the calling task on its thread. Nests. Like weft_blocking, it gives WEFT_ENOMEM if that
 * would leave other tasks without a thread (the "max_threads" setting).
 * Any thread; never waits or collects. */
WEFT_API int weft_pin(void);
WEFT_API void weft_unpin(void);

/* Runs fn, a call that may block or take long, in a blocking region, and returns on the same thread
 * with errno intact. Collections do not interrupt fn, and if it lasts another thread gets the core.
 *
 * fn may use the data of objects that the caller keeps alive, but must not move collected pointers.
 * A Weft call or managed cfunction inside fn leaves the region while it runs. The frames of fn are
 * not roots, so an object that such a call returns to fn is not kept alive. An exception may leave
 * fn, and so may pthread_cancel on a plain thread, but a longjmp may not.
 * Any thread; may wait. */
WEFT_API int weft_blocking(void (*fn)(void *arg), void *arg);

/* Task-local storage. A key is identified by its address, and must outlive the tasks that use it.
 * Values start as NULL and are roots. When a task ends or a plain thread detaches, destroy, if set,
 * is called there with the value, unless the value is NULL. destroy may wait. */
typedef struct weft_local {
    void (*destroy)(void *value);
} weft_local;

/* The calling task's own value for the key. Any thread; never waits or collects. */
WEFT_API void *weft_local_get(const weft_local *key);
WEFT_API int weft_local_set(const weft_local *key, void *value);

/* Writes every task and attached thread, with its state and backtrace; tasks with the same state
 * and stack are listed together. It takes no lock and does not stop the world, so it works in a
 * hang, though an attached caller does not return during a collection. Running threads may get
 * "stop_signal". The descriptor stays the caller's. WEFT_EIO if it cannot be written, or
 * WEFT_ENOMEM.
 * Any thread; may wait. */
WEFT_API int weft_dump_tasks(int descriptor);
