/* Groups of tasks that succeed or fail together. */
#pragma once
#include <weft/task.h>

typedef struct weft_group weft_group;

/* The caller owns the group until weft_group_free. Any thread; never waits or collects. */
WEFT_API int weft_group_new(weft_group **group);

/* Starts a member, whose arg is a root while it runs. The first to return nonzero cancels the
 * group.
 * Any thread; never waits or collects. */
WEFT_API int weft_group_spawn(weft_group *group, int (*fn)(void *arg), void *arg);
WEFT_API int weft_group_spawn_with(weft_group *group, int (*fn)(void *arg), void *arg,
                                   const weft_task_options *options);

/* Cancels its members, present and future.
 * Any thread or signal handler; never waits or collects. */
WEFT_API void weft_group_cancel(weft_group *group);

/* Waits for all members. Gives the first nonzero result, with that member's weft_last_error; else
 * WEFT_ECANCELED if the group was canceled; else 0. The group is then as new. A waiter that is
 * canceled cancels the group and waits on. At the deadline the members keep running.
 * Any thread; may wait. */
WEFT_API int weft_group_wait(weft_group *group);
WEFT_API int weft_group_wait_until(weft_group *group, uint64_t deadline);

/* Cancels the members that are left and waits for them first. NULL is ignored.
 * Any thread; may wait. */
WEFT_API void weft_group_free(weft_group *group);
