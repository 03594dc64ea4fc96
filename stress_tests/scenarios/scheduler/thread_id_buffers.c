/* Loop bodies fill their scratch space, and tasks their task-local buffer. Each then lets other
 * work use its thread, and must find its buffer unchanged on whichever thread it resumes. */
#include "stress_tests/harness/stress.h"
#include <stdatomic.h>
#include <stdlib.h>

enum { WORDS = 64, ITERATIONS = 48, TASKS = 16, STEPS = 8 };

static atomic_long visited, destroyed;

static void destroy_buffer(void *buffer) {
    free(buffer);
    destroyed++;
}

static const weft_local buffer_key = {destroy_buffer};

static void fill(uint64_t *buffer, uint64_t seed) {
    for (int word = 0; word < WORDS; word++) buffer[word] = stress_random(&seed);
}

static void inspect(const uint64_t *buffer, uint64_t seed, const char *kind) {
    for (int word = 0; word < WORDS; word++)
        stress_check(buffer[word] == stress_random(&seed), "another wrote to this %s", kind);
}

static int scribble(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    fill(weft_scratch(), begin + end);
    return 0;
}

static void loop_with_scratch(int64_t count, int (*body)(int64_t, int64_t, void *), uint64_t seed) {
    weft_loop_options options = stress_any_schedule(&seed);
    options.scratch_size = WORDS * sizeof(uint64_t);
    options.limit = stress_below(&seed, 2) ? 0 : 1 + stress_below(&seed, ITERATIONS);
    stress_ok(weft_for_with(0, count, body, (void *)stress_random(&seed), &options));
}

static void give_way(uint64_t seed) {
    switch (stress_below(&seed, 3)) {
    case 0: weft_yield(); break;
    case 1: stress_ok(weft_sleep(stress_below(&seed, 50000))); break;
    default: loop_with_scratch(4, scribble, seed);
    }
}

static int use_scratch(int64_t begin, int64_t end, void *seed) {
    uint64_t *scratch = weft_scratch();
    for (int64_t index = begin; index < end; index++) {
        uint64_t own = (uintptr_t)seed + index;
        fill(scratch, own);
        give_way(own);
        stress_check(weft_scratch() == scratch, "a body's scratch space moved");
        inspect(scratch, own, "scratch space");
        visited++;
    }
    return 0;
}

static void *use_local(void *seed) {
    stress_check(!weft_local_get(&buffer_key), "a new task has another's buffer");
    uint64_t random = (uintptr_t)seed, *buffer = malloc(WORDS * sizeof *buffer);
    stress_check(buffer, "out of memory");
    stress_ok(weft_local_set(&buffer_key, buffer));
    for (int step = 0; step < STEPS; step++) {
        uint64_t own = stress_random(&random);
        fill(weft_local_get(&buffer_key), own);
        give_way(own);
        inspect(weft_local_get(&buffer_key), own, "task-local buffer");
    }
    return NULL;
}

static void run(uint64_t seed) {
    visited = destroyed = 0;
    weft_task *tasks[TASKS];
    for (int index = 0; index < TASKS; index++)
        stress_ok(weft_spawn(&tasks[index], use_local, (void *)stress_random(&seed)));
    loop_with_scratch(ITERATIONS, use_scratch, seed);
    for (int index = 0; index < TASKS; index++) stress_ok(weft_wait(tasks[index], NULL));
    stress_check(visited == ITERATIONS, "%ld of %d iterations ran", visited, ITERATIONS);
    stress_check(destroyed == TASKS, "%ld of %d buffers were destroyed", destroyed, TASKS);
}

STRESS_SCENARIO(.name = "thread-id-buffers", .round = run,
                .summary = "scratch space and task-locals stay private when a task moves")
