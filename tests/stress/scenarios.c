/* Scenarios that end in each way that the harness must report. */
#include "stress_tests/harness/stress.h"
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static void say_prepare(void) { printf("prepare %d\n", stress_threads()); }
static void say_round(uint64_t seed) { printf("round %" PRIu64 "\n", stress_random(&seed)); }
static void say_finish(void) { puts("finish"); }

static void idle(uint64_t seed) {
    (void)seed;
    stress_ok(weft_sleep(1000000));
}

static int fail_everywhere(int64_t begin, int64_t end, void *seed) {
    stress_check(begin > end, "drew %" PRIu64, *(uint64_t *)seed);
    return 0;
}

static void fail_in_third_round(uint64_t seed) {
    static int rounds;
    if (++rounds == 3) weft_for(0, 100, fail_everywhere, &seed);
}

static void fail_a_call(void) { stress_ok(weft_configure("colour", "red")); }

static void *wait_for_ever(void *chan) {
    weft_chan_recv(chan, NULL);
    return NULL;
}

static void hang(uint64_t seed) {
    (void)seed;
    weft_chan *chan;
    weft_task *task;
    stress_ok(weft_chan_new(&chan, 0));
    stress_ok(weft_spawn_with(&task, wait_for_ever, chan,
                              &(weft_task_options){sizeof(weft_task_options), "the-stuck-task"}));
    weft_wait(task, NULL);
}

static void crash(uint64_t seed) {
    (void)seed;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    abort();
}

static void leave(uint64_t seed) {
    (void)seed;
    _exit(0);
}

/* As a sanitizer does that has found a race or a leak. */
static void exit_badly(void) { _exit(66); }
static void object_at_exit(void) { atexit(exit_badly); }

static void lack_a_device(void) { stress_skip("there is no %s", "abacus"); }

__attribute__((constructor)) static void register_scenarios(void) {
    static stress_scenario scenarios[] = {
        {"talks", "prints each call", say_prepare, say_round, say_finish},
        {"fails", "fails in many tasks at once", .round = fail_in_third_round},
        {"fails-early", "fails to prepare", fail_a_call, idle},
        {"hangs", "waits for ever", .round = hang},
        {"crashes", "aborts", .round = crash},
        {"leaves", "exits in a round", .round = leave},
        {"objects", "fails at exit", object_at_exit, idle},
        {"skips", "cannot run", lack_a_device, crash},
        {"idles", "sleeps", .round = idle},
    };
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        stress_register(&scenarios[i]);
}
