/* Teams: members that run at the same time, and so may wait for each other in any way, even by
 * spinning. Each member has a thread of its own, the same from one region to the next. A region is
 * one run of a function by the members, and the task that starts it is member 0, the leader.
 *
 * Members count against the cores while they work, so tasks and loops make way for them. A member
 * that waits spins briefly, and then sleeps and gives its core back. To Weft's other functions, a
 * member is a plain thread. */
#pragma once
#include <weft/api.h>

typedef struct weft_team weft_team;

/* A team has no threads until a region needs them. The caller owns it until weft_team_free.
 * Any thread; never waits or collects. */
WEFT_API int weft_team_new(weft_team **team);

typedef struct weft_team_options {
    size_t size;       /* sizeof(weft_team_options); a field left zero takes its default */
    size_t stack_size; /* of each member's thread; by default, the system's for a thread */
    uint64_t spin_ns;  /* how long a member spins before it sleeps; by default 1 ms */
} weft_team_options;

/* weft_team_new with options. Any thread; never waits or collects. */
WEFT_API int weft_team_new_with(weft_team **team, const weft_team_options *options);

/* Ends the team's threads, which weft_shutdown does not. It must have no region under way. NULL is
 * ignored.
 * Any thread; may wait. */
WEFT_API void weft_team_free(weft_team *team);

typedef void weft_team_fn(unsigned member, void *arg);

/* Runs a region: each of `members` members, up to 16,384, calls fn. It returns when all have. The
 * caller is pinned meanwhile. If it fails, for want of threads or with WEFT_EBUSY because the team
 * has a region under way, nothing has run. A region of one member needs no team, which may be NULL.
 * No longjmp or exception may leave fn, and members do not see the leader's cancellation.
 * Any thread; may wait and collect. */
WEFT_API int weft_team_run(weft_team *team, unsigned members, weft_team_fn *fn, void *arg);

/* weft_team_run in two halves, between which the caller does member 0's part itself. The end takes
 * the same team and number of members.
 * Any thread; may wait and collect. */
WEFT_API int weft_team_begin(weft_team *team, unsigned members, weft_team_fn *fn, void *arg);
WEFT_API void weft_team_end(weft_team *team, unsigned members);

/* Waits until every member has called it. `member` is the caller's own number. It does nothing if
 * the team is NULL.
 * Only a member; may wait and collect. */
WEFT_API void weft_team_barrier(weft_team *team, unsigned member);

/* Has every member call fn, with the region's arg, as it reaches the next barrier or the region's
 * end. Those that already wait there do so at once. So they can share work that has turned up.
 * Further calls before that barrier has ended add nothing, and must give the same fn.
 * Only a member; never waits or collects. */
WEFT_API void weft_team_defer(weft_team *team, weft_team_fn *fn);

/* One step of a busy wait, for members' waits of their own. Start with *state at 0. It gives false
 * once the caller should sleep instead, as by weft_park: after the team's spin_ns, or when its core
 * is needed. `team` may be NULL.
 * Any thread; may collect. */
WEFT_API bool weft_team_spin(const weft_team *team, uint64_t *state);

/* How many members a region could have without displacing other work: one for the caller, and one
 * for each idle core. It is only a hint.
 * Any thread; never waits or collects. */
WEFT_API unsigned weft_cores_available(void);

/* Whether the caller is a task, or is inside a loop, a fork or a region. If not, it is a plain
 * thread that runs by itself.
 * Any thread; never waits or collects. */
WEFT_API bool weft_in_parallel(void);
