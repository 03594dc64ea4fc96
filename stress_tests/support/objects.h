/* Helpers for scenarios that use the collector: allocation that must succeed, lists whose contents
 * follow from a seed and so can be checked, plain threads, and a thread that keeps collecting. */
#pragma once
#include "stress_tests/harness/stress.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline void *allocated(void *object) {
    stress_check(object, "allocation failed: %s", weft_last_error());
    return object;
}

static inline weft_gc_type new_type(weft_gc_type_options options) {
    weft_gc_type type;
    options.size = sizeof options;
    stress_ok(weft_gc_type_new(&type, &options));
    return type;
}

static inline pthread_t start_thread(void *(*fn)(void *arg), void *arg) {
    pthread_t thread;
    int error = pthread_create(&thread, NULL, fn, arg);
    stress_check(!error, "cannot start a thread: %s", strerror(error));
    return thread;
}

static inline void join_thread(void *thread) { pthread_join(*(pthread_t *)thread, NULL); }

/* Joins inside weft_blocking, so that no collection needs to signal the caller meanwhile. */
static inline void join_while_blocking(pthread_t thread) {
    stress_ok(weft_blocking(join_thread, &thread));
}

typedef struct cell {
    struct cell *next;
    uint64_t number;
} cell;

enum { LIST_LENGTH = 100 };

static inline cell *new_list(uint64_t seed) {
    cell *list = NULL;
    for (int index = LIST_LENGTH; index-- > 0;) {
        cell *made = allocated(weft_gc_alloc(sizeof *made));
        *made = (cell){list, seed + index};
        list = made;
    }
    return list;
}

static inline void check_list(const cell *list, uint64_t seed) {
    for (int index = 0; index < LIST_LENGTH; index++, list = list->next)
        stress_check(list && list->number == seed + index, "cell %d of a live list was lost",
                     index);
    stress_check(!list, "a live list has grown");
}

/* Runs a young or a full collection, and then allocates enough cells to overwrite any that the
 * collection wrongly freed. */
static inline void collect_and_reuse(uint64_t *random) {
    int64_t before = stress_stat("gc.collections");
    stress_below(random, 2) ? weft_gc_collect_young() : weft_gc_collect();
    stress_check(stress_stat("gc.collections") > before, "a collection did not take place");
    for (int count = 0; count < 30; count++) new_list(stress_random(random));
}

typedef struct collector {
    uint64_t random;
    atomic_bool stop;
    pthread_t thread;
} collector;

static inline void *keep_collecting(void *arg) {
    collector *self = arg;
    while (!self->stop) collect_and_reuse(&self->random);
    return NULL;
}

static inline void start_collector(collector *self, uint64_t seed) {
    *self = (collector){seed};
    self->thread = start_thread(keep_collecting, self);
}

static inline void stop_collector(collector *self) {
    self->stop = true;
    pthread_join(self->thread, NULL);
}

enum { OF_EACH = 3 };

/* Runs `fn` on OF_EACH tasks and OF_EACH plain threads at once, each with a seed of its own. */
static inline void run_on_tasks_and_threads(void *(*fn)(void *seed), uint64_t seed) {
    weft_task *tasks[OF_EACH];
    pthread_t threads[OF_EACH];
    for (int index = 0; index < OF_EACH; index++) {
        stress_ok(weft_spawn(&tasks[index], fn, (void *)stress_random(&seed)));
        threads[index] = start_thread(fn, (void *)stress_random(&seed));
    }
    for (int index = 0; index < OF_EACH; index++) stress_ok(weft_wait(tasks[index], NULL));
    for (int index = 0; index < OF_EACH; index++) pthread_join(threads[index], NULL);
}

/* A field of /proc/self/status that is a size, such as "VmRSS:", in bytes. */
static inline int64_t process_bytes(const char *field) {
#ifdef _WIN32
    return windows_process_bytes(field);
#endif
    FILE *file = fopen("/proc/self/status", "re");
    stress_check(file, "cannot read /proc/self/status: %m");
    int64_t bytes = -1;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strstr(line, field) == line) bytes = strtoll(line + strlen(field), NULL, 10) << 10;
    fclose(file);
    stress_check(bytes >= 0, "/proc/self/status has no %s", field);
    return bytes;
}
