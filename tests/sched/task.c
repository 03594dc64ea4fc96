/* Spawning, waiting, sleeping, yielding and task-locals. */
#include "base/util/sanitizer.h"
#include "tests/dump/text.h"
#include "tests/support.h"
#include <fenv.h>

static void *twice(void *number) { return as_pointer(2 * (intptr_t)number); }

static void *count_leaves(void *depth) {
    if (!depth) return as_pointer(1);
    weft_task *children[4];
    intptr_t sum = 0;
    for (int index = 0; index < 4; index++)
        if (weft_spawn(&children[index], count_leaves, as_pointer((intptr_t)depth - 1)))
            return NULL;
    for (int index = 0; index < 4; index++) {
        void *part = NULL;
        weft_wait(children[index], &part);
        sum += (intptr_t)part;
    }
    return as_pointer(sum);
}

static void *run_task(void *(*fn)(void *), void *arg) {
    weft_task *task;
    void *result;
    assert_ok(weft_spawn(&task, fn, arg));
    assert_ok(weft_wait(task, &result));
    return result;
}

static void a_tree_of_tasks_adds_up(void **state) {
    (void)state;
    assert_ptr_equal(run_task(count_leaves, as_pointer(6)), as_pointer(4096));
    assert_int_equal(stat_of("sched.tasks"), 0);
}

static void more_tasks_than_a_deque_holds_all_run(void **state) {
    (void)state;
    static weft_task *tasks[5000];
    for (intptr_t index = 0; index < 5000; index++)
        assert_ok(weft_spawn(&tasks[index], twice, as_pointer(index)));
    for (intptr_t index = 0; index < 5000; index++) {
        void *result;
        assert_ok(weft_wait(tasks[index], &result));
        assert_ptr_equal(result, as_pointer(2 * index));
    }
}

static void *relay(void *chan) {
    void *value = NULL;
    weft_chan_recv(chan, &value);
    return value;
}

static void *send_one(void *chan) { return as_pointer(weft_chan_send(chan, as_pointer(1))); }

static void a_timed_out_wait_keeps_the_handle(void **state) {
    (void)state;
    weft_chan *chan;
    weft_task *task;
    void *result;
    assert_ok(weft_chan_new(&chan, 0));
    assert_ok(weft_spawn(&task, relay, chan));
    assert_fails(weft_wait_until(task, &result, weft_now() + MILLISECOND), WEFT_ETIMEDOUT,
                 "deadline");
    assert_ok(weft_spawn(NULL, send_one, chan));
    assert_ok(weft_wait(task, &result));
    assert_ptr_equal(result, as_pointer(1));

    assert_ok(weft_spawn(&task, send_one, chan));
    weft_detach(task);
    assert_ok(weft_chan_recv(chan, NULL));
    while (stat_of("sched.tasks") > 0) weft_yield();
    weft_chan_free(chan);
}

static void misuse_is_an_error(void **state) {
    (void)state;
    assert_fails(weft_spawn(NULL, NULL, NULL), WEFT_EINVAL, "function");
    assert_fails(weft_wait(NULL, NULL), WEFT_EINVAL, "no task");
    weft_task_options unsized = {0};
    assert_fails(weft_spawn_with(NULL, twice, NULL, &unsized), WEFT_EINVAL,
                 "sizeof(weft_task_options)");
    struct {
        weft_task_options known;
        long newer;
    } later = {{sizeof later}, 1};
    assert_fails(weft_spawn_with(NULL, twice, NULL, &later.known), WEFT_ENOTSUP, "lacks");
    later.newer = 0;
    weft_task *task;
    assert_ok(weft_spawn_with(&task, twice, NULL, &later.known));
    assert_ok(weft_wait(task, NULL));
    assert_fails(weft_wait(task, NULL), WEFT_EINVAL, "released");
}

static void *wakes_in_time(void *length) {
    uint64_t deadline = weft_now() + (uintptr_t)length;
    return as_pointer(weft_sleep_until(deadline) == 0 && weft_now() >= deadline);
}

static void no_sleeper_wakes_early_or_never(void **state) {
    (void)state;
    weft_task *tasks[300];
    for (intptr_t index = 0; index < 300; index++)
        assert_ok(weft_spawn(&tasks[index], wakes_in_time, as_pointer(index * 7919 % 300 * 50000)));
    for (int index = 0; index < 300; index++) {
        void *in_time;
        assert_ok(weft_wait(tasks[index], &in_time));
        assert_true(in_time);
    }
}

static void *yield_until_all_arrive(void *arrived) {
    ++*(atomic_int *)arrived;
    while (*(atomic_int *)arrived < 20) weft_yield();
    return NULL;
}

static void yielding_lets_every_other_task_run(void **state) {
    (void)state;
    atomic_int arrived = 0;
    weft_task *tasks[20];
    for (int index = 0; index < 20; index++)
        assert_ok(weft_spawn(&tasks[index], yield_until_all_arrive, &arrived));
    for (int index = 0; index < 20; index++) assert_ok(weft_wait(tasks[index], NULL));
    assert_int_equal(arrived, 20);
}

static atomic_long destroyed;

static void destroy(void *value) {
    weft_sleep(1000);
    destroyed += (intptr_t)value;
}

static const weft_local keys[5] = {{destroy}, {destroy}, {destroy}, {destroy}, {destroy}};

static void *keep_own_state(void *number) {
    bool right = !weft_local_get(&keys[0]) && !*weft_last_error();
    int rounding = (intptr_t)number % 2 ? FE_UPWARD : FE_DOWNWARD;
    fesetround(rounding);
    for (int key = 0; key < 5; key++) right &= weft_local_set(&keys[key], number) == 0;
    weft_fail(WEFT_EIO, "%ld", (long)(intptr_t)number);
    for (int round = 0; round < 10; round++) weft_sleep(10000);
    for (int key = 0; key < 5; key++) right &= weft_local_get(&keys[key]) == number;
    return as_pointer(right && strtol(weft_last_error(), NULL, 10) == (long)(intptr_t)number &&
                      fegetround() == rounding);
}

static void *read_rounding(void *unused) {
    (void)unused;
    return as_pointer(fegetround());
}

static void locals_errors_and_rounding_follow_the_task(void **state) {
    (void)state;
    destroyed = 0;
    weft_task *tasks[40];
    for (intptr_t index = 0; index < 40; index++)
        assert_ok(weft_spawn(&tasks[index], keep_own_state, as_pointer(index + 1)));
    for (int index = 0; index < 40; index++) {
        void *right;
        assert_ok(weft_wait(tasks[index], &right));
        assert_true(right);
    }
    assert_int_equal(destroyed, 5 * 40 * 41 / 2);
    assert_ptr_equal(run_task(read_rounding, NULL), as_pointer(FE_TONEAREST));
}

static void *use_a_large_frame(void *unused) {
    volatile char frame[3 << 20];
    frame[0] = 1;
    return frame[0] ? unused : as_pointer(1);
}

static void note_end(void *ended) { ++*(int *)ended; }

static void options_set_the_stack_and_a_call_at_the_end(void **state) {
    (void)state;
    int ended = 0;
    weft_task *task;
    weft_task_options options = {sizeof options, .stack_size = 4 << 20, .on_end = note_end,
                                 .on_end_arg = &ended};
    assert_ok(weft_spawn_with(&task, use_a_large_frame, NULL, &options));
    assert_ok(weft_wait(task, NULL));
    run_task(twice, NULL);
    assert_int_equal(ended, 1);
    options.stack_size = SIZE_MAX;
    assert_fails(weft_spawn_with(&task, twice, NULL, &options), WEFT_EINVAL, "1 GiB");
}

static void a_dump_says_what_each_task_waits_for(void **state) {
    (void)state;
    weft_chan *chan;
    weft_task *task;
    assert_ok(weft_chan_new(&chan, 0));
    assert_ok(
        weft_spawn_with(&task, relay, chan,
                        &(weft_task_options){sizeof(weft_task_options), .name = "100%s reader"}));
    char wanted[100], *text;
    snprintf(wanted, sizeof wanted, "\"100%%s reader\": waiting for a sender on channel %p\n",
             (void *)chan);
    do text = dump_text();
    while (!strstr(text, "reader\": waiting"));
    assert_non_null(strstr(text, wanted));
    weft_chan_close(chan);
    assert_ok(weft_wait(task, NULL));
    weft_chan_free(chan);
}

static atomic_int late_destructions;
static void count_late(void *unused) { (void)unused, late_destructions++; }
static const weft_local late_key = {count_late};
static void set_late(void *value) { weft_local_set(&late_key, value); }
static void *get_late(void *unused) { return (void)unused, weft_local_get(&late_key); }

static void a_local_set_at_the_end_does_not_reach_the_next_task(void **state) {
    weft_task_options options = {sizeof options, .on_end = set_late, .on_end_arg = state};
    late_destructions = 0;
    for (int round = 1; round <= 10; round++) {
        weft_task *task;
        void *seen;
        assert_ok(weft_spawn_with(&task, get_late, NULL, &options));
        assert_ok(weft_wait(task, &seen));
        assert_null(seen);
        assert_int_equal(late_destructions, round);
    }
}

static void *echo(void *value) { return value; }

/* Each group gets a record in which a task has left a result that is no address. */
static void *reuse_records_for_groups(void *stop) {
    while (!*(atomic_bool *)stop) {
        weft_task *task;
        weft_group *group;
        if (weft_spawn(&task, echo, as_pointer(8)) || weft_wait(task, NULL) ||
            weft_group_new(&group))
            return stop;
        weft_group_free(group);
    }
    return NULL;
}

static void a_child_process_survives_a_group_that_was_being_made(void **state) {
    (void)state;
    if (WEFT__SANITIZED || EMULATED) skip(); /* their own state does not survive a fork() */
    atomic_bool stop = false;
    weft_task *task;
    void *failure;
    int died = 0;
    assert_ok(weft_spawn(&task, reuse_records_for_groups, &stop));
    for (int round = 0; round < 200; round++) {
        int status = -1;
        pid_t child = fork();
        if (child == 0) _exit(0);
        waitpid(child, &status, 0);
        died += status != 0;
    }
    stop = true;
    assert_ok(weft_wait(task, &failure));
    assert_null(failure);
    assert_int_equal(died, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tree_of_tasks_adds_up),
        cmocka_unit_test(more_tasks_than_a_deque_holds_all_run),
        cmocka_unit_test(a_timed_out_wait_keeps_the_handle),
        cmocka_unit_test(misuse_is_an_error),
        cmocka_unit_test(no_sleeper_wakes_early_or_never),
        cmocka_unit_test(yielding_lets_every_other_task_run),
        cmocka_unit_test(locals_errors_and_rounding_follow_the_task),
        cmocka_unit_test(options_set_the_stack_and_a_call_at_the_end),
        cmocka_unit_test(a_dump_says_what_each_task_waits_for),
        cmocka_unit_test(a_local_set_at_the_end_does_not_reach_the_next_task),
    };
    /* This comes first, since fork() is slow once many stacks have been used. */
    const struct CMUnitTest forks[] = {
        cmocka_unit_test(a_child_process_survives_a_group_that_was_being_made),
    };
    return cmocka_run_group_tests(forks, 0, 0) || run_at_each_thread_count(tests);
}
