/* Two tasks race, and ThreadSanitizer must show both. Each case has a fresh process. */
#include "tests/support.h"

static long contested;

/* Relaxed, so that it makes the two overlap without ordering them. */
static atomic_int stage;

static void reach(int next) { atomic_store_explicit(&stage, next, memory_order_relaxed); }

/* A spin would push the first access out of the sanitizer's history. */
static void nap_until(int wanted) {
    while (atomic_load_explicit(&stage, memory_order_relaxed) < wanted) usleep(1000);
}

/* What each does between its access and the other's. None of it has to do with the other task. */
static void (*meanwhile)(void);

__attribute__((noinline)) static void first_access(void) { contested = 1; }
__attribute__((noinline)) static void second_access(void) { contested += 2; }

static void *first_task(void *unused) {
    meanwhile();
    nap_until(1);
    first_access();
    meanwhile();
    reach(2);
    nap_until(3);
    return unused;
}

static void *second_task(void *unused) {
    meanwhile();
    reach(1);
    nap_until(2);
    meanwhile();
    second_access();
    reach(3);
    return unused;
}

static int race_in_tasks(void) {
    weft_task *tasks[2];
    require(weft_configure("threads", "2") == 0);
    require(weft_spawn(&tasks[0], first_task, NULL) == 0);
    require(weft_spawn(&tasks[1], second_task, NULL) == 0);
    require(weft_wait(tasks[0], NULL) == 0 && weft_wait(tasks[1], NULL) == 0);
    return 0;
}

static int play_part(int64_t begin, int64_t end, void *unused) {
    (void)end;
    return (begin == 0 ? first_task(unused) : second_task(unused)) != NULL;
}

static int race_in_loop(void) {
    require(weft_configure("threads", "2") == 0);
    return weft_for(0, 2, play_part, NULL);
}

static void do_nothing(void) {}

static void allocate(void) {
    for (int count = 0; count < 100; count++) weft_gc_alloc(16);
}

static void use_own_lock_and_channel(void) {
    weft_mutex mutex = {0};
    weft_mutex_lock(&mutex);
    weft_mutex_unlock(&mutex);
    static _Thread_local weft_chan *chan;
    if (!chan) weft_chan_new(&chan, 1);
    weft_chan_send(chan, NULL);
    weft_chan_recv(chan, NULL);
}

static void expect_both_stacks(int (*race)(void), void (*between)(void)) {
    meanwhile = between;
    outcome result = run_apart(race);
    const char *words[] = {"data race", "first_access", "first_task", "second_access",
                           "second_task"};
    for (size_t index = 0; index < sizeof words / sizeof *words; index++)
        if (!strstr(result.errors, words[index]))
            fail_msg("no %s in: %s", words[index], result.errors);
}

static void a_race_is_reported(void **state) {
    expect_both_stacks(race_in_tasks, (void (*)(void)) * state);
    expect_both_stacks(race_in_loop, (void (*)(void)) * state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"a plain race is reported", a_race_is_reported, .initial_state = do_nothing},
        {"allocating does not hide it", a_race_is_reported, .initial_state = allocate},
        {"nor do locks and channels that are not shared", a_race_is_reported,
         .initial_state = use_own_lock_and_channel},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
