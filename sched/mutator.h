/* The scheduler's interface for code that runs on the host's tasks and threads: the mutators, in a
 * collector's terms. The layers above may use the names that are listed here, and no others.
 *
 *   who is running   weft__thread, weft__thread_self, weft__task_self; of their fields, a thread's
 *                    `task` and `heap`, and a task's `head` and `thread`
 *   entering Weft    weft__enter, weft__leave, weft__leave_on_exit, weft__enter_pinned,
 *                    weft__leave_pinned, weft__pin, weft__unpin, weft__runtime_pins
 *   putting off a    weft__critical_begin, weft__critical_end, weft__critical_lock,
 *   stop             weft__critical_unlock, weft__is_critical
 *   hiding frames    weft__may_hide_frames, weft__call_hidden, weft__call_hidden_allocator,
 *                    weft__hidden_keep, weft__entry_frame, weft__frames_show,
 *                    weft__frames_hide_again
 *   answering a stop weft__world_wants, weft__safepoint, weft__world_stopping
 *   foreign code     weft__run_safe, weft__blocking, weft__call_behind_barrier
 *   waiting          weft__suspend, weft__wake, weft__park, weft__shield_change,
 *                    weft__guard_lock, weft__guard_unlock, weft__jobs_set_polling
 *   tasks of Weft's  weft__spawn_internal, weft__task_retire, weft__task_hooks_begin,
 *                    weft__task_hooks_finish
 *   the scheduler    weft__scheduler, weft__cores
 *   signals          weft__listener, weft__listener_start, weft__listener_await,
 *                    WEFT__LISTENER_SETTING
 *   traces           weft__span_begin, weft__span_end, weft__span_record, weft__lane_of,
 *                    weft__event_name_task, weft__timeline_poll_begin, weft__timeline_poll_end */
#pragma once
#include "sched/debug/listener.h"
#include "sched/run/call.h"
#include "sched/run/cancel.h"
#include "sched/run/core.h"
#include "sched/run/scheduler.h"
#include "sched/run/suspend.h"
#include "sched/run/task.h"
#include "sched/run/task_hooks.h"
#include "sched/run/timeline.h"
#include "sched/sync/lock.h"
#include "sched/sync/park.h"
#include "sched/thread/hidden.h"

/* A small number that no other attached thread has. */
static inline unsigned weft__thread_number(const weft__thread *thread) { return thread->number; }

/* Counted from 0, or -1 for a plain thread. */
static inline int weft__worker_index(const weft__thread *thread) {
    return thread->is_worker ? thread->worker.index : -1;
}
