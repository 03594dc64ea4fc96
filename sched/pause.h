/* The scheduler's interface for stopping the world. The layers above may use the names that are
 * listed here, and no others.
 *
 *   stopping      weft__world_pause, weft__world_last_to_stop, weft__wipe_dead_frames
 *   late threads  weft__world_is_delayed, weft__world_await_overdue
 *   quiet stops   weft__world_may_stop_quietly, weft__world_pause_quietly,
 *                 weft__world_end_quiet_stop, weft__world_watch
 *   all threads   weft__threads, and each one's `next`
 *   getting help  weft__scheduler_start_helpers, weft__cores_for_help, weft__recruit_helpers,
 *                 weft__dismiss_helpers
 *   afterwards    weft__scheduler_trim_stacks */
#pragma once
#include "sched/run/core.h"
#include "sched/run/scheduler.h"
#include "sched/thread/world.h"

/* In a pause: whether the thread was stopped at an arbitrary instruction, and not at a safepoint.
 */
static inline bool weft__thread_was_interrupted(const weft__thread *thread) {
    return thread->world.saved.interrupted;
}

/* As debuggers show it. */
static inline int weft__thread_id(const weft__thread *thread) { return thread->os.id; }
