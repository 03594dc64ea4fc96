/* A child process under load is sent SIGINT, at random moments and from inside pauses. The host's
 * handler must run each time. Once the handler is removed, the signal must end the process. */
#include "stress_tests/steps/load.h"
#include "stress_tests/support/objects.h"
#include <signal.h>
#include <sys/wait.h>

enum { INTERRUPTS = 20 };

static weft_task *_Atomic sleeper;
static atomic_bool wanted_in_pause;

static void on_interrupt(int number) {
    (void)number;
    weft_cancel(sleeper); /* NOLINT(bugprone-signal-handler): it is safe there */
}

static void interrupt_if_wanted(weft_gc_tracer *tracer, void *unused) {
    (void)tracer, (void)unused;
    if (atomic_exchange(&wanted_in_pause, false)) kill(getpid(), SIGINT);
}

static void *sleep_for_good(void *unused) {
    stress_check(weft_sleep(WEFT_FOREVER) == WEFT_ECANCELED, "an endless sleep has ended");
    return unused;
}

static void interrupt(uint64_t *random) {
    weft_task *task;
    stress_ok(weft_spawn(&task, sleep_for_good, NULL));
    sleeper = task;
    stress_spin(stress_below(random, 100000));
    if (stress_below(random, 2)) {
        wanted_in_pause = true;
        weft_gc_collect();
    } else {
        kill(getpid(), SIGINT);
    }
    /* ThreadSanitizer runs a handler only when its thread next calls the C library. */
    int error;
    do error = weft_wait_until(task, NULL, STRESS_SANITIZED ? weft_now() + 1000000 : WEFT_FOREVER);
    while (error == WEFT_ETIMEDOUT);
    stress_ok(error);
}

static void interrupt_apart(uint64_t seed) {
    static const weft_gc_hooks hooks = {sizeof hooks, .roots = interrupt_if_wanted};
    int flags = (seed % 2 ? SA_RESTART : 0) | (seed % 3 ? SA_ONSTACK : 0);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = flags}, NULL);
    stress_ok(weft_gc_add_hooks(&hooks));
    stress_load_start(stress_random(&seed));
    for (int count = 0; count < INTERRUPTS; count++) interrupt(&seed);
    fputs("all were handled", stderr);
    signal(SIGINT, SIG_DFL);
    interrupt(&seed);
}

static void run(uint64_t seed) {
    stress_ending ending = stress_apart(seed);
    stress_check(WIFSIGNALED(ending.status) && WTERMSIG(ending.status) == SIGINT &&
                     strcmp(ending.errors, "all were handled") == 0,
                 "it ended with status %#x and: %s", ending.status, ending.errors);
}

STRESS_SCENARIO(.name = "interrupt", .round = run, .apart = interrupt_apart,
                .summary = "Ctrl-C reaches the host's handler or ends the process, also in a pause")
