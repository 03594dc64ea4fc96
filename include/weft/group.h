/* Groups of tasks that succeed or fail together. */
#pragma once
#include <weft/task.h>

typedef struct weft_group weft_group;

/* The caller owns the group until weft_group_free. Any thread; never waits or collects. */
WEFT_API int weft_group_new(weft_group **group);

/* Starts a task as a member of the group. arg is a root while the member runs. The first member to
 * return nonzero cancels the group.
 * Any thread; never waits or collects. */
WEFT_API int weft_group_spawn(weft_group *group, int (*fn)(void *arg), void *arg);
WEFT_API int weft_group_spawn_with(weft_group *group, int (*fn)(void *arg), void *arg,
                                   const weft_task_options *options);

/* Cancels the group's members, present and future.
 * Any thread or signal handler; never waits or collects. */
WEFT_API void weft_group_cancel(weft_group *group);

/* Waits for all members. Gives the first nonzero result, with that member's weft_last_error; else
 * WEFT_ECANCELED if the group was canceled; else 0. The group is then reset for reuse. If the
 * waiting task is canceled, it cancels the group and keeps waiting. After a timeout the members
 * keep running.
 * Any thread; may wait. */
WEFT_API int weft_group_wait(weft_group *group);
WEFT_API int weft_group_wait_until(weft_group *group, uint64_t deadline);

/* Cancels any remaining members, waits for them, and frees the group. NULL is ignored.
 * Any thread; may wait. */
WEFT_API void weft_group_free(weft_group *group);
