/* The scheduler's interface for attaching state to a task, besides weft_local_set. The layers above
 * may use the names that are listed here, and no others.
 *
 *   task-locals       weft__locals_destroy
 *   inherited values  weft__inherited, WEFT__INHERITED_BY_ALL, WEFT__INHERITED_BY_THIEVES; call
 *                     weft__forks_mark first if earlier forks must not inherit a change
 *   scopes            weft__scope_kind, weft__scope_register, weft__scope_begin, weft__scope_end
 *   thieves           weft__task_origin, weft__join_callback, weft__job_call_at_join */
#pragma once
#include "sched/run/job.h"
#include "sched/run/task_state.h"

/* A thief is a task that runs a part of its owner's loop, or one of its owner's forks. */
static inline bool weft__task_is_thief(const weft_task *task) {
    return task->kind == WEFT__TASK_JOB;
}
static inline const weft_task *weft__thief_owner(const weft_task *thief) {
    return thief->thief.owner;
}

/* Empty if it has none. */
static inline const char *weft__task_name(const weft_task *task) { return task->life.name; }
