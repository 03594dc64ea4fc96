/* Tasks block in the C library until a pipe is closed, which happens only after several
 * collections. With weft_blocking there are more such tasks than cores: their calls must not be
 * interrupted, and other tasks must still run. A blocking call that begins just as the stop signal
 * is sent must not be interrupted either. */
#include "stress_tests/support/objects.h"
#include <errno.h>
#include <poll.h>

enum { COLLECTIONS = 5, NAPS = 20 };
/* nanoseconds: longer than a stop waits before it signals, and than the monitor's tick */
enum { LONGEST_DELAY = 150000 };

static int ends[2];
static bool blocking;
static atomic_int sitting;

static void sit(void *unused) {
    (void)unused;
    sitting++;
    while (poll(&(struct pollfd){ends[0], POLLIN}, 1, -1) < 0)
        stress_check(errno == EINTR && !blocking, "poll failed: %m");
}

static void nap(void *unused) {
    (void)unused;
    stress_check(usleep(50) == 0, "a blocking call failed: %m");
}

static void *work_and_nap(void *seed) {
    uint64_t random = (uintptr_t)seed;
    for (int count = 0; count < NAPS; count++) {
        stress_spin(stress_below(&random, LONGEST_DELAY));
        stress_ok(weft_blocking(nap, NULL));
    }
    return NULL;
}

static void return_at_once(void *unused) { (void)unused; }

static void *hold_and_sit(void *seed) {
    const cell *list = new_list((uintptr_t)seed);
    if (blocking) {
        /* This arms the monitor, so that the long call may begin at any point of its tick. */
        stress_ok(weft_blocking(return_at_once, NULL));
        stress_spin((uintptr_t)seed % LONGEST_DELAY);
        stress_ok(weft_blocking(sit, NULL));
    } else {
        sit(NULL);
    }
    check_list(list, (uintptr_t)seed);
    return NULL;
}

static void *collect(void *seed) {
    uint64_t random = (uintptr_t)seed;
    for (int round = 0; round < COLLECTIONS; round++) collect_and_reuse(&random);
    return NULL;
}

static void *collect_and_release(void *count) {
    while (sitting < (intptr_t)count) sched_yield();
    if (blocking) {
        weft_task *task;
        stress_ok(weft_spawn(&task, collect, count));
        stress_ok(weft_wait(task, NULL));
    } else {
        collect(count);
    }
    close(ends[1]);
    return NULL;
}

static void run_sitters(intptr_t count, uint64_t *random) {
    weft_task **tasks = allocated(calloc(count, sizeof *tasks));
    stress_check(pipe(ends) == 0, "cannot make a pipe: %m");
    sitting = 0;
    pthread_t releaser = start_thread(collect_and_release, (void *)count);
    for (int index = 0; index < count; index++)
        stress_ok(weft_spawn(&tasks[index], hold_and_sit, (void *)stress_random(random)));
    for (int index = 0; index < count; index++) stress_ok(weft_wait(tasks[index], NULL));
    pthread_join(releaser, NULL);
    close(ends[0]);
    free(tasks);
}

static void run(uint64_t seed) {
    blocking = false;
    run_sitters(stress_threads(), &seed);
    blocking = true;
    run_sitters(stress_threads() + 2, &seed);

    collector other;
    start_collector(&other, stress_random(&seed));
    run_on_tasks_and_threads(work_and_nap, seed);
    stop_collector(&other);
}

STRESS_SCENARIO(.name = "long-c-call", .round = run,
                .summary = "collections and other tasks go on while tasks sit in a C library")
