/* Saving and restoring a task's state, and the jumps that are refused or reported. */
#include "base/util/sanitizer.h"
#include "tests/support.h"

static weft_state at_try;
static jmp_buf catcher;

static int throw_instead(const void *left, const void *right, void *unused) {
    (void)left, (void)right, (void)unused;
    weft_pin();
    weft_gc_disable();
    weft_cancel_hold();
    weft_gc_critical_begin(weft_self());
    longjmp(catcher, 1);
}

static void sort_and_catch(void *error) {
    const weft_signature *signature;
    weft_fn compare;
    weft_signature_parse(&signature, "i32(ptr,ptr)");
    weft_cfunction_new(&compare, signature, (weft_fn)throw_instead, NULL, 0);
    weft_state_save(&at_try);
    if (!setjmp(catcher))
        qsort((int[]){2, 1}, 2, sizeof(int), (int (*)(const void *, const void *))compare);
    *(int *)error = weft_state_restore(&at_try);
    weft_cfunction_free(compare);
}

static void assert_nothing_is_left_open(void) {
    int64_t before = stat_of("gc.collections");
    weft_gc_collect();
    assert_true(stat_of("gc.collections") > before);
    weft_cancel(weft_self());
    assert_true(weft_canceled());
    weft_cancel_clear();
    assert_ok(weft_thread_detach()); /* which a pin would prevent */
}

static void a_jump_out_of_a_callback_is_undone_at_the_catch(void **state) {
    (void)state;
    int error = -1;
    sort_and_catch(&error);
    assert_int_equal(error, 0);
    assert_nothing_is_left_open();
    error = -1;
    assert_ok(weft_blocking(sort_and_catch, &error));
    assert_int_equal(error, 0);
    assert_nothing_is_left_open();
}

static void what_was_open_at_the_try_stays_open(void **state) {
    (void)state;
    int error = -1;
    assert_ok(weft_pin());
    weft_gc_disable();
    sort_and_catch(&error);
    assert_fails(weft_thread_detach(), WEFT_EBUSY, "pinned");
    assert_ok(weft_gc_enable());
    weft_unpin();
    assert_nothing_is_left_open();
}

typedef struct tick {
    weft_job job;
    atomic_int runs;
} tick;

static void run_tick(weft_task *self, weft_job *job) {
    (void)self;
    weft_sleep(20000);
    ((tick *)job)->runs++;
}

static void only_later_forks_are_joined(void **state) {
    (void)state;
    weft_task *self = weft_self();
    tick ticks[12] = {0};
    for (int index = 0; index < 4; index++) weft_fork(self, &ticks[index].job, run_tick);
    assert_ok(weft_state_save(&at_try));
    weft_join(self, &ticks[3].job);
    for (int index = 4; index < 12; index++) weft_fork(self, &ticks[index].job, run_tick);
    weft_join(self, &ticks[6].job);
    assert_ok(weft_state_restore(&at_try));
    for (int index = 3; index < 12; index++) assert_int_equal(ticks[index].runs, 1);
    assert_ok(weft_state_restore(&at_try));
    for (int index = 0; index < 3; index++) weft_join(self, &ticks[index].job);
    for (int index = 0; index < 12; index++) assert_int_equal(ticks[index].runs, 1);
    assert_nothing_is_left_open();
}

static void *try_across_a_yield(void *unused) {
    (void)unused;
    weft_state saved;
    weft_state_save(&saved);
    weft_coroutine_yield(NULL);
    tick own = {0};
    weft_fork(weft_self(), &own.job, run_tick);
    weft_pin();
    return as_pointer(weft_state_restore(&saved) == 0 && own.runs == 1);
}

static void *resume_with_forks(void *coroutine) {
    for (int round = 0; round < 100; round++) {
        tick own = {0};
        weft_fork(weft_self(), &own.job, run_tick);
        if (round == 99) weft_coroutine_resume(coroutine, NULL);
        weft_join(weft_self(), &own.job);
    }
    return NULL;
}

static void a_state_moves_with_its_coroutine(void **state) {
    (void)state;
    weft_coroutine *coroutine = weft_coroutine_new(try_across_a_yield, NULL);
    weft_task *task;
    assert_ok(weft_spawn(&task, resume_with_forks, coroutine));
    assert_ok(weft_wait(task, NULL));
    void *restored = NULL;
    assert_ok(weft_pin());
    assert_ok(weft_coroutine_resume(coroutine, &restored));
    assert_true(restored);
    assert_fails(weft_thread_detach(), WEFT_EBUSY, "pinned");
    weft_unpin();
    assert_nothing_is_left_open();
}

/* ---- Jumps that are not allowed. ---- */

static void *(*misdeed)(void *arg);

static int in_body(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end;
    return (int)(intptr_t)misdeed(unused);
}

static void in_region(void *result) { *(void **)result = misdeed(NULL); }

static void *from_a_body(void) { return as_pointer(weft_for(0, 1, in_body, NULL)); }

static void *from_a_region(void) {
    void *result;
    weft_blocking(in_region, &result);
    return result;
}

static int add_nothing(int64_t begin, int64_t end, void *value, void *unused) {
    (void)begin, (void)end, (void)value, (void)unused;
    return 0;
}

static void in_combine(void *total, const void *value, void *unused) {
    (void)value;
    *(void **)total = misdeed(unused);
}

static void *from_a_reduction(void) {
    void *result = NULL;
    weft_reduction how = {sizeof how, .value_size = sizeof result, .combine = in_combine};
    weft_reduce(&result, 0, 1, add_nothing, NULL, &how);
    return result;
}

static void *from_a_coroutine(void) {
    void *result = NULL;
    weft_coroutine_resume(weft_coroutine_new(misdeed, NULL), &result);
    return result;
}

static void *restore_first(void *unused) {
    (void)unused;
    return as_pointer(weft_state_restore(&at_try));
}

static void restoring_refuses_what_a_jump_must_not_leave(void **state) {
    (void)state;
    misdeed = restore_first;
    assert_ok(weft_state_save(&at_try));
    assert_fails((intptr_t)from_a_body(), WEFT_EINVAL, "a loop body");
    assert_fails((intptr_t)from_a_region(), WEFT_EINVAL, "a blocking region");
    assert_fails((intptr_t)from_a_reduction(), WEFT_EINVAL, "a reduction");
    assert_fails((intptr_t)from_a_coroutine(), WEFT_EINVAL, "coroutine");
}

static void *jump(void *unused) {
    (void)unused;
    longjmp(catcher, 1);
}

static void *from_a_task(void) {
    weft_task *task;
    weft_spawn(&task, jump, NULL);
    weft_detach(task);
    weft_sleep(WEFT_FOREVER);
    return NULL;
}

static void *(*way_out)(void);

/* A worker that lands in the catcher's frame needs room below it. */
__attribute__((noinline)) static int escape_further_down(void) {
    volatile char room[64 << 10] = {0};
    way_out();
    return room[0];
}

static int catch_and_call(void) {
    misdeed = jump;
    if (!setjmp(catcher)) escape_further_down();
    weft_yield();
    return 0;
}

static void assert_reported(void *(*way)(void), const char *words) {
    way_out = way;
    outcome result = run_apart(catch_and_call);
    assert_true(WIFSIGNALED(result.status) && WTERMSIG(result.status) == SIGABRT);
    if (!strstr(result.errors, words)) fail_msg("no \"%s\" in: %s", words, result.errors);
}

static void a_checked_build_reports_an_escape(void **state) {
    (void)state;
    if (!WEFT_CHECKED) skip();
    assert_reported(from_a_body, "escaped from a loop body");
    assert_reported(from_a_region, "escaped from a blocking region");
    if (WEFT__SANITIZED) return; /* they cannot follow a jump to another stack */
    assert_reported(from_a_coroutine, "escaped from a coroutine");
    assert_reported(from_a_task, "escaped from a task");
}

static void do_nothing(weft_task *self, weft_job *job) { (void)self, (void)job; }

__attribute__((noinline)) static void fork_and_jump(void) {
    weft_job *job = __builtin_alloca(16 << 10); /* well below what the catcher's calls overwrite */
    weft_fork(weft_self(), job, do_nothing);
    longjmp(catcher, 1);
}

static int restore_too_late(void) {
    require(weft_configure("threads", "1") == 0 && weft_state_save(&at_try) == 0);
    if (!setjmp(catcher)) fork_and_jump();
    require(weft_state_restore(&at_try) == WEFT_EINVAL && strstr(weft_last_error(), "before"));
    return 0;
}

static void a_jump_past_a_fork_is_noticed(void **state) {
    (void)state;
    assert_passes_apart(restore_too_late);
}

int main(void) {
    const struct CMUnitTest apart[] = {
        cmocka_unit_test(a_checked_build_reports_an_escape),
        cmocka_unit_test(a_jump_past_a_fork_is_noticed),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_jump_out_of_a_callback_is_undone_at_the_catch),
        cmocka_unit_test(what_was_open_at_the_try_stays_open),
        cmocka_unit_test(only_later_forks_are_joined),
        cmocka_unit_test(a_state_moves_with_its_coroutine),
        cmocka_unit_test(restoring_refuses_what_a_jump_must_not_leave),
    };
    return cmocka_run_group_tests(apart, NULL, NULL) || run_at_each_thread_count(tests);
}
