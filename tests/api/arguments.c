/* Mistakes that a new host's author makes, and that every part of the API answers alike. */
#include "tests/test.h"

static int succeed(void *unused) {
    (void)unused;
    return 0;
}

static void no_lock_is_null(void **state) {
    (void)state;
    weft_mutex mutex = {0};
    assert_fails(weft_mutex_lock_until(NULL, 0), WEFT_EINVAL, "no mutex");
    assert_fails(weft_mutex_unlock(NULL), WEFT_EINVAL, "no mutex");
    assert_fails(weft_cond_wait(&(weft_cond){0}, NULL), WEFT_EINVAL, "no mutex");
    weft_mutex_lock(&mutex);
    assert_fails(weft_cond_wait(NULL, &mutex), WEFT_EINVAL, "no condition");
    assert_ok(weft_mutex_unlock(&mutex));
    assert_fails(weft_rwlock_read_until(NULL, 0), WEFT_EINVAL, "no read-write lock");
    assert_fails(weft_rwlock_write_until(NULL, 0), WEFT_EINVAL, "no read-write lock");
    assert_fails(weft_rwlock_unlock(NULL), WEFT_EINVAL, "no read-write lock");
    assert_fails(weft_semaphore_acquire(NULL), WEFT_EINVAL, "no semaphore");
    assert_fails(weft_semaphore_release(NULL, 1), WEFT_EINVAL, "no semaphore");
    assert_fails(weft_once_run(NULL, succeed, NULL), WEFT_EINVAL, "needs a weft_once");
}

/* Taking it for a struct with no fields would drop every option in silence. */
static void the_size_of_a_pointer_is_not_that_of_options(void **state) {
    (void)state;
    weft_group *group;
    assert_ok(weft_group_new(&group));
    weft_task_options options = {sizeof(weft_task_options *), .name = "member"};
    assert_fails(weft_group_spawn_with(group, succeed, NULL, &options), WEFT_EINVAL,
                 "sizeof(weft_task_options)");
    options.size = sizeof options;
    assert_ok(weft_group_spawn_with(group, succeed, NULL, &options));
    assert_ok(weft_group_wait(group));
    weft_group_free(group);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_lock_is_null),
        cmocka_unit_test(the_size_of_a_pointer_is_not_that_of_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
