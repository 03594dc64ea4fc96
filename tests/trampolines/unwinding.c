/* Backtraces, C++ exceptions and a thread's exit pass through every kind of entry. debugger.gdb
 * steps through the first test. */
#include "helpers.h"
#include "tests/cxx.h"
#include <pthread.h>
#include <unwind.h>

static const struct {
    const char *signature;
    unsigned flags;
} entries[] = {
    {"void()", WEFT_CFUNCTION_RAW},
    {"void()", 0},
    {"f64()", 0},
    {"void(i64,i64,i64,i64,i64,i64,i64,i64,i64)", WEFT_CFUNCTION_RAW},
    {"void(i64,i64,i64,i64,i64,i64,i64,i64,i64)", 0},
    {"void()", WEFT_CFUNCTION_HANDLER},
};
enum { ENTRIES = sizeof entries / sizeof *entries };

static weft_fn entry_to(int which, weft_fn target) {
    return cfunction_of(entries[which].signature, target, NULL, entries[which].flags);
}

static volatile int returns;

__attribute__((noinline)) static void call_through(void *code) {
    ((void (*)(long, long, long, long, long, long, long, long, long))code)(1, 2, 3, 4, 5, 6, 7, 8,
                                                                           9);
    returns++;
}

static void do_nothing(void) {}

static void every_entry_returns(void **state) {
    (void)state;
    assert_ok(weft_thread_attach());
    for (int i = 0; i < ENTRIES; i++) call_through((void *)entry_to(i, do_nothing));
    assert_int_equal(returns, ENTRIES);
}

static void *outermost;

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *unused) {
    (void)unused;
    if (_Unwind_GetIP(frame)) outermost = (void *)_Unwind_GetIP(frame);
    return _URC_NO_REASON;
}

static void find_outermost_frame(void) { _Unwind_Backtrace(note_frame, NULL); }

static void a_backtrace_reaches_the_outermost_frame(void **state) {
    (void)state;
    find_outermost_frame();
    void *expected = outermost;
    for (int i = 0; i < ENTRIES; i++) {
        outermost = NULL;
        call_through((void *)entry_to(i, find_outermost_frame));
        assert_ptr_equal(outermost, expected);
    }
}

static void throw_seven(void) { throw_number(7); }

static void an_exception_undoes_the_pin(void **state) {
    (void)state;
    for (int i = 0; i < ENTRIES; i++) {
        assert_ok(weft_thread_attach());
        assert_int_equal(catch_number(call_through, (void *)entry_to(i, throw_seven)), 7);
        assert_ok(weft_thread_detach()); /* which a pin would refuse */
        assert_int_equal(catch_number(call_through, (void *)entry_to(i, throw_seven)), 7);
    }
}

static void catch_in_region(void *code) {
    if (catch_number(call_through, *(void **)code) == 7) *(void **)code = NULL;
}

static void *catch_in_task(void *code) {
    if (catch_number(call_through, code) != 7 || weft_blocking(catch_in_region, &code)) return code;
    weft_gc_collect();
    return code;
}

static void a_task_catches_in_and_out_of_a_blocking_region(void **state) {
    (void)state;
    for (int i = 0; i < ENTRIES; i++) {
        weft_task *task;
        void *left = state;
        assert_ok(weft_spawn(&task, catch_in_task, (void *)entry_to(i, throw_seven)));
        assert_ok(weft_wait(task, &left));
        assert_null(left);
    }
}

static weft_state at_try;

static void hold_and_throw(void) {
    weft_pin();
    weft_gc_disable();
    throw_seven();
}

static void restore_and_throw(void) {
    weft_pin();
    weft_state_restore(&at_try);
    throw_seven();
}

static void catch_and_restore(void *code) {
    weft_state_save(&at_try);
    if (catch_number(call_through, *(void **)code) == 7 && weft_state_restore(&at_try) == 0)
        *(void **)code = NULL;
}

/* The exception passes entries that an earlier restore has left, or a later one would. */
static void an_exception_and_a_restore_undo_an_entry_once(void **state) {
    (void)state;
    for (int i = 0; i < 4 * ENTRIES; i++) {
        void *code = (void *)entry_to(i / 4, i & 1 ? restore_and_throw : hold_and_throw);
        assert_ok(weft_pin());
        if (i & 2)
            assert_ok(weft_blocking(catch_and_restore, &code));
        else
            catch_and_restore(&code);
        assert_null(code);
        assert_fails(weft_gc_enable(), WEFT_EINVAL, "not disabled");
        assert_fails(weft_thread_detach(), WEFT_EBUSY, "pinned");
        weft_unpin();
        assert_ok(weft_thread_detach());
    }
}

static void unpin_and_throw(void) {
    weft_unpin();
    throw_seven();
}

static void a_target_may_end_an_outer_pin_and_throw(void **state) {
    (void)state;
    for (int i = 0; i < ENTRIES; i++) {
        assert_ok(weft_pin());
        assert_int_equal(catch_number(call_through, (void *)entry_to(i, unpin_and_throw)), 7);
        assert_ok(weft_thread_detach());
    }
}

static void exit_thread(void) { pthread_exit((void *)entries); }

static void *call_on_thread(void *code) {
    call_through(code);
    return NULL;
}

static void a_target_may_end_its_thread(void **state) {
    (void)state;
    for (int i = 0; i < ENTRIES; i++) {
        pthread_t thread;
        void *code = (void *)entry_to(i, exit_thread), *result = NULL;
        assert_int_equal(pthread_create(&thread, NULL, call_on_thread, code), 0);
        pthread_join(thread, &result);
        assert_ptr_equal(result, entries);
        weft_gc_collect();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_entry_returns),
        cmocka_unit_test(a_backtrace_reaches_the_outermost_frame),
        cmocka_unit_test(an_exception_undoes_the_pin),
        cmocka_unit_test(a_task_catches_in_and_out_of_a_blocking_region),
        cmocka_unit_test(an_exception_and_a_restore_undo_an_entry_once),
        cmocka_unit_test(a_target_may_end_an_outer_pin_and_throw),
        cmocka_unit_test(a_target_may_end_its_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
