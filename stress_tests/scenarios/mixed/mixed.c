/* Tasks and plain threads take random steps that use the scheduler, the collector, cfunctions and
 * the GPU. Memory must not grow. */
#include "stress_tests/steps/steps.h"
#include "stress_tests/support/footprint.h"
#include <fcntl.h>
#include <inttypes.h>

enum { STEPS = 20, PLAIN_THREADS = 2, TASKS_PER_CORE = 2, MOST_FALSELY_RETAINED = 100 };

static int nowhere; /* /dev/null, for dumping the tasks while they run */

static void *take_steps(void *seed) {
    uint64_t random = (uintptr_t)seed;
    stress_ok(weft_thread_attach());
    for (int count = 0; count < STEPS; count++) steps_take_any(stress_random(&random));
    return NULL;
}

static int take_steps_as_member(void *seed) { return take_steps(seed) != NULL; }

static void prepare(void) {
    nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    steps_use_gpu = weft_gpu_available();
    if (!steps_use_gpu) printf("mixed: leaves the GPU out: %s\n", weft_last_error());
    steps_prepare();
    steps_take_each(0);
}

static void run(uint64_t seed) {
    pthread_t threads[PLAIN_THREADS];
    for (int index = 0; index < PLAIN_THREADS; index++)
        threads[index] = start_thread(take_steps, (void *)stress_random(&seed));
    weft_group *group;
    stress_ok(weft_group_new(&group));
    for (int count = 0; count < TASKS_PER_CORE * stress_threads(); count++)
        stress_ok(weft_group_spawn(group, take_steps_as_member, (void *)stress_random(&seed)));
    take_steps((void *)seed);
    stress_ok(weft_dump_tasks(nowhere));
    stress_ok(weft_group_wait(group));
    weft_group_free(group);
    for (int index = 0; index < PLAIN_THREADS; index++) pthread_join(threads[index], NULL);
    stress_footprint_note();
}

static void finish(void) {
    weft_gc_collect();
    stress_ok(weft_gc_wait_finalizers());
    stress_check(steps_finalizers_left() <= MOST_FALSELY_RETAINED,
                 "%" PRId64 " finalizers never ran", steps_finalizers_left());
    stress_footprint_judge();
    stress_ok(weft_shutdown());
}

STRESS_SCENARIO(.name = "mixed", .prepare = prepare, .round = run, .finish = finish,
                .summary = "all four parts at random, with every result checked and memory flat")
