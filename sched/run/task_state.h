/* State that others attach to a task: task-locals (weft_local_set), inherited values and scopes.
 * Only the task itself changes any of it. */
#pragma once
#include "sched/thread/task_record.h"

/* ---- Task-locals. ---- */

/* On the task: destroys all that it has. */
void weft__locals_destroy(weft_task *self);

/* In a pause: the memory that holds their values. */
void weft__locals_bounds(const struct weft__locals *locals, const void **begin, const void **end);

/* ---- Inherited values: bytes that start as 0, and that a task passes on. They are so few and
 * small because each job carries a copy, inside the weft_job that the host has allocated. ---- */

typedef enum weft__inheritance {
    WEFT__INHERITED_BY_ALL,     /* by the tasks that it spawns, and by the thieves of its jobs */
    WEFT__INHERITED_BY_THIEVES, /* only by the thieves */
} weft__inheritance;

static inline uint8_t *weft__inherited(weft_task *task, weft__inheritance which) {
    return &task->state.inherited[which];
}

/* ---- Scopes: what a task begins and later ends, such as weft_gc_disable. A coroutine cannot yield
 * inside one that it began, and weft_state_restore ends those that began after the save. ---- */

typedef struct weft__scope_kind {
    const char *name; /* completes "a coroutine cannot yield inside" */
    int (*end)(void); /* ends the calling task's innermost one, or fails */
    int index;        /* set by registering */
} weft__scope_kind;

void weft__scope_register(weft__scope_kind *kind); /* before main */

/* By index. Those that are not registered are NULL. */
extern const weft__scope_kind *weft__scope_kinds[WEFT__SCOPE_KINDS];

/* A count is not reset for a new task, because only changes in it are compared. */
static inline void weft__scope_begin(weft_task *self, const weft__scope_kind *kind) {
    self->state.scopes[kind->index]++;
}

static inline void weft__scope_end(weft_task *self, const weft__scope_kind *kind) {
    self->state.scopes[kind->index]--;
}

static inline void weft__task_state_reset(weft_task *task) {
    for (int index = 0; index < WEFT__INHERITED_VALUES; index++) task->state.inherited[index] = 0;
}
