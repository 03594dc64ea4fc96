/* Fork and join. */
#include "tests/support.h"
#include <sched.h>

typedef struct call {
    weft_job job;
    long number, result;
    bool out_of_line, waits;
} call;

static void fibonacci(weft_task *self, weft_job *job) {
    call *own = (call *)job;
    own->result = own->number;
    if (own->waits && own->number == 9) weft_sleep(1000);
    if (own->number < 2) return;
    call first = {.number = own->number - 1, .out_of_line = own->out_of_line, .waits = own->waits};
    call second = first;
    second.number--;
    if (own->out_of_line)
        weft_fork_ffi(self, &first.job, fibonacci);
    else
        weft_fork(self, &first.job, fibonacci);
    fibonacci(self, &second.job);
    if (own->out_of_line)
        weft_join_ffi(self, &first.job);
    else
        weft_join(self, &first.job);
    own->result = first.result + second.result;
}

static void *run_call(void *job) {
    fibonacci(weft_self(), job);
    return NULL;
}

static void recursion_adds_up_in_every_form(void **state) {
    (void)state;
    for (int form = 0; form < 8; form++) {
        call root = {.number = form & 2 ? 18 : 24, .out_of_line = form & 1, .waits = form & 2};
        weft_task *task;
        if (form & 4) {
            assert_ok(weft_spawn(&task, run_call, &root));
            assert_ok(weft_wait(task, NULL));
        } else {
            run_call(&root);
        }
        assert_int_equal(root.result, form & 2 ? 2584 : 46368);
    }
    assert_ok(weft_shutdown());
}

static void joins_may_come_in_any_order(void **state) {
    (void)state;
    enum { JOBS = 1000 };
    static call jobs[JOBS];
    weft_task *self = weft_self();
    for (int stride = 1; stride < JOBS; stride = stride * 10 + 7) {
        for (int index = 0; index < JOBS; index++) {
            jobs[index] = (call){.number = 10};
            weft_fork(self, &jobs[index].job, fibonacci);
        }
        assert_fails(weft_shutdown(), WEFT_EBUSY, "fork");
        for (int index = 0; index < JOBS; index++) {
            call *next = &jobs[index * stride % JOBS];
            weft_join(self, &next->job);
            assert_int_equal(next->result, 55);
        }
    }
}

static atomic_int arrived;

/* Hosts must not wait for other jobs. Here it shows that every core gets one. */
static void meet(weft_task *self, weft_job *job) {
    (void)self;
    arrived++;
    while (arrived < ((call *)job)->number) sched_yield();
}

static void a_few_long_jobs_all_spread(void **state) {
    (void)state;
    call jobs[8];
    long cores = stat_of("sched.threads");
    weft_task *self = weft_self();
    arrived = 0;
    for (int index = 0; index < cores; index++) {
        jobs[index].number = cores;
        weft_fork(self, &jobs[index].job, meet);
    }
    for (long index = cores - 1; index >= 0; index--) weft_join(self, &jobs[index].job);
    assert_int_equal(arrived, cores);
}

static void count_arrival(weft_task *self, weft_job *job) {
    (void)self, (void)job;
    arrived++;
}

static void private_jobs_are_shared_before_a_wait(void **state) {
    (void)state;
    weft_job jobs[50];
    weft_task *self = weft_self();
    arrived = 0;
    for (int index = 0; index < 50; index++) weft_fork(self, &jobs[index], count_arrival);
    while (arrived < 50) assert_ok(weft_sleep(100000));
    for (int index = 0; index < 50; index++) weft_join(self, &jobs[index]);
    assert_int_equal(arrived, 50);
}

static int fork_in_body(int64_t begin, int64_t end, void *total) {
    for (int64_t index = begin; index < end; index++) {
        call root = {.number = 12, .waits = index % 16 == 0};
        run_call(&root);
        *(atomic_long *)total += root.result;
    }
    return 0;
}

static void loop_in_job(weft_task *self, weft_job *job) {
    (void)self;
    atomic_long total = 0;
    ((call *)job)->result = weft_for(0, 50, fork_in_body, &total) ? -1 : total;
}

static void forks_and_loops_nest(void **state) {
    (void)state;
    call jobs[6];
    weft_task *self = weft_self();
    for (int index = 0; index < 6; index++) weft_fork(self, &jobs[index].job, loop_in_job);
    for (int index = 5; index >= 0; index--) weft_join(self, &jobs[index].job);
    for (int index = 0; index < 6; index++) assert_int_equal(jobs[index].result, 50 * 144);
}

static int nap_unless_caller(int64_t begin, int64_t end, void *caller) {
    (void)begin, (void)end;
    return weft_self() == caller ? 0 : weft_sleep(MILLISECOND);
}

static void jobs_shared_at_the_end_of_a_loop_stay_counted(void **state) {
    (void)state;
    weft_job jobs[50];
    weft_task *self = weft_self();
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_STATIC};
    for (int index = 0; index < 50; index++) weft_fork(self, &jobs[index], count_arrival);
    assert_ok(weft_for_with(0, 8, nap_unless_caller, self, &options));
    for (int index = 0; index < 50; index++) weft_join(self, &jobs[index]);
    assert_ok(weft_shutdown());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recursion_adds_up_in_every_form),
        cmocka_unit_test(joins_may_come_in_any_order),
        cmocka_unit_test(a_few_long_jobs_all_spread),
        cmocka_unit_test(private_jobs_are_shared_before_a_wait),
        cmocka_unit_test(forks_and_loops_nest),
        cmocka_unit_test(jobs_shared_at_the_end_of_a_loop_stay_counted),
    };
    return run_at_each_thread_count(tests);
}
