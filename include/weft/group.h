/* Groups of tasks that succeed or fail together. */
#pragma once
#include <weft/task.h>

typedef struct weft_group weft_group;

WEFT_API int weft_group_new(weft_group **group);

/* Starts a member, from any task. The first to return nonzero cancels the group. */
WEFT_API int weft_group_spawn(weft_group *group, int (*fn)(void *arg), void *arg);
WEFT_API int weft_group_spawn_with(weft_group *group, int (*fn)(void *arg), void *arg,
                                   const weft_task_options *options);

/* Cancels its members, present and future. Safe in a signal handler. */
WEFT_API void weft_group_cancel(weft_group *group);

/* Waits for all members. Gives the first nonzero result, with that member's weft_last_error; else
 * WEFT_ECANCELED if the group was canceled; else 0. The group is then as new. A waiter that is
 * canceled cancels the group and waits on. At the deadline the members keep running. */
WEFT_API int weft_group_wait(weft_group *group);
WEFT_API int weft_group_wait_until(weft_group *group, uint64_t deadline);

/* Cancels the members that are left and waits for them first. NULL is ignored. */
WEFT_API void weft_group_free(weft_group *group);
