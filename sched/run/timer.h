/* The deadlines of suspended tasks. */
#pragma once
#include "sched/thread/task_record.h"

/* It lives on the waiting task's stack. */
typedef struct weft__timer {
    uint64_t deadline;
    weft_task *task; /* NULL once it has fired */
    struct weft__timer_heap *heap;
    struct weft__timer *child, *next, *previous;
} weft__timer;

/* In a critical section. The task is woken at the deadline, unless the timer is removed first. */
void weft__timer_add(weft__timer *timer, weft_task *task, uint64_t deadline);
void weft__timer_remove(weft__timer *timer);
