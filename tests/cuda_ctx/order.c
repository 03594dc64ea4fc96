/* Tasks share arrays with no events. Each test holds up the stream whose work must come first. */
#include "tests/cuda_ctx/gpu_test.h"
#include <stdatomic.h>

enum { LENGTH = 64 };

static weft_gpu_array *sum, *term;

static int make_arrays(void **state) {
    (void)state;
    sum = floats(LENGTH, 0);
    term = floats(LENGTH, 0);
    assert_ok(add(sum, term));
    assert_ok(weft_gpu_fill(term, &(float){1}, sizeof(float)));
    return weft_gpu_sync();
}

static int add_term(void *unused) {
    (void)unused;
    return add(sum, term);
}

static int add_late(void *unused) {
    (void)unused;
    int error = hold_up();
    return error ? error : add(sum, term);
}

static void a_read_follows_a_write(void **state) {
    assert_ok(elsewhere(add_late, state));
    assert_ok(check_floats(sum, 1));
}

static void a_write_follows_a_read(void **state) {
    assert_ok(elsewhere(add_late, state));
    assert_ok(weft_gpu_fill(term, &(float){5}, sizeof(float)));
    assert_ok(check_floats(sum, 1));
}

static void a_write_follows_a_write(void **state) {
    assert_ok(elsewhere(add_late, state));
    assert_ok(weft_gpu_fill(sum, &(float){5}, sizeof(float)));
    for (int i = 0; i < 2; i++) assert_ok(hold_up()); /* so that a late write would be seen */
    assert_ok(check_floats(sum, 5));
}

static void a_free_follows_every_reader(void **state) {
    weft_gpu_array *other = floats(LENGTH, 0);
    assert_ok(weft_gpu_sync());
    assert_ok(elsewhere(add_late, state));
    assert_ok(add(other, term));
    assert_ok(weft_gpu_array_free(term));
    for (int i = 0; i < 10; i++) floats(LENGTH, 9); /* one of which would take its place */
    assert_ok(check_floats(sum, 1));
    assert_ok(check_floats(other, 1));
}

static int allocate_late(void *array) {
    int error = hold_up();
    return error ? error : weft_gpu_array_new(array, LENGTH * sizeof(float));
}

static void a_use_follows_the_allocation(void **state) {
    (void)state;
    weft_gpu_array *array = NULL;
    assert_ok(elsewhere(allocate_late, &array));
    assert_ok(weft_gpu_fill(array, &(float){3}, sizeof(float)));
    assert_ok(check_floats(array, 3));
}

static int fill_slices(int64_t begin, int64_t end, void *array) {
    int error = begin % 50 ? 0 : hold_up();
    for (int64_t i = begin; i < end && !error; i++) {
        weft_gpu_array *slice;
        error = weft_gpu_array_view(&slice, array, i * sizeof(float), sizeof(float));
        if (!error) error = weft_gpu_fill(slice, &(float){(float)i}, sizeof(float));
        weft_yield();
    }
    return error;
}

static void a_read_follows_the_writes_of_many_slices(void **state) {
    (void)state;
    float values[300];
    weft_gpu_array *array = floats(COUNT(values), -1);
    assert_ok(weft_for(0, COUNT(values), fill_slices, array));
    assert_ok(weft_gpu_download(values, array, sizeof values));
    for (size_t i = 0; i < COUNT(values); i++) assert_true(values[i] == (float)i);
}

/* The host looks at pinned memory with no further call, so only the loop can have ordered it. */
typedef struct flags {
    weft_gpu_array *array;
    int64_t first;
    bool nests;
} flags;

enum { SIDE = 4 };

static int raise_flags(int64_t begin, int64_t end, void *arg) {
    const flags *self = arg;
    int error = weft_sleep(1000000); /* so that ranges are stolen */
    for (int64_t i = begin; i < end && !error; i++) {
        if (self->nests) {
            error = weft_for(0, SIDE, raise_flags, &(flags){self->array, i * SIDE});
            continue;
        }
        weft_gpu_array *flag;
        error = weft_gpu_array_view(&flag, self->array, (self->first + i) * sizeof(float),
                                    sizeof(float));
        if (!error && i == SIDE - 1) error = hold_up();
        if (!error) error = weft_gpu_fill(flag, &(float){1}, sizeof(float));
    }
    return error;
}

static void a_sync_covers_the_loops_that_the_task_ran(void **state) {
    (void)state;
    flags all = {.nests = true};
    void *data;
    assert_ok(weft_gpu_array_new_pinned(&all.array, SIDE * SIDE * sizeof(float)));
    for (weft_schedule schedule = 0; schedule <= WEFT_SCHEDULE_GREEDY; schedule++) {
        assert_ok(weft_gpu_fill(all.array, "", 1));
        assert_ok(weft_gpu_array_data(all.array, &data));
        assert_ok(weft_for_with(0, SIDE, raise_flags, &all,
                                &(weft_loop_options){sizeof(weft_loop_options), schedule}));
        assert_ok(weft_gpu_sync());
        for (int i = 0; i < SIDE * SIDE; i++) assert_true(((float *)data)[i] == 1);
    }
}

typedef struct raising {
    weft_job job;
    flags flags;
    atomic_bool started;
    int error;
} raising;

static void raise_last_flag(weft_task *task, weft_job *job) {
    (void)task;
    raising *self = (raising *)job;
    self->started = true;
    self->error = raise_flags(SIDE - 1, SIDE, &self->flags);
}

static void a_join_orders_the_forks_work(void **state) {
    (void)state;
    raising fork = {0};
    void *data;
    assert_ok(weft_gpu_array_new_pinned(&fork.flags.array, SIDE * sizeof(float)));
    assert_ok(weft_gpu_array_data(fork.flags.array, &data));
    weft_fork(weft_self(), &fork.job, raise_last_flag);
    while (!fork.started) weft_sleep(100000);
    weft_join_ffi(weft_self(), &fork.job);
    assert_ok(fork.error);
    assert_ok(weft_gpu_sync());
    assert_true(((float *)data)[SIDE - 1] == 1);
}

enum { TASKS = 150, TURNS = 4 }; /* more tasks than the first batch has streams */
static weft_mutex turn;
static atomic_int arrived;

static int take_turns(void *unused) {
    (void)unused;
    weft_gpu_array *own;
    float ones[LENGTH];
    for (int i = 0; i < LENGTH; i++) ones[i] = 1;
    int error = weft_gpu_array_new(&own, sizeof ones); /* which takes the task's stream */
    for (arrived++; arrived < TASKS;) weft_sleep(1000000);
    if (!error) error = weft_gpu_upload(own, ones, sizeof ones);
    for (int i = 0; i < TURNS && !error; i++) {
        weft_mutex_lock(&turn);
        error = add(sum, i % 2 ? own : term);
        weft_mutex_unlock(&turn);
        weft_yield();
    }
    return error ? error : check_floats(own, 1);
}

static void many_tasks_add_to_one_array(void **state) {
    (void)state;
    static errand errands[TASKS];
    for (int i = 0; i < TASKS; i++) {
        errands[i] = (errand){take_turns};
        assert_ok(start_errand(&errands[i]));
    }
    for (int i = 0; i < TASKS; i++) assert_ok(finish_errand(&errands[i]));
    assert_ok(check_floats(sum, TASKS * TURNS));
    assert_true(stat_of("gpu.streams") >= TASKS);
}

static void streams_are_reused(void **state) {
    int64_t each_context = stat_of("gpu.streams") / stat_of("gpu.contexts");
    for (int i = 0; i < 1000; i++) assert_ok(elsewhere(add_term, state));
    assert_int_equal(stat_of("gpu.streams"), each_context * stat_of("gpu.contexts"));
    assert_ok(check_floats(sum, 1000));
}

static int write_until_freed(void *array) {
    int error = 0;
    for (int i = 0; i < 100 && !error; i++) error = add(array, term);
    return error == WEFT_EINVAL || !error ? weft_gpu_sync() : error;
}

static void a_free_may_race_with_launches(void **state) {
    (void)state;
    for (int round = 0; round < 100; round++) {
        weft_gpu_array *array = floats(LENGTH, 0);
        errand writers[] = {{write_until_freed, array}, {write_until_freed, array}};
        for (size_t i = 0; i < COUNT(writers); i++) assert_ok(start_errand(&writers[i]));
        for (int i = 0; i < round % 20; i++) assert_ok(add(array, term));
        assert_ok(weft_gpu_array_free(array));
        for (size_t i = 0; i < COUNT(writers); i++) assert_ok(finish_errand(&writers[i]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_read_follows_a_write, make_arrays),
        cmocka_unit_test_setup(a_write_follows_a_read, make_arrays),
        cmocka_unit_test_setup(a_write_follows_a_write, make_arrays),
        cmocka_unit_test_setup(a_free_follows_every_reader, make_arrays),
        cmocka_unit_test(a_use_follows_the_allocation),
        cmocka_unit_test(a_read_follows_the_writes_of_many_slices),
        cmocka_unit_test(a_sync_covers_the_loops_that_the_task_ran),
        cmocka_unit_test(a_join_orders_the_forks_work),
        cmocka_unit_test_setup(streams_are_reused, make_arrays),
        cmocka_unit_test_setup(many_tasks_add_to_one_array, make_arrays),
        cmocka_unit_test_setup(a_free_may_race_with_launches, make_arrays),
    };
    return run_gpu_tests(tests);
}
