/* Pipes on Windows, where a call that may block runs on a relay. */
#include "tests/support.h"

enum { LARGE = 3 << 20 };

static int ends[2];

static int open_pipe(void **state) {
    (void)state;
    return pipe(ends);
}

static int close_pipe(void **state) {
    (void)state;
    for (int end = 0; end < 2; end++)
        if (ends[end] >= 0) weft_close(ends[end]);
    return 0;
}

static void close_end(int end) {
    assert_ok(weft_close(ends[end]));
    ends[end] = -1;
}

static unsigned char *pattern(void) {
    static unsigned char bytes[LARGE];
    for (size_t at = 0; at < LARGE; at++) bytes[at] = (unsigned char)(at * 7 + at / 251);
    return bytes;
}

static void *write_pattern(void *bytes) {
    weft_piece halves[] = {{bytes, 1000}, {(char *)bytes + 1000, LARGE - 1000}};
    return as_pointer(weft_writev(ends[1], halves, 2, NULL));
}

static void *read_one(void *unused) {
    (void)unused;
    return as_pointer(weft_read(ends[0], &(char){0}, 1, &(size_t){0}));
}

static int result_of(weft_task *task) {
    void *result;
    assert_ok(weft_wait(task, &result));
    return (int)(intptr_t)result;
}

/* Returns once the task's relay is in its call, or is about to be. */
static weft_task *start_reader(void) {
    weft_task *task;
    assert_ok(weft_spawn(&task, read_one, NULL));
    assert_int_equal(weft_wait_until(task, NULL, weft_now() + 20 * MILLISECOND), WEFT_ETIMEDOUT);
    return task;
}

static void every_byte_arrives_unchanged(void **state) {
    (void)state;
    static unsigned char found[LARGE];
    weft_task *writer;
    assert_ok(weft_spawn(&writer, write_pattern, pattern()));
    size_t count;
    for (size_t have = 0; have < LARGE; have += count) {
        assert_ok(weft_read(ends[0], found + have, LARGE - have, &count));
        assert_true(count > 0);
    }
    assert_int_equal(result_of(writer), 0);
    assert_memory_equal(found, pattern(), LARGE);
    close_end(1);
    assert_ok(weft_read(ends[0], found, 1, &count));
    assert_int_equal(count, 0);
}

static void a_read_that_times_out_takes_nothing(void **state) {
    (void)state;
    char byte = 0;
    size_t count;
    for (int round = 0; round < 20; round++) {
        assert_fails(weft_read_until(ends[0], &byte, 1, &count, weft_now() + round * 100000),
                     WEFT_ETIMEDOUT, "deadline");
        assert_int_equal(write(ends[1], &(char){(char)round}, 1), 1);
        assert_ok(weft_read_until(ends[0], &byte, 1, &count, 0));
        assert_int_equal(byte, round);
    }
}

static void a_write_that_times_out_tells_its_count(void **state) {
    (void)state;
    static char found[LARGE];
    size_t written, count, have = 0;
    assert_int_equal(
        weft_write_until(ends[1], pattern(), LARGE, &written, weft_now() + 50 * MILLISECOND),
        WEFT_ETIMEDOUT);
    close_end(1);
    while (weft_read(ends[0], found + have, LARGE - have, &count) == 0 && count > 0) have += count;
    assert_true(written > 0);
    assert_int_equal(have, written);
}

static void canceling_or_closing_ends_a_wait(void **state) {
    (void)state;
    weft_task *task = start_reader();
    weft_cancel(task);
    assert_int_equal(result_of(task), WEFT_ECANCELED);
    weft_task *first = start_reader(), *second = start_reader();
    weft_gc_collect();
    close_end(0);
    assert_int_equal(result_of(first), WEFT_ECLOSED);
    assert_int_equal(result_of(second), WEFT_ECLOSED);
    assert_fails(weft_print(ends[1], "x"), WEFT_ERRNO(EPIPE), "Broken pipe");
}

/* The file gets the number that the pipe had. */
static void a_write_that_is_closed_goes_nowhere_else(void **state) {
    (void)state;
    weft_task *writer;
    assert_ok(weft_spawn(&writer, write_pattern, pattern()));
    assert_int_equal(weft_wait_until(writer, NULL, weft_now() + 50 * MILLISECOND), WEFT_ETIMEDOUT);
    int file;
    close_end(1);
    assert_ok(weft_open(&file, "after-a-pipe", O_CREAT | O_WRONLY | O_TRUNC, 0600));
    assert_int_equal(result_of(writer), WEFT_ECLOSED);
    assert_int_equal(_filelength(file), 0);
    assert_ok(weft_close(file));
    assert_int_equal(remove("after-a-pipe"), 0);
}

static void *write_soon(void *unused) {
    return weft_sleep(5 * MILLISECOND) || weft_write(ends[1], "x", 1, NULL) ? "failed" : unused;
}

static void a_poll_waits_and_takes_nothing(void **state) {
    (void)state;
    unsigned ready;
    assert_int_equal(weft_poll_until(ends[0], WEFT_READABLE, &ready, weft_now() + MILLISECOND),
                     WEFT_ETIMEDOUT);
    weft_task *writer;
    assert_ok(weft_spawn(&writer, write_soon, NULL));
    assert_ok(weft_poll(ends[0], WEFT_READABLE, &ready));
    assert_int_equal(ready, WEFT_READABLE);
    assert_int_equal(result_of(writer), 0);
    assert_null(read_one(NULL));
    close_end(1);
    assert_ok(weft_poll(ends[0], WEFT_READABLE, &ready));
    assert_int_equal(ready, WEFT_HUNG_UP);
}

static void the_wrong_end_is_an_error(void **state) {
    (void)state;
    assert_int_equal(weft_write(ends[0], "x", 1, NULL), WEFT_ERRNO(EBADF));
    assert_int_equal(weft_read(ends[1], &(char){0}, 1, &(size_t){0}), WEFT_ERRNO(EBADF));
    assert_int_equal(weft_read_at(ends[0], &(char){0}, 1, &(size_t){0}, 0), WEFT_ERRNO(ESPIPE));
    assert_int_equal(weft_read(1000, &(char){0}, 1, &(size_t){0}), WEFT_ERRNO(EBADF));
}

#define with_pipe(fn) cmocka_unit_test_setup_teardown(fn, open_pipe, close_pipe)

int main(void) {
    const struct CMUnitTest tests[] = {
        with_pipe(every_byte_arrives_unchanged),
        with_pipe(a_read_that_times_out_takes_nothing),
        with_pipe(a_write_that_times_out_tells_its_count),
        with_pipe(canceling_or_closing_ends_a_wait),
        with_pipe(a_write_that_is_closed_goes_nowhere_else),
        with_pipe(a_poll_waits_and_takes_nothing),
        with_pipe(the_wrong_end_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
