/* Cancellation follows a tree: a thief's parent is the task that it works for, and a member's is
 * its group. A parent outlasts its children. A task finds out that it is canceled by looking up the
 * tree, so that is true at once; the service thread walks down it to wake those that wait.
 *
 * Only that walk holds more than one children_lock, a parent's before its child's. It wakes tasks
 * meanwhile, so the locks of the run queues and the cores come after those. */
#pragma once
#include "atomics/relaxed.h"
#include "sched/thread/task_record.h"

/* Changes with each cancellation, so that a task looks up the tree only then. */
extern _Atomic uint64_t weft__cancel_epoch;

bool weft__canceled_above(weft_task *self);

static inline bool weft__canceled(weft_task *self) {
    if (weft__unlikely(self->cancel.is_requested)) return !self->cancel.shields;
    return self->cancel.parent && self->cancel.epoch != weft__cancel_epoch &&
           weft__canceled_above(self);
}

/* Begins (1) or ends (-1) holding cancellation off. Earlier forks are not covered. */
void weft__shield_change(weft_task *self, int change);

static inline void weft__cancel_reset(weft_task *task) {
    task->cancel.shields = 0;
    weft__relaxed_store(&task->cancel.is_requested, false);
}

/* Before the child starts. */
static inline void weft__cancel_inherit(weft_task *child, weft_task *parent) {
    child->cancel.parent = parent;
    child->cancel.epoch = 0;
}

/* Most children never wait, so one joins its parent's list only before its first wait, or that of a
 * child of its own. It then tests for cancellation again. */
void weft__cancel_link(weft_task *self);
void weft__cancel_unlink(weft_task *self);

/* For the service thread. */
void weft__cancel_deliver(void);
