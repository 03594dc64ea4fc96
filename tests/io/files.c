/* Files. They are made in a new folder, which is the working directory. */
#include "tests/support.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static int create(void) {
    int file;
    assert_ok(weft_open(&file, "data", O_RDWR | O_CREAT | O_TRUNC, 0600));
    return file;
}

static void a_file_is_written_and_read(void **state) {
    (void)state;
    int file = create();
    assert_int_equal(fcntl(file, F_GETFD), FD_CLOEXEC);
    char text[16] = "";
    size_t count;
    assert_ok(weft_write(file, "warp", 4, &count));
    assert_int_equal(count, 4);
    assert_ok(weft_write_at(file, "ef", 2, NULL, 1));
    assert_ok(weft_print(file, " %d", 7));
    assert_ok(weft_fsync(file));
    assert_ok(weft_read_at(file, text, sizeof text, &count, 0));
    assert_int_equal(count, 7);
    assert_string_equal(text, "wefp 7\n");
    assert_ok(weft_read(file, text, sizeof text, &count));
    assert_int_equal(count, 0);
    unsigned ready;
    assert_ok(weft_poll(file, WEFT_READABLE | WEFT_WRITABLE, &ready));
    assert_int_equal(ready, WEFT_READABLE | WEFT_WRITABLE);
    assert_ok(weft_close(file));
}

static int stat_file(const char *path, void *status) { return stat(path, status); }

static int open_missing(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end, (void)unused;
    int file;
    return weft_open(&file, "100%s missing", O_RDONLY, 0);
}

static void errors_name_the_cause_and_the_path(void **state) {
    (void)state;
    assert_fails(weft_for(0, 100, open_missing, NULL), WEFT_ERRNO(ENOENT),
                 "\"100%s missing\": No such file");
    assert_int_equal(weft_errno_of(WEFT_ERRNO(ENOENT)), ENOENT);
    assert_int_equal(weft_errno_of(WEFT_EIO), 0);

    int file;
    char byte;
    size_t count;
    assert_ok(weft_close(create()));
    assert_ok(weft_open(&file, "data", O_RDONLY, 0));
    assert_fails(weft_write(file, "x", 1, NULL), WEFT_ERRNO(EBADF), "/data\"");
    assert_fails(weft_read_at(file, &byte, 1, &count, -1), WEFT_EINVAL, "negative");
    assert_fails(weft_read(file, NULL, 1, &count), WEFT_EINVAL, "NULL");
    assert_fails(weft_read(file, &byte, 1, NULL), WEFT_EINVAL, "count");
    assert_ok(weft_close(file));
    assert_fails(weft_close(-1), WEFT_ERRNO(EBADF), "cannot close descriptor -1");

    struct stat status;
    assert_ok(weft_file_call(stat_file, "data", &status));
    assert_true(S_ISREG(status.st_mode));
    if (ON_WINDOWS) {
        assert_fails(weft_open(&file, ".", O_RDONLY, 0), WEFT_ERRNO(EISDIR), "Is a directory");
        return;
    }
    assert_ok(weft_open(&file, ".", O_RDONLY, 0));
    assert_fails(weft_read(file, &byte, 1, &count), WEFT_ERRNO(EISDIR), "Is a directory");
    assert_ok(weft_close(file));
    assert_ok(weft_open(&file, "/dev/full", O_WRONLY, 0));
    assert_fails(weft_print(file, "x"), WEFT_ERRNO(ENOSPC), "/dev/full");
    assert_ok(weft_close(file));
    assert_fails(weft_file_call(stat_file, "data/x", &status), WEFT_ERRNO(ENOTDIR), "data/x");
}

static void a_canceled_task_can_only_close(void **state) {
    (void)state;
    int file = create(), other;
    weft_cancel(weft_self());
    assert_fails(weft_open(&other, "data", O_RDONLY, 0), WEFT_ECANCELED, "\"data\": canceled");
    assert_fails(weft_write(file, "x", 1, NULL), WEFT_ECANCELED, "canceled");
    assert_fails(weft_print(file, "x"), WEFT_ECANCELED, "canceled");
    assert_ok(weft_close(file));
    assert_true(weft_cancel_clear());
}

static atomic_int calls;

static int stat_slowly(const char *path, void *status) {
    usleep(500);
    calls++;
    return stat(path, status);
}

static int use_slow_disk(void *unused) {
    (void)unused;
    return weft_file_call(stat_slowly, ".", &(struct stat){0});
}

static void run_on_slow_disk(void) {
    enum { TASKS = 200 };
    weft_group *group;
    calls = 0;
    assert_ok(weft_group_new(&group));
    for (int task = 0; task < TASKS; task++)
        assert_ok(weft_group_spawn(group, use_slow_disk, NULL));
    assert_ok(weft_group_wait(group));
    weft_group_free(group);
    assert_int_equal(calls, TASKS);
}

static weft_semaphore pinned, done;

static void *stay_pinned(void *unused) {
    (void)unused;
    int error = weft_pin();
    weft_semaphore_release(&pinned, 1);
    weft_semaphore_acquire(&done);
    return as_pointer(error);
}

static void *keep_last_error(void *unused) {
    weft_fail(WEFT_EIO, "an earlier failure");
    return as_pointer(use_slow_disk(unused) ||
                      strcmp(weft_last_error(), "an earlier failure") != 0);
}

static void more_tasks_than_threads_queue(void **state) {
    (void)state;
    enum { MOST = 10 };
    assert_ok(weft_shutdown());
    assert_ok(weft_configure("max_threads", "10"));
    run_on_slow_disk();

    weft_task *hogs[MOST];
    for (int index = 0; index < MOST; index++) {
        assert_ok(weft_spawn(&hogs[index], stay_pinned, NULL));
        assert_ok(weft_semaphore_acquire(&pinned));
    }
    run_on_slow_disk();
    weft_task *last;
    void *changed;
    assert_ok(weft_spawn(&last, keep_last_error, NULL));
    assert_ok(weft_wait(last, &changed));
    assert_null(changed);
    assert_in_range(stat_of("sched.workers"), 1, MOST);
    assert_ok(weft_semaphore_release(&done, MOST));
    int refused = 0;
    for (int index = 0; index < MOST; index++) {
        void *error;
        assert_ok(weft_wait(hogs[index], &error));
        refused += error != NULL;
    }
    assert_int_equal(refused, 1);
}

static atomic_int openers;

static int open_and_close(void *flags) {
    openers++;
    int end, error = weft_open(&end, "pipe", (int)(intptr_t)flags, 0);
    return error ? error : weft_close(end);
}

static void *open_both_ends(void *end) { return as_pointer(weft_open(end, "pipe", O_RDWR, 0)); }

static void open_after_readers(const char *max_threads, int readers) {
    assert_ok(weft_shutdown());
    assert_ok(weft_configure("max_threads", max_threads));
    weft_group *group;
    assert_ok(weft_group_new(&group));
    openers = 0;
    for (int reader = 0; reader < readers; reader++)
        assert_ok(weft_group_spawn(group, open_and_close, as_pointer(O_RDONLY)));
    while (openers < readers) weft_sleep(MILLISECOND);
    int end;
    weft_task *writer;
    assert_ok(weft_spawn(&writer, open_both_ends, &end));
    assert_ok(weft_wait_until(writer, NULL, weft_now() + 30000 * MILLISECOND));
    assert_ok(weft_group_wait(group));
    assert_ok(weft_close(end));
    weft_group_free(group);
}

static void stuck_calls_hold_up_no_others(void **state) {
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    open_after_readers("10", 7);
    open_after_readers("4096", 80);
    unlink("pipe");
}

int main(void) {
    char folder[] = "/tmp/weft-files-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0) return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_written_and_read),
        cmocka_unit_test(errors_name_the_cause_and_the_path),
        cmocka_unit_test(a_canceled_task_can_only_close),
        cmocka_unit_test(more_tasks_than_threads_queue),
        cmocka_unit_test(stuck_calls_hold_up_no_others),
    };
    int failed = run_at_each_thread_count(tests);
    unlink("data");
    rmdir(folder);
    return failed;
}
