/* System calls on child processes: the platform's half of process.c. The conventions are those of
 * descriptor.h. */
#pragma once
#include "sched/io/descriptor.h"
#include <weft/process.h>

typedef struct weft__child {
    int64_t id;
    bool leads_group;
    int handle;             /* a descriptor that refers to the child, or -1 */
    uint64_t handle_number; /* its weft__identity, in case the host closes it */
    void *job;              /* on Windows, the job object that stands for its group */
} weft__child;

/* What to start. `options` has been checked, and its `program` is set. */
typedef struct weft__launch {
    const char *const *arguments;
    weft_process_options options;
    weft__child *child;
    bool folder_failed; /* the error is about the folder, and not the program */
} weft__launch;

/* For weft__file_run; the argument is a weft__launch. It blocks until the program is loaded. On
 * success it stores the host's end of each pipe. */
ptrdiff_t weft__child_start(void *arg);

/* Returns 0 and the status if the child has ended, which frees its id for reuse. Returns -EAGAIN if
 * it is running, and -ECHILD if the host has reaped it and its status is lost. */
int weft__child_try_reap(const weft__child *child, weft_process_status *status);

/* Has the child reaped whenever it ends. False if there is no thread for that just now. */
bool weft__child_abandon(const weft__child *child);

/* A new notifier, with which a task can wait for the child to end. The system may have none. */
int weft__child_open_notifier(const weft__child *child);

/* Suspends the task until the child may have ended. Returns 0 or Weft's error code. */
int weft__child_await(int notifier, uint64_t deadline);

/* Closes a notifier, unless the host has, and the number may now be another file's. */
void weft__child_close_notifier(int notifier);

/* Signals the child, or its group if it leads one. It does nothing if the host has reaped it. */
int weft__child_signal(const weft__child *child, int number);

/* Closes the handle, if that is still open. */
void weft__child_release(weft__child *child);
