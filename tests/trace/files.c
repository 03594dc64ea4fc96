/* When a trace is written, and where. Each test runs Weft in a process of its own. */
#include "tests/support.h"
#include "tests/trace/reader.h"
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>

static char program[PATH_MAX];

static void *nothing(void *arg) { return arg; }

static bool mentions(const char *words) { return strstr(weft_last_error(), words); }

/* The one trace whose name fits. */
static const trace *read_only_match(const char *pattern) {
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    const trace *all = read_trace(found.gl_pathv[0]);
    globfree(&found);
    return all;
}

static void *leave(void *arg) {
    (void)arg;
    exit(0);
}

static int exit_from_a_task(void) {
    setenv("WEFT_TRACE", " Exit.json ", true);
    require(run_named("before", nothing, NULL) == 0);
    require(weft_shutdown() == 0);
    run_named("leaver", leave, NULL);
    return 1;
}

static void a_trace_outlasts_a_shutdown_and_is_written_at_exit(void **state) {
    (void)state;
    assert_passes_apart(exit_from_a_task);
    const trace *all = read_trace("Exit.json");
    assert_int_equal(count_named(all, "before"), 1);
    assert_int_equal(count_named(all, "leaver"), 1);
}

static int change_files(void) {
    require(run_named("early", nothing, NULL) == 0);
    require(weft_configure("trace", "first.json") == 0);
    require(run_named("one", nothing, NULL) == 0);
    require(weft_configure("trace", "missing/trace.json") == WEFT_ERRNO(ENOENT));
    require(run_named("one", nothing, NULL) == 0);
    require(weft_configure("trace", "second.json") == 0);
    require(run_named("two", nothing, NULL) == 0);
    require(weft_configure("trace", " OFF") == 0);
    return run_named("late", nothing, NULL);
}

static void each_change_ends_a_trace_unless_it_is_refused(void **state) {
    (void)state;
    assert_passes_apart(change_files);
    const trace *all = read_trace("first.json");
    assert_int_equal(count_named(all, "one"), 2);
    assert_int_equal(count_named(all, "early") + count_named(all, "two"), 0);
    all = read_trace("second.json");
    assert_int_equal(count_named(all, "two"), 1);
    assert_int_equal(count_named(all, "one") + count_named(all, "late"), 0);
}

static int use_bad_paths(void) {
    setenv("WEFT_TRACE", "missing/trace.json", true);
    require(weft_init() == WEFT_ERRNO(ENOENT));
    require(mentions("WEFT_TRACE") && mentions("missing/trace.json: No such file"));
    require(weft_configure("trace", ".") == WEFT_ERRNO(EISDIR));
    require(mkfifo("unread", 0600) == 0 && weft_configure("trace", "unread") == WEFT_ERRNO(ENXIO));
    char path[2 * PATH_MAX] = "";
    for (size_t at = 0; at < PATH_MAX - 2; at++) path[at] = "%p/"[at % 3];
    require(weft_configure("trace", path) == WEFT_ERRNO(ENAMETOOLONG));
    require(weft_configure("trace_size", "100K") == WEFT_EINVAL);
    return weft_configure("trace", "off") || weft_init();
}

static void a_bad_path_is_refused_at_once(void **state) {
    (void)state;
    assert_passes_apart(use_bad_paths);
}

static int fill_the_disk(void) {
    require(weft_configure("trace", "/dev/full") == 0);
    require(weft_configure("trace", "off") == WEFT_ERRNO(ENOSPC));
    require(weft_configure("trace", "/dev/full") == 0);
    exit(0);
}

static void a_failed_write_is_reported(void **state) {
    (void)state;
    outcome result = run_apart(fill_the_disk);
    assert_int_equal(result.status, 0);
    assert_non_null(strstr(result.errors, "cannot write the trace to /dev/full: No space"));
}

static int lose_the_reader(void) {
    signal(SIGPIPE, SIG_DFL);
    require(mkfifo("pipe", 0600) == 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    require(weft_configure("trace", "pipe") == 0 && close(reader) == 0);
    require(weft_configure("trace", "off") == WEFT_ERRNO(EPIPE));
    return 0;
}

static int pass_the_limit_on_size(void) {
    signal(SIGXFSZ, SIG_DFL);
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, 10}) == 0);
    for (int round = 0; round < 2; round++) { /* what is left still counts as a trace */
        require(weft_configure("trace", "cut.json") == 0);
        require(weft_configure("trace", "off") == WEFT_ERRNO(EFBIG));
    }
    return 0;
}

static void a_failed_write_raises_no_signal(void **state) {
    (void)state;
    assert_passes_apart(lose_the_reader);
    assert_passes_apart(pass_the_limit_on_size);
}

static const char STORED[] = "{\"results\": [1, 2, 3]}\n";

static bool store(const char *path) {
    int descriptor = creat(path, 0600);
    return write(descriptor, STORED, strlen(STORED)) > 0 && close(descriptor) == 0;
}

static bool is_stored(const char *path) {
    char text[sizeof STORED] = "";
    int descriptor = open(path, O_RDONLY);
    return read(descriptor, text, strlen(STORED)) > 0 && close(descriptor) == 0 &&
           strcmp(text, STORED) == 0;
}

static int trace_over_other_files(void) {
    require(store("results.json"));
    require(weft_configure("trace", "results.json") == WEFT_ERRNO(EEXIST));
    require(mentions("results.json") && mentions("not a trace") && is_stored("results.json"));

    require(weft_configure("trace", "shared") == 0 && run_named("early", nothing, NULL) == 0);
    /* The first checkpoint writes the start of the file, so `store` must not race with it. */
    await_in_file("shared", "early");
    require(store("shared") && weft_configure("trace", "off") == 0 && is_stored("shared"));
    return 0;
}

static void only_a_trace_is_overwritten(void **state) {
    (void)state;
    assert_passes_apart(trace_over_other_files);
}

static int reuse_the_descriptor(void) {
    int descriptor = dup(0);
    close(descriptor);
    require(weft_configure("trace", "daemon.json") == 0);
    require(close(descriptor) == 0 && creat("log", 0600) == descriptor);
    require(mkdir("away", 0700) == 0 && chdir("away") == 0);
    require(run_named("daemon", nothing, NULL) == 0);
    require(weft_configure("trace", "off") == 0);
    require(lseek(descriptor, 0, SEEK_END) == 0);
    return 0;
}

static void a_host_may_close_all_descriptors(void **state) {
    (void)state;
    assert_passes_apart(reuse_the_descriptor);
    find(read_trace("daemon.json"), "daemon");
}

static int reap(pid_t child) {
    int status;
    return waitpid(child, &status, 0) != child || status != 0;
}

static int sleep_around_a_child(const char *path, bool executes) {
    setenv("WEFT_TRACE", path, true);
    require(weft_thread_attach() == 0 && weft_sleep(20 * MILLISECOND) == 0);
    pid_t child;
    if (executes) {
        char *words[] = {program, (char[]){"child"}, NULL};
        require(posix_spawn(&child, program, NULL, NULL, words, environ) == 0);
    } else if ((child = fork()) == 0) {
        weft_gc_collect();
        exit((mkdir("aside", 0700) != 0 && errno != EEXIST) || chdir("aside") != 0);
    }
    exit(reap(child));
}

static void check_family(const char *parent, const char *child) {
    const trace *all = read_only_match(parent);
    find(all, "waiting for the end of a sleep");
    assert_int_equal(count_named(all, "full collection"), 0);
    all = read_only_match(child);
    find(all, "full collection");
    assert_int_equal(count_named(all, "waiting for the end of a sleep"), 0);
}

static int fork_a_child(void) { return sleep_around_a_child("fork.json", false); }
static int execute_a_child(void) { return sleep_around_a_child("./exec", true); }
static int fork_by_id(void) { return sleep_around_a_child("id-%p.json", false); }

static void children_have_files_of_their_own(void **state) {
    (void)state;
    assert_passes_apart(fork_a_child);
    check_family("fork.json", "fork.[1-9]*.json");
    assert_passes_apart(execute_a_child);
    check_family("exec", "exec.[1-9]*");

    assert_passes_apart(fork_by_id);
    glob_t found;
    assert_int_equal(glob("id-*", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 2);
    for (size_t index = 0; index < 2; index++) {
        char name[32];
        snprintf(name, sizeof name, "id-%d.json",
                 read_trace(found.gl_pathv[index])->slices->process);
        assert_string_equal(found.gl_pathv[index], name);
    }
    globfree(&found);
}

int main(int count, char **words) {
    if (count > 1) {
        weft_gc_collect();
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trace_outlasts_a_shutdown_and_is_written_at_exit),
        cmocka_unit_test(each_change_ends_a_trace_unless_it_is_refused),
        cmocka_unit_test(a_bad_path_is_refused_at_once),
        cmocka_unit_test(a_failed_write_is_reported),
        cmocka_unit_test(a_failed_write_raises_no_signal),
        cmocka_unit_test(only_a_trace_is_overwritten),
        cmocka_unit_test(a_host_may_close_all_descriptors),
        cmocka_unit_test(children_have_files_of_their_own)};
    return !realpath(words[0], program) ||
           cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
