/* Tasks sit in the C library until a pipe is closed, which happens only after collections have run.
 * Inside weft_blocking they outnumber the cores, must not be interrupted, and other tasks run. */
#include "objects.h"
#include <errno.h>
#include <poll.h>

enum { COLLECTIONS = 5 };

static int ends[2];
static bool blocking;
static atomic_int sitting;

static void sit(void *unused) {
    (void)unused;
    sitting++;
    while (poll(&(struct pollfd){ends[0], POLLIN}, 1, -1) < 0)
        stress_check(errno == EINTR && !blocking, "poll failed: %m");
}

static void *hold_and_sit(void *seed) {
    const cell *list = new_list((uintptr_t)seed);
    if (blocking)
        stress_ok(weft_blocking(sit, NULL));
    else
        sit(NULL);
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
}

STRESS_SCENARIO(.name = "long-c-call", .round = run,
                .summary = "collections and other tasks go on while tasks sit in a C library")
