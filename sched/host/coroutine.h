/* A coroutine's record. It is a collected object: gc/ allocates it, traces it, and drops its stack
 * when it becomes unreachable. */
#pragma once
#include "sched/thread/task_record.h"
#include <weft/coroutine.h>

enum { WEFT__COROUTINE_SUSPENDED, WEFT__COROUTINE_RUNNING, WEFT__COROUTINE_FINISHED };

/* A resume changes `state` from SUSPENDED to RUNNING, and later back to SUSPENDED or to FINISHED.
 * Closing changes it from SUSPENDED to FINISHED. The thread whose compare-and-swap leaves SUSPENDED
 * owns the record. The record changes only in critical sections, so a pause sees it whole. The
 * stack of a running coroutine is scanned through its task, and that of a suspended one through
 * this record. */
struct weft_coroutine {
    _Atomic uint32_t state;
    weft__stack *stack;     /* NULL once it has finished; stack->coroutine points back */
    void *(*fn)(void *arg); /* NULL once it has started */
    void *value;            /* the argument of fn, and then the value that a switch passes */
    /* jobs.last_number of the task that last ran it. States that the coroutine saved contain such
     * numbers, so a task that resumes it must number its forks above this. */
    uint64_t last_job_number;
};

/* In a critical section: gives a new coroutine a stack of `size` bytes, and returns the stack. NULL
 * if there is no memory for one. */
weft__stack *weft__coroutine_take_stack(weft__thread *thread, weft_coroutine *coroutine,
                                        size_t size);

/* In a critical section or a pause: releases the stack of a coroutine that is not running. */
void weft__coroutine_drop_stack(weft__thread *thread, weft_coroutine *coroutine);
