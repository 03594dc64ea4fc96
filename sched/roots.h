/* The scheduler's interface for roots: the stacks and other memory that may point to collected
 * objects. The layers above may use the names that are listed here, and no others.
 *
 *   adding    weft__root_range, weft__root_range_add, weft__root_range_add_tracked,
 *             weft__root_range_remove
 *   changing  weft__root_range_will_change, weft__root_range_has_changed
 *   visiting  weft__visitor, weft__scan_begin, weft__scan_some, weft__scan_suspended
 *   asking    weft__scan_sees_caller, weft__is_in_callers_frames, weft__holder_search,
 *             weft__holder_find */
#pragma once
#include "sched/debug/holder.h"
#include "sched/host/scan.h"
#include "sched/thread/root_range.h"
#include "sched/thread/task_record.h"
#include "sched/thread/thread.h"

/* A quick form of weft__scan_sees_caller, which has to decide when this is false. */
static inline bool weft__is_on_known_stack(const weft_task *self) {
    return weft__likely(weft__stack_contains(self->stack, weft__cpu_stack_pointer())) ||
           self->host.uses_own_stacks;
}

/* Whether the address is in a frame of the calling task that is scanned for as long as the frame
 * lasts. A plain thread may detach, and the frames in a blocking region are never scanned. */
static inline bool weft__is_in_callers_frames(const void *address) {
    const weft_task *self = weft__task_self();
    return self && self->kind != WEFT__TASK_THREAD && !self->calls.region &&
           weft__stack_contains(self->stack, address);
}
