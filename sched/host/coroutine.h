/* A coroutine's record. The layer above makes it, as an object, and says when it has died. */
#pragma once
#include "sched/thread/task_record.h"
#include <weft/coroutine.h>

enum { WEFT__COROUTINE_SUSPENDED, WEFT__COROUTINE_RUNNING, WEFT__COROUTINE_FINISHED };

/* A resume takes it from SUSPENDED to RUNNING, and then back or to FINISHED. Closing takes it from
 * SUSPENDED to FINISHED. It changes only in critical sections, and belongs to whoever ended
 * SUSPENDED. While it runs, its stack is scanned as its task's. */
struct weft_coroutine {
    _Atomic uint32_t state;
    weft__stack *stack;     /* whose `coroutine` points back */
    void *(*fn)(void *arg); /* NULL once it has started */
    void *value;
    uint64_t forks; /* its last task's count, which the next one's must not be behind */
};

/* In a critical section: gives a new one a stack of that size. NULL if there is none. */
weft__stack *weft__coroutine_take_stack(weft__thread *thread, weft_coroutine *coroutine,
                                        size_t size);

/* In a critical section or a pause: takes the stack of one that is not running. */
void weft__coroutine_drop_stack(weft__thread *thread, weft_coroutine *coroutine);
