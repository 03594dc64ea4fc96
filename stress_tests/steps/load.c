/* The background load: a few tasks and one plain thread take random steps until `stopping` is
 * set. */
#include "stress_tests/steps/load.h"
#include "stress_tests/support/objects.h"

enum { TASKS = 4 };

static atomic_bool stopping;
static weft_task *tasks[TASKS];
static pthread_t thread;

static void *keep_working(void *seed) {
    stress_ok(weft_thread_attach());
    for (uint64_t random = (uintptr_t)seed; !stopping; weft_yield())
        steps_take_any(stress_random(&random));
    return NULL;
}

void stress_load_start(uint64_t seed) {
    steps_prepare();
    stopping = false;
    for (int index = 0; index < TASKS; index++)
        stress_ok(weft_spawn(&tasks[index], keep_working, (void *)stress_random(&seed)));
    thread = start_thread(keep_working, (void *)stress_random(&seed));
}

/* Wine 8 can deadlock in any program whose I/O completes during ExitProcess. It delivers the result
 * to the exiting thread, which then needs a lock that a killed thread holds.
 *
 * musl refuses dlopen once the atexit handlers have run, which would fail the first weft_uv_run
 * as it loads libuv. So on musl each step is taken once beforehand. */
void stress_load_start_until_exit(uint64_t seed) {
    steps_skip_io = ON_WINDOWS;
    stress_load_start(seed);
    if (ON_MUSL) steps_take_each(seed);
}

void stress_load_stop(void) {
    stopping = true;
    for (int index = 0; index < TASKS; index++) stress_ok(weft_wait(tasks[index], NULL));
    pthread_join(thread, NULL);
}

void stress_load_expect_exit(void) {
    const char *given = getenv("TSAN_OPTIONS");
    char options[1024];
    snprintf(options, sizeof options, "%s report_thread_leaks=0", given ? given : "");
    setenv("TSAN_OPTIONS", options, 1);
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
}
