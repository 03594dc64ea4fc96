/* The managed entry: wherever it is called, the target may allocate and wait. */
#include "helpers.h"
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

/* Gives its argument back, if an object on its stack outlasts waits and collections, and it stays
 * on its thread throughout. */
static void *allocate_and_wait(void *argument, void *context) {
    (void)context;
    pid_t thread = gettid();
    void **object = weft_gc_alloc(16);
    *object = argument;
    weft_gc_weak *weak = weft_gc_weak_new(object);
    for (int i = 0; i < 5; i++) {
        if (weft_sleep(100000)) return NULL;
        weft_gc_collect();
        if (gettid() != thread || weft_gc_weak_get(weak) != object) return NULL;
    }
    return weft_thread_detach() == WEFT_EBUSY ? *object : NULL;
}

static void *(*callback)(void *);

static void *call_then_block(void *ends) {
    char byte = callback(ends) == ends ? 'y' : 'n';
    if (write(((int *)ends)[3], &byte, 1) != 1) return NULL;
    /* A thread that was left attached would be signalled here, and poll is never restarted. */
    return poll(&(struct pollfd){((int *)ends)[0], POLLIN}, 1, -1) == 1 ? ends : NULL;
}

static void an_unknown_thread_is_attached_only_for_the_call(void **state) {
    (void)state;
    int ends[4];
    assert_true(pipe(ends) == 0 && pipe(ends + 2) == 0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, call_then_block, ends), 0);
    assert_ok(weft_thread_detach());
    char byte = 0;
    assert_int_equal(read(ends[2], &byte, 1), 1);
    assert_int_equal(byte, 'y');
    for (int i = 0; i < 50; i++) weft_gc_collect();
    assert_int_equal(write(ends[1], &byte, 1), 1);
    void *result = NULL;
    pthread_join(thread, &result);
    assert_ptr_equal(result, ends);
    for (int i = 0; i < 4; i++) close(ends[i]);
}

static void call_back(void *slot) { *(void **)slot = callback(*(void **)slot); }

static void *call_from_blocking_region(void *argument) {
    return weft_blocking(call_back, &argument) ? NULL : argument;
}

static void tasks_are_pinned_in_and_out_of_blocking_regions(void **state) {
    (void)state;
    weft_task *tasks[8];
    for (int i = 0; i < 8; i++)
        assert_ok(weft_spawn(&tasks[i], i % 2 ? callback : call_from_blocking_region, &tasks[i]));
    for (int i = 0; i < 8; i++) {
        void *result = NULL;
        assert_ok(weft_wait(tasks[i], &result));
        assert_ptr_equal(result, &tasks[i]);
    }
}

static int64_t count_down(int64_t depth, weft_fn *self) {
    if (depth == 0) return weft_cfunction_free(*self);
    weft_yield();
    return 1 + ((int64_t(*)(int64_t)) * self)(depth - 1);
}

static void a_target_may_call_and_free_its_own_cfunction(void **state) {
    (void)state;
    weft_fn code = cfunction_of("i64(i64)", (weft_fn)count_down, &code, 0);
    assert_int_equal(((int64_t(*)(int64_t))code)(20), 20);
    assert_fails(weft_cfunction_free(code), WEFT_EINVAL, "already been freed");
    assert_ok(weft_thread_detach()); /* so every pin was undone */
}

static int unpin_too_often(void) {
    weft_pin();
    for (int i = 0; i < 3; i++) weft_unpin();
    return weft_thread_detach();
}

static void an_unmatched_unpin_leaves_the_entry_pinned(void **state) {
    (void)state;
    weft_fn code = cfunction_of("i32()", (weft_fn)unpin_too_often, NULL, 0);
    assert_ok(weft_thread_attach());
    assert_int_equal(((int (*)(void))code)(), WEFT_EBUSY);

    weft_state before; /* nor does a pin that a restore has dropped allow one more */
    assert_ok(weft_state_save(&before));
    assert_ok(weft_pin());
    assert_ok(weft_state_restore(&before));
    assert_int_equal(((int (*)(void))code)(), WEFT_EBUSY);
    assert_ok(weft_thread_detach());
    assert_ok(weft_cfunction_free(code));
}

static int swap_errno(int value) {
    int before = errno;
    errno = value;
    return before;
}

static void errno_passes_both_ways(void **state) {
    (void)state;
    weft_fn code = cfunction_of("i32(i32)", (weft_fn)swap_errno, NULL, 0);
    assert_ok(weft_thread_detach());
    errno = EDOM;
    int before = ((int (*)(int))code)(ERANGE), after = errno;
    assert_int_equal(before, EDOM);
    assert_int_equal(after, ERANGE);
    assert_ok(weft_cfunction_free(code));
}

static void a_cfunction_outlasts_a_shutdown(void **state) {
    assert_ok(weft_shutdown());
    assert_ptr_equal(callback(state), state);
}

static int set_up(void **state) {
    (void)state;
    callback = (void *(*)(void *))cfunction_of("ptr(ptr)", (weft_fn)allocate_and_wait, NULL, 0);
    return weft_configure("threads", "4");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unknown_thread_is_attached_only_for_the_call),
        cmocka_unit_test(tasks_are_pinned_in_and_out_of_blocking_regions),
        cmocka_unit_test(a_target_may_call_and_free_its_own_cfunction),
        cmocka_unit_test(an_unmatched_unpin_leaves_the_entry_pinned),
        cmocka_unit_test(errno_passes_both_ways),
        cmocka_unit_test(a_cfunction_outlasts_a_shutdown),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
