/* An interpreter's prompt. An evaluation that would never end, deep in nested loops, gets a real
 * SIGINT, whose handler cancels it. Its clean-up must still be able to wait, and the next
 * evaluation must run as if nothing had happened. */
#include "stress_tests/support/objects.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { LEVELS = 3, WIDTH = 3, LEAVES = WIDTH * WIDTH * WIDTH };

static weft_task *_Atomic evaluator;
static atomic_bool handled;
static atomic_long under_way, finished;
static weft_chan *silent;

static void on_interrupt(int number) {
    signal(number, on_interrupt); /* Windows has reset it */
    weft_cancel(evaluator);       /* NOLINT(bugprone-signal-handler): a handler may call it */
    handled = true;
}

/* With kill, the kernel picks the thread. A sanitized build uses only raise, since ThreadSanitizer
 * would delay the signal on a thread that sleeps in one of Weft's raw system calls. */
static void *press_control_c(void *seed) {
    uint64_t random = (uintptr_t)seed;
    usleep(stress_below(&random, 2) ? stress_below(&random, 2000) : 0);
    if (STRESS_SANITIZED || ON_WINDOWS || stress_below(&random, 2))
        raise(SIGINT);
    else
        kill(getpid(), SIGINT);
    return NULL;
}

static int sleep_for_ever(void *unused) {
    (void)unused;
    return weft_sleep_until(WEFT_FOREVER);
}

static int wait_for_group(void) {
    weft_group *group;
    stress_ok(weft_group_new(&group));
    stress_ok(weft_group_spawn(group, sleep_for_ever, NULL));
    int result = weft_group_wait(group);
    weft_group_free(group);
    return result;
}

static int never_end(uint64_t seed) {
    switch (stress_below(&seed, 4)) {
    case 0: return sleep_for_ever(NULL);
    case 1: return weft_chan_recv(silent, NULL);
    case 2: return wait_for_group();
    default:
        while (!weft_canceled()) stress_spin(1000);
        return WEFT_ECANCELED;
    }
}

static int end_soon(uint64_t seed) {
    finished++;
    return stress_below(&seed, 4) ? 0 : weft_sleep(1000);
}

typedef struct expression {
    int (*leaf)(uint64_t seed);
    uint64_t seed;
    int level;
} expression;

static int evaluate(expression whole);

static int evaluate_parts(int64_t begin, int64_t end, void *arg) {
    const expression *whole = arg;
    int error = 0;
    under_way++;
    for (int64_t part = begin; part < end && !error; part++)
        error = evaluate((expression){whole->leaf, whole->seed + part, whole->level + 1});
    under_way--;
    return error;
}

static int evaluate(expression whole) {
    if (whole.level == LEVELS) return whole.leaf(whole.seed);
    weft_loop_options options = stress_any_schedule(&whole.seed);
    return weft_for_with(0, WIDTH, evaluate_parts, &whole, &options);
}

static void evaluate_in_full(uint64_t seed, const char *what) {
    finished = 0;
    int error = evaluate((expression){end_soon, seed});
    stress_check(!error, "%s failed: %s", what, weft_last_error());
    stress_check(finished == LEAVES, "%s ran %ld of %d leaves", what, finished, LEAVES);
}

static void *serve_prompt(void *seed) {
    uint64_t random = (uintptr_t)seed;
    evaluator = weft_self();
    handled = false;
    pthread_t user = start_thread(press_control_c, (void *)stress_random(&random));
    int result = evaluate((expression){never_end, stress_random(&random)});
    stress_check(result == WEFT_ECANCELED, "the evaluation gave %d: %s", result, weft_last_error());
    stress_check(under_way == 0, "%ld bodies outlived their loops", under_way);

    stress_ok(weft_cancel_hold());
    evaluate_in_full(stress_random(&random), "the clean-up");
    weft_cancel_release();
    stress_check(weft_canceled(), "the clean-up undid the cancellation");
    stress_check(weft_cancel_clear(), "there was no cancellation to clear");
    evaluate_in_full(stress_random(&random), "the next evaluation");
    while (!handled) stress_ok(weft_sleep(10000)); /* the handler must be done with this task */
    pthread_join(user, NULL); /* MinGW's pthread_detach can hang if the thread is ending */
    return NULL;
}

static void prepare(void) {
    signal(SIGINT, on_interrupt);
    stress_ok(weft_chan_new(&silent, 0));
}

/* The prompt is on the main thread, and then in a task. */
static void run(uint64_t seed) {
    serve_prompt((void *)stress_random(&seed));
    weft_task *task;
    stress_ok(weft_spawn(&task, serve_prompt, (void *)stress_random(&seed)));
    stress_ok(weft_wait(task, NULL));
}

STRESS_SCENARIO(.name = "repl-interrupt", .prepare = prepare, .round = run,
                .summary = "Ctrl-C ends an evaluation inside nested loops, and the next one runs")
