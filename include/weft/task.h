/* Tasks. A call that waits may return on another thread. So a function that waits must not use
 * errno or thread-locals, nor hold a pthread lock, unless it is pinned. A pinned task has its
 * thread to itself; while it waits, another thread gets the core. A plain thread acts as a pinned
 * task. No longjmp or exception may leave a task or a loop body; <weft/host.h> has the rest. */
#pragma once
#include <weft/api.h>

typedef struct weft_task weft_task;

/* Starts fn(arg) on a stack of its own, or fails if there is none to be had. The caller owns the
 * handle until weft_wait or weft_detach releases it; with task == NULL there is none. arg, and then
 * the result, are roots for as long as Weft holds them.
 * Any thread; never waits or collects. */
WEFT_API int weft_spawn(weft_task **task, void *(*fn)(void *arg), void *arg);

typedef struct weft_task_options {
    size_t size;       /* sizeof(weft_task_options); a field left zero takes its default */
    const char *name;  /* for dumps and reports; its first 31 bytes are copied */
    size_t stack_size; /* from 64 KiB to 1 GiB, rounded up to a power of two */
    /* It runs before other tasks. If every core is busy, one such task runs on an extra thread. */
    bool interactive;
    /* Called last of all on the task, so that a weft_wait that it prompts returns at once. A host
     * with an event loop of its own wakes it here, with uv_async_send for instance. */
    void (*on_end)(void *arg);
    void *on_end_arg; /* a root until then */
} weft_task_options;

/* The same with options. Any thread; never waits or collects. */
WEFT_API int weft_spawn_with(weft_task **task, void *(*fn)(void *arg), void *arg,
                             const weft_task_options *options);

/* The calling task, which for a plain thread lasts until it detaches. It is for weft_fork and
 * weft_cancel, not to be waited for. NULL if the thread cannot attach.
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

/* They end early only with WEFT_ECANCELED. Any thread; may wait. */
WEFT_API int weft_sleep(uint64_t nanoseconds);
WEFT_API int weft_sleep_until(uint64_t deadline);

/* Keeps the calling task on its thread. Nests. Like weft_blocking, it gives WEFT_ENOMEM if that
 * would leave other tasks without a thread (the "max_threads" setting).
 * Any thread; never waits or collects. */
WEFT_API int weft_pin(void);
WEFT_API void weft_unpin(void);

/* Runs a call that may block or take long, and returns on the same thread with errno intact.
 * Collections do not interrupt it, and if it lasts another thread gets the core. fn may use the
 * data of objects that the caller holds, but not move collected pointers. A Weft call or managed
 * cfunction inside leaves the region for as long as it runs. The frames of fn itself are not roots,
 * so an object that such a call hands to it is not kept alive. An exception may leave fn, and so
 * may pthread_cancel on a plain thread, but not a longjmp. Any thread; may wait. */
WEFT_API int weft_blocking(void (*fn)(void *arg), void *arg);

/* Task-local storage. A key is known by its address, and must outlive the tasks that use it. Values
 * start as NULL and are roots. destroy, if any, is given each other value on its task as that ends
 * or its plain thread detaches, and may wait. */
typedef struct weft_local {
    void (*destroy)(void *value);
} weft_local;

/* The calling task's own value for the key. Any thread; never waits or collects. */
WEFT_API void *weft_local_get(const weft_local *key);
WEFT_API int weft_local_set(const weft_local *key, void *value);

/* Writes every task and attached thread, with its state and backtrace; those that are alike are
 * listed together. It takes no lock and does not stop the world, so it works in a hang, though an
 * attached caller does not return during a collection. Threads that are running may get
 * "stop_signal". The descriptor stays the caller's. WEFT_EIO if it cannot be written, or
 * WEFT_ENOMEM. Any thread; may wait. */
WEFT_API int weft_dump_tasks(int descriptor);
