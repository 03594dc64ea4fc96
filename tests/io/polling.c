/* Cached registrations of descriptors, while the workers are too busy to sleep in the poller. */
#include "tests/support.h"
#include <fcntl.h>
#include <sys/socket.h>

static atomic_bool is_over;

static int keep_worker_busy(void *unused) {
    (void)unused;
    while (!is_over) weft_yield();
    return 0;
}

/* Runs fn as a task, beside enough others that no worker is ever idle. */
static void run_under_load(void *(*fn)(void *), void *arg) {
    weft_group *load;
    weft_task *task;
    void *failure;
    is_over = false;
    assert_ok(weft_group_new(&load));
    for (int64_t count = 2 * stat_of("sched.threads"); count > 0; count--)
        assert_ok(weft_group_spawn(load, keep_worker_busy, NULL));
    assert_ok(weft_spawn(&task, fn, arg));
    assert_ok(weft_wait(task, &failure));
    is_over = true;
    assert_ok(weft_group_wait(load));
    weft_group_free(load);
    if (failure) fail_msg("%s", (const char *)failure);
}

static void *write_later(void *descriptor) {
    return as_pointer(weft_sleep(MILLISECOND / 4) || write((int)(intptr_t)descriptor, "x", 1) != 1);
}

/* Waits for a byte that has not been written yet. */
static bool byte_arrives(const int ends[2], uint64_t deadline) {
    weft_task *writer;
    void *failed;
    char byte = 0;
    size_t count;
    if (weft_spawn(&writer, write_later, as_pointer(ends[1]))) return false;
    int error = weft_read_until(ends[0], &byte, 1, &count, deadline);
    return !weft_wait(writer, &failed) && !failed && !error && byte == 'x';
}

static void *reuse_numbers(void *keeps_copy) {
    int copy = -1;
    for (int round = 0; round < 10; round++) {
        int ends[2];
        if (round % 2 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return "no pipe";
        for (int wait = 0; wait < 2; wait++)
            if (!byte_arrives(ends, WEFT_FOREVER)) return "a byte was lost";
        if (copy >= 0) close(copy);
        /* A copy keeps the old registration alive, under the number that is reused. */
        copy = keeps_copy ? fcntl(ends[0], F_DUPFD_CLOEXEC, 100) : -1;
        close(ends[0]);
        close(ends[1]);
    }
    if (copy >= 0) close(copy);
    return NULL;
}

static void a_number_that_is_closed_and_reused_still_wakes(void **state) {
    run_under_load(reuse_numbers, NULL);
    run_under_load(reuse_numbers, state);
}

static void *read_one(void *descriptor) {
    char byte;
    size_t count;
    return as_pointer(weft_read((int)(intptr_t)descriptor, &byte, 1, &count));
}

/* One write is one edge, however many readers it is meant for. */
static void *share_one_write(void *unused) {
    enum { READERS = 4 };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return "no sockets";
    for (int round = 0; round < 50; round++) {
        weft_task *readers[READERS];
        for (int index = 0; index < READERS; index++) {
            if (weft_spawn(&readers[index], read_one, as_pointer(ends[0]))) return "no task";
            if (index == round % READERS && weft_write(ends[1], "abcd", READERS, NULL))
                return "the write failed";
            weft_yield();
        }
        for (int index = 0; index < READERS; index++) {
            void *error;
            if (weft_wait(readers[index], &error) || error) return "a read failed";
        }
    }
    return weft_close(ends[0]) || weft_close(ends[1]) ? "a close failed" : unused;
}

static void readers_that_share_a_socket_all_get_their_data(void **state) {
    (void)state;
    run_under_load(share_one_write, NULL);
}

/* Weft unregisters a descriptor that is often reported while no task waits for it. */
static void *use_by_other_means(void *unused) {
    int ends[2], quiet[2];
    weft_task *idler;
    if (pipe(ends) || pipe(quiet) || weft_spawn(&idler, read_one, as_pointer(quiet[0])))
        return "no pipe";
    for (int round = 0; round < 2; round++) {
        if (!byte_arrives(ends, WEFT_FOREVER)) return "a byte was lost";
        for (int count = 0; count < 200; count++) {
            char byte;
            if (write(ends[1], "y", 1) != 1 || weft_sleep(MILLISECOND / 20) ||
                read(ends[0], &byte, 1) != 1)
                return "a plain call failed";
        }
    }
    bool failed = weft_close(quiet[1]) || weft_wait(idler, NULL) || weft_close(quiet[0]) ||
                  weft_close(ends[0]) || weft_close(ends[1]);
    return failed ? "a close failed" : unused;
}

static void a_descriptor_can_be_used_by_other_means_in_between(void **state) {
    (void)state;
    run_under_load(use_by_other_means, NULL);
}

/* The host's idle pipe takes the numbers, so nothing tells the poller that its own have gone. */
static void a_wait_outlasts_the_closing_of_the_pollers_descriptors(void **state) {
    (void)state;
    int ends[2], idle[2];
    weft_task *reader;
    void *error;
    assert_int_equal(pipe(ends), 0);
    assert_ok(weft_spawn(&reader, read_one, as_pointer(ends[0])));
    while (fcntl(ends[1] + 2, F_GETFD) < 0) assert_ok(weft_sleep(MILLISECOND));
    assert_ok(weft_sleep(100 * MILLISECOND));
    assert_int_equal(pipe(idle), 0);
    for (int number = ends[1] + 1; number <= ends[1] + 2; number++)
        assert_int_equal(dup2(idle[0], number), number);
    assert_int_equal(write(ends[1], "x", 1), 1);
    assert_ok(weft_wait(reader, &error));
    assert_null(error);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_that_is_closed_and_reused_still_wakes),
        cmocka_unit_test(readers_that_share_a_socket_all_get_their_data),
        cmocka_unit_test(a_descriptor_can_be_used_by_other_means_in_between),
    };
    /* Each start of the poller makes as many shards as there are threads. */
    int failed = 0;
    for (const char *const *threads = (const char *[]){"1", "3", NULL}; *threads && !failed;
         threads++)
        failed = weft_configure("threads", *threads) || weft_init() ||
                 cmocka_run_group_tests_name(*threads, tests, 0, 0) || weft_shutdown();
    const struct CMUnitTest last[] = {
        cmocka_unit_test(a_wait_outlasts_the_closing_of_the_pollers_descriptors)};
    return failed || cmocka_run_group_tests(last, 0, 0);
}
