/* Running one function on tasks and plain threads at once. */
#pragma once
#include "tests/support.h"
#include <pthread.h>

enum { TASKS = 12, THREADS = 3, ROUNDS = 1000 };

/* None may return anything but NULL. */
static inline void run_everywhere(void *(*fn)(void *), void *arg) {
    weft_task *tasks[TASKS];
    pthread_t threads[THREADS];
    for (int index = 0; index < TASKS; index++) assert_ok(weft_spawn(&tasks[index], fn, arg));
    for (int index = 0; index < THREADS; index++) pthread_create(&threads[index], NULL, fn, arg);
    for (int index = 0; index < TASKS + THREADS; index++) {
        void *result = &result;
        if (index < TASKS)
            assert_ok(weft_wait(tasks[index], &result));
        else
            pthread_join(threads[index - TASKS], &result);
        assert_null(result);
    }
}
