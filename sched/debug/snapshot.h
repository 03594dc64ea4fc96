/* What a task was doing when a dump looked at it. The program goes on meanwhile. */
#pragma once
#include "base/unwind/backtrace.h"
#include "sched/thread/task_record.h"

typedef struct weft__snapshot {
    const weft_task *task;
    char name[WEFT__TASK_NAME];
    bool is_thread, is_pinned;
    bool is_stopped, holds_up_stop; /* its thread, while the world is being stopped */
    int thread;                     /* 0 if it is on none */
    const void *waits_on;           /* or NULL */
} weft__snapshot;

/* What many tasks may have in common. Its bytes up to the last frame can be compared. */
typedef struct weft__activity {
    const char *doing, *waits_for; /* literals; the second may be NULL */
    uintptr_t spawned_at;          /* or 0 */
    weft__backtrace backtrace;
} weft__activity;

/* False if the record is not that of a task or plain thread. The caller is safe or not attached. */
bool weft__snapshot_take(weft__walker *walker, const weft_task *task, weft__snapshot *snapshot,
                         weft__activity *activity);
