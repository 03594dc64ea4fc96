/* A child process calls exit from each kind of caller, while tasks, collections and finalizers run.
 * The process must end with the status given to exit, and its atexit handlers must be able to use
 * Weft. */
#include "stress_tests/steps/load.h"
#include "stress_tests/support/objects.h"
#include <sys/wait.h>

/* Who calls exit. seed % WAYS chooses, and the exit status is FIRST_STATUS plus this value. */
enum { MAIN, THREAD, TASK, BLOCKING_REGION, LOOP, FINALIZER, WAYS };
enum { FIRST_STATUS = 40 };

static int status;
static uint64_t last_seed; /* for the handler */

static void take_a_few_steps(uint64_t seed) {
    for (int count = 0; count < 3; count++) steps_take_any(stress_random(&seed));
}

/* The atexit handler. Inside a blocking region it takes no steps, since frames there are not
 * roots. */
static void say_goodbye(void) {
    if (status != FIRST_STATUS + BLOCKING_REGION) take_a_few_steps(last_seed);
    fputs("goodbye", stderr);
    fflush(stderr); /* Wine buffers stderr until it has killed the other threads */
}

static void leave(void *unused) {
    (void)unused;
    exit(status);
}

static void *leave_at_once(void *unused) {
    leave(unused);
    return NULL;
}

static void *leave_blocking(void *unused) {
    stress_ok(weft_blocking(leave, unused));
    return NULL;
}

static int leave_in_last_range(int64_t begin, int64_t end, void *last) {
    (void)begin;
    if (end == (intptr_t)last) leave(NULL);
    return weft_sleep(100000);
}

static void leave_finalizing(void *object, void *unused) {
    (void)object;
    static atomic_flag left = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&left)) leave(unused);
}

static void exit_apart(uint64_t seed) {
    status = FIRST_STATUS + (int)(seed % WAYS);
    last_seed = ~seed;
    stress_load_start_until_exit(seed);
    atexit(say_goodbye);
    take_a_few_steps(seed);
    switch (seed % WAYS) {
    case MAIN: leave(NULL); break;
    case THREAD: start_thread(leave_at_once, NULL); break;
    case TASK: stress_ok(weft_spawn(NULL, leave_at_once, NULL)); break;
    case BLOCKING_REGION: stress_ok(weft_spawn(NULL, leave_blocking, NULL)); break;
    case LOOP: stress_ok(weft_for(0, 8, leave_in_last_range, (void *)8)); break;
    default:
        for (int count = 0; count < 100; count++)
            stress_ok(weft_gc_finalize(new_list(0), leave_finalizing, NULL));
    }
    for (;;) take_a_few_steps(seed++);
}

static void run(uint64_t seed) {
    for (int way = 0; way < WAYS; way++) {
        stress_ending ending = stress_apart(stress_below(&seed, UINT32_MAX) * WAYS + way);
        stress_check(WIFEXITED(ending.status) && WEXITSTATUS(ending.status) == FIRST_STATUS + way &&
                         strcmp(ending.errors, "goodbye") == 0,
                     "way %d ended with status %#x and: %s", way, ending.status, ending.errors);
    }
}

STRESS_SCENARIO(.name = "exit", .prepare = stress_load_expect_exit, .round = run,
                .apart = exit_apart,
                .summary = "exit ends the process with its status, whatever is running")
