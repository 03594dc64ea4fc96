/* Child processes. A child that must stay alive is a `cat` whose input the test holds open. */
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#define ARGUMENTS(...) ((const char *[]){__VA_ARGS__, NULL})
#define SHELL(script) ARGUMENTS("sh", "-c", script)
#define OPTIONS(...) (&(weft_process_options){sizeof(weft_process_options), __VA_ARGS__})

static char output[4096];

static int read_all(int descriptor) {
    size_t have = 0, count = 1;
    int error = 0;
    for (; !error && count > 0; have += count)
        error = weft_read(descriptor, output + have, sizeof output - 1 - have, &count);
    output[have] = '\0';
    return weft_close(descriptor) || error;
}

/* The exit code, or the signal negated, or -1000 if the wait fails. It frees the handle. */
static int finish(weft_process *process) {
    weft_process_status status;
    int error = weft_process_wait(process, &status);
    weft_process_free(process);
    return error || (status.signal && status.code != -1) ? -1000
           : status.signal                               ? -status.signal
                                                         : status.code;
}

/* What the program prints, or else the cause of a failure. */
static const char *output_of(const char *const *arguments, const weft_process_options *given) {
    weft_process *process;
    int reader;
    weft_process_options options = *given;
    options.output = (weft_stdio){WEFT_STDIO_PIPE, &reader};
    if (weft_process_start_with(&process, arguments, &options) || read_all(reader))
        return weft_last_error();
    return finish(process) == 0 ? output : "it failed";
}

static weft_process *start_cat(int *input) {
    weft_process *process;
    weft_process_start_with(&process, ARGUMENTS("cat"), OPTIONS(.input = {WEFT_STDIO_PIPE, input}));
    return process;
}

static bool has_no_children(void) {
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) < 0 && errno == ECHILD;
}

/* The poller's descriptors are left out, since any wait may open them. */
static int count_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        char link[32], target[64] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        count += readlink(link, target, sizeof target - 1) > 0 && !strstr(target, "[event");
    }
    return count;
}

static void streams_go_where_they_are_sent(void **state) {
    (void)state;
    weft_process *process;
    int input, reader, errors;
    assert_ok(weft_process_start_with(&process, SHELL("tr a-z A-Z; echo late >&2; exit 3"),
                                      OPTIONS(.input = {WEFT_STDIO_PIPE, &input},
                                              .output = {WEFT_STDIO_PIPE, &reader},
                                              .errors = {WEFT_STDIO_PIPE, &errors})));
    assert_int_equal(fcntl(input, F_GETFD), FD_CLOEXEC);
    assert_ok(weft_print(input, "hello"));
    assert_ok(weft_close(input));
    assert_ok(read_all(reader));
    assert_string_equal(output, "HELLO\n");
    assert_ok(read_all(errors));
    assert_string_equal(output, "late\n");
    assert_int_equal(finish(process), 3);

    assert_string_equal(
        output_of(SHELL("cat; echo a; echo b >&2"),
                  OPTIONS(.input = {WEFT_STDIO_NULL}, .errors = {WEFT_STDIO_OUTPUT})),
        "a\nb\n");
    assert_ok(weft_process_start_with(&process, ARGUMENTS("echo", "two  words", ""),
                                      OPTIONS(.output = {WEFT_STDIO_PIPE, &reader})));
    assert_string_equal(
        output_of(ARGUMENTS("cat"), OPTIONS(.input = {WEFT_STDIO_DESCRIPTOR, &reader})),
        "two  words \n");
    assert_ok(weft_close(reader));
    assert_int_equal(finish(process), 0);
    assert_true(has_no_children());
}

static void the_child_gets_its_environment_and_folder(void **state) {
    (void)state;
    assert_string_equal(output_of(ARGUMENTS("env"), OPTIONS(.environment = ARGUMENTS("A=1", "B="))),
                        "A=1\nB=\n");
    assert_string_equal(output_of(SHELL("echo $INHERITED; pwd"), OPTIONS(.folder = "/")),
                        "yes\n/\n");
    assert_string_equal(output_of(ARGUMENTS("alias", "-c", "echo $0"), OPTIONS(.program = "sh")),
                        "alias\n");
    assert_string_equal(output_of(ARGUMENTS("./echo", "a"), OPTIONS(.folder = "/bin")), "a\n");
    assert_string_equal(
        output_of(ARGUMENTS("echo", "b"),
                  OPTIONS(.environment = ARGUMENTS("PATH=/missing:/dev/null:"), .folder = "/bin")),
        "b\n");
}

static void a_program_that_cannot_run_is_an_error(void **state) {
    (void)state;
    if (EMULATED) skip(); /* qemu turns a vfork into a fork(), whose child cannot report */
    weft_process *process;
    int descriptors = count_descriptors(), reader = -1;
    assert_fails(weft_process_start_with(&process, ARGUMENTS("no-such-program"),
                                         OPTIONS(.output = {WEFT_STDIO_PIPE, &reader})),
                 WEFT_ERRNO(ENOENT), "cannot run \"no-such-program\"");
    assert_null(process);
    assert_int_equal(reader, -1);
    assert_fails(weft_process_start_with(&process, ARGUMENTS("sh"),
                                         OPTIONS(.environment = ARGUMENTS("PATH=/missing"))),
                 WEFT_ERRNO(ENOENT), "\"sh\"");
    assert_fails(weft_process_start_with(&process, ARGUMENTS("null"),
                                         OPTIONS(.environment = ARGUMENTS("PATH=/dev:/missing"))),
                 WEFT_ERRNO(EACCES), "Permission denied");
    assert_fails(
        weft_process_start_with(&process, ARGUMENTS("true"), OPTIONS(.folder = "/missing")),
        WEFT_ERRNO(ENOENT), "folder \"/missing\"");
    assert_int_equal(count_descriptors(), descriptors);
    assert_true(has_no_children());
}

static void mistakes_are_named(void **state) {
    (void)state;
    weft_process *process;
    const char *const *program = ARGUMENTS("true");
    assert_fails(weft_process_start(NULL, program), WEFT_EINVAL, "no place");
    assert_fails(weft_process_start(&process, program + 1), WEFT_EINVAL, "one argument");
    assert_fails(weft_process_start(&process, ARGUMENTS("")), WEFT_EINVAL, "empty");
    assert_fails(weft_process_start_with(&process, program, OPTIONS(.output = {WEFT_STDIO_PIPE})),
                 WEFT_EINVAL, "output needs");
    assert_fails(weft_process_start_with(&process, program, OPTIONS(.input = {WEFT_STDIO_OUTPUT})),
                 WEFT_EINVAL, "input cannot");
    assert_fails(weft_process_start_with(&process, program,
                                         OPTIONS(.input = {WEFT_STDIO_DESCRIPTOR, &(int){250}})),
                 WEFT_ERRNO(EBADF), "descriptor 250");
    assert_fails(weft_process_wait(NULL, NULL), WEFT_EINVAL, "no process");
    assert_fails(weft_process_kill(NULL, SIGTERM), WEFT_EINVAL, "no process");
}

static void *wait_for_signal(void *process) {
    weft_process_status status;
    int error = weft_process_wait(process, &status);
    return as_pointer(error ? error : status.signal);
}

static void waits_end_without_the_child_and_a_kill_ends_it(void **state) {
    (void)state;
    enum { WAITERS = 6 };
    int input, descriptors = count_descriptors();
    weft_process *process = start_cat(&input);
    assert_fails(weft_process_wait_until(process, NULL, 0), WEFT_ETIMEDOUT, "deadline");
    assert_fails(weft_process_wait_until(process, NULL, weft_now() + MILLISECOND), WEFT_ETIMEDOUT,
                 "cannot wait for process");
    assert_fails(weft_process_kill(process, 1000), WEFT_EINVAL, "no signal 1000");
    weft_task *tasks[WAITERS];
    for (int index = 0; index < WAITERS; index++)
        assert_ok(weft_spawn(&tasks[index], wait_for_signal, process));
    weft_cancel(tasks[0]);
    for (int index = 0; index < WAITERS; index++) {
        void *result;
        assert_ok(weft_wait(tasks[index], &result));
        assert_int_equal((intptr_t)result, index ? SIGTERM : WEFT_ECANCELED);
        assert_ok(weft_process_kill(process, SIGTERM));
    }
    assert_ok(weft_close(input));
    assert_int_equal(count_descriptors(), descriptors);
    assert_int_equal(finish(process), -SIGTERM);
}

/* The output ends only when both `cat`s have. */
static void a_session_is_killed_whole(void **state) {
    (void)state;
    weft_process *process;
    int input, reader;
    assert_ok(weft_process_start_with(&process, SHELL("cat | cat"),
                                      OPTIONS(.input = {WEFT_STDIO_PIPE, &input},
                                              .output = {WEFT_STDIO_PIPE, &reader},
                                              .new_session = true)));
    assert_ok(weft_write(input, "x", 1, NULL));
    assert_ok(weft_read(reader, output, 1, &(size_t){0}));
    assert_int_equal(getsid((pid_t)weft_process_id(process)), weft_process_id(process));
    assert_ok(weft_process_kill(process, SIGKILL));
    assert_ok(read_all(reader));
    assert_int_equal(finish(process), -SIGKILL);
    assert_ok(weft_close(input));
}

static void a_freed_child_leaves_no_zombie(void **state) {
    (void)state;
    int input;
    weft_process *process = start_cat(&input);
    pid_t id = (pid_t)weft_process_id(process);
    weft_process_free(process);
    assert_ok(weft_shutdown());
    assert_int_equal(kill(id, 0), 0);
    assert_ok(weft_close(input));
    while (!has_no_children()) weft_sleep(MILLISECOND);

    assert_ok(weft_process_start(&process, ARGUMENTS("true")));
    assert_int_equal(waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    weft_process_free(process);
    assert_true(has_no_children());
}

/* ---- Each of these changes the whole process. ---- */

static atomic_int child_signals, forks;

static void count_signal(int number) { child_signals += number == SIGCHLD; }
static void count_fork(void) { forks++; }

static int the_host_keeps_its_own_children(void) {
    signal(SIGCHLD, count_signal);
    pid_t own = fork();
    if (own == 0) _exit(7);
    while (child_signals == 0) weft_sleep(MILLISECOND);
    pthread_atfork(count_fork, NULL, NULL);
    weft_process *process;
    require(weft_process_start(&process, SHELL("exit 5")) == 0);
    require(forks == 0);
    require(finish(process) == 5);
    while (child_signals == 1) weft_sleep(MILLISECOND);
    int status;
    require(waitpid(own, &status, 0) == own && WEXITSTATUS(status) == 7);
    require(weft_process_start(&process, SHELL("exit 6")) == 0);
    require(WEXITSTATUS(system("exit 4")) == 4); /* NOLINT(cert-env33-c) */
    require(finish(process) == 6);
    return 0;
}

static bool kernel_keeps_status(void) {
    struct utsname system;
    uname(&system);
    return !EMULATED && strverscmp(system.release, "6.15") >= 0;
}

static int a_host_may_reap_every_child(void) {
    for (int round = 0; round < 50; round++) {
        weft_process *process;
        signal(SIGCHLD, round % 2 ? SIG_IGN : SIG_DFL);
        require(weft_process_start(&process, SHELL("exit 5")) == 0);
        if (round % 2 == 0) require(wait(NULL) == weft_process_id(process));
        if (round % 2 == 0) require(weft_process_kill(process, SIGKILL) == 0);
        int result = finish(process);
        require(kernel_keeps_status() ? result == 5 : !!strstr(weft_last_error(), "has reaped it"));
    }
    return 0;
}

/* The signals below 32 in a line of /proc/self/status. */
static long signals_in(const char *status, const char *name) {
    const char *line = strstr(status, name);
    return line ? (long)(strtoull(line + strlen(name), NULL, 16) & INT32_MAX) : -1;
}

static void *check_inheritance(void *processors) {
    const char *found = output_of(ARGUMENTS("cat", "/proc/self/status"), OPTIONS(.folder = NULL));
    if (signals_in(found, "SigBlk:") != 0) return "a signal is blocked";
    if (signals_in(found, "SigIgn:") != 1 << (SIGHUP - 1)) return "the wrong signals are ignored";
    found = output_of(ARGUMENTS("nproc"), OPTIONS(.environment = ARGUMENTS("A=1")));
    if (strtol(found, NULL, 10) != *(int *)processors) return "it is bound";
    /* The fourth descriptor is the folder that ls reads. */
    found = output_of(ARGUMENTS("ls", "/proc/self/fd"), OPTIONS(.input = {WEFT_STDIO_NULL}));
    return strcmp(found, "0\n1\n2\n3\n") == 0 ? NULL : "it has other descriptors";
}

static int the_child_inherits_nothing_of_wefts(void) {
    closefrom(3);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int number = 1; number < 32; number++)
        signal(number, number == SIGHUP || number == SIGPIPE ? SIG_IGN : SIG_DFL);
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int input, listener, processors = CPU_COUNT(&allowed);
    require(weft_configure("bind", "cores") == 0);
    weft_process *other = start_cat(&input);
    require(weft_listen(&listener, WEFT_TCP, "127.0.0.1", NULL) == 0);
    weft_task *task;
    void *fault;
    require(weft_spawn(&task, check_inheritance, &processors) == 0 && weft_wait(task, &fault) == 0);
    if (fault) fprintf(stderr, "%s: %s\n", (char *)fault, output);
    require(!fault && weft_close(input) == 0 && finish(other) == 0);
    return 0;
}

static int standard_streams_may_be_closed_or_swapped(void) {
    int ends[2];
    weft_process *process;
    require(pipe(ends) == 0 && dup2(ends[1], 0) == 0 && close(ends[1]) == 0 && close(1) == 0);
    require(weft_process_start_with(&process, SHELL("cat; echo a; echo b >&2"),
                                    OPTIONS(.input = {WEFT_STDIO_NULL},
                                            .output = {WEFT_STDIO_DESCRIPTOR, &(int){0}},
                                            .errors = {WEFT_STDIO_DESCRIPTOR, &(int){0}})) == 0);
    require(close(0) == 0 && fcntl(1, F_GETFD) < 0);
    require(read_all(ends[0]) == 0 && strcmp(output, "a\nb\n") == 0 && finish(process) == 0);
    const char *found = output_of(SHELL("cat; echo c"), OPTIONS(.input = {WEFT_STDIO_NULL}));
    require(strcmp(found, "c\n") == 0);
    return 0;
}

static int a_daemon_may_close_every_descriptor(void) {
    weft_process *process = start_cat(&(int){0});
    closefrom(3);
    while (open("/dev/null", O_RDONLY) < 20) continue;
    require(finish(process) == 0);
    for (int descriptor = 3; descriptor <= 20; descriptor++) require(close(descriptor) == 0);
    return 0;
}

/* Whether an epoll set holds a descriptor, as it does once the first wait has begun. */
static bool is_polled(void) {
    for (int descriptor = 3; descriptor <= 20; descriptor++) {
        char path[32], text[512] = "";
        snprintf(path, sizeof path, "/proc/self/fdinfo/%d", descriptor);
        int file = open(path, O_RDONLY);
        if (file < 0) continue;
        bool lists_one = read(file, text, sizeof text - 1) > 0 && strstr(text, "tfd:");
        close(file);
        if (lists_one) return true;
    }
    return false;
}

/* When Weft finds its epoll set or wake event replaced, it closes its other descriptors, and that
 * would race with replacing them. So the sets go in turn 1, and the wake event in turn 2. */
static int turn_to_replace(int descriptor) {
    char path[32], target[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (readlink(path, target, sizeof target - 1) < 0) return 0;
    return strstr(target, "[eventfd]") ? 2 : strstr(target, "[eventpoll]") ? 1 : 0;
}

/* The wait's descriptor is replaced by one that is never ready, and which the wait must not close.
 * ThreadSanitizer would rightly call that a race. The child ends only once all the descriptors have
 * been replaced. */
static int a_daemon_may_close_them_during_a_wait(void) {
    if (WEFT__TSAN) return 0;
    require(weft_configure("detect_blocking", "off") == 0); /* which opens descriptors briefly */
    int input;
    weft_process *process = start_cat(&input);
    weft_task *task;
    require(weft_spawn(&task, wait_for_signal, process) == 0);
    while (!is_polled()) weft_sleep(MILLISECOND);
    int idle = fcntl(eventfd(0, 0), F_DUPFD, 21), kept_input = fcntl(input, F_DUPFD, 21);
    for (int turn = 0; turn <= 2; turn++)
        for (int descriptor = 3; descriptor <= 20; descriptor++)
            require(turn_to_replace(descriptor) != turn || dup2(idle, descriptor) >= 0);
    require(close(kept_input) == 0);
    void *result;
    require(weft_wait(task, &result) == 0 && result == NULL && finish(process) == 0);
    for (int descriptor = 3; descriptor <= 20; descriptor++) require(close(descriptor) == 0);
    return 0;
}

static int waiting_needs_no_descriptor(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    int input;
    weft_process *process = start_cat(&input);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}) == 0);
    require(weft_process_wait_until(process, NULL, weft_now() + MILLISECOND) == WEFT_ETIMEDOUT);
    require(close(input) == 0 && finish(process) == 0);
    return 0;
}

static int a_fork_does_not_inherit_the_child(void) {
    int input, status;
    weft_process *process = start_cat(&input);
    pid_t copy = fork();
    if (copy == 0) {
        require(weft_process_kill(process, SIGKILL) == WEFT_ERRNO(ECHILD));
        require(finish(process) == -1000 && strstr(weft_last_error(), "fork()"));
        return 0;
    }
    require(waitpid(copy, &status, 0) == copy && status == 0);
    require(close(input) == 0 && finish(process) == 0);
    return 0;
}

int main(void) {
    setenv("INHERITED", "yes", true);
    const struct CMUnitTest apart[] = {
        test_apart(the_host_keeps_its_own_children),
        test_apart(a_host_may_reap_every_child),
        test_apart(the_child_inherits_nothing_of_wefts),
        test_apart(standard_streams_may_be_closed_or_swapped),
        test_apart(a_daemon_may_close_every_descriptor),
        test_apart(a_daemon_may_close_them_during_a_wait),
        test_apart(waiting_needs_no_descriptor),
        test_apart(a_fork_does_not_inherit_the_child),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_go_where_they_are_sent),
        cmocka_unit_test(the_child_gets_its_environment_and_folder),
        cmocka_unit_test(a_program_that_cannot_run_is_an_error),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(waits_end_without_the_child_and_a_kill_ends_it),
        cmocka_unit_test(a_session_is_killed_whole),
        cmocka_unit_test(a_freed_child_leaves_no_zombie),
    };
    return cmocka_run_group_tests(apart, NULL, NULL) || run_at_each_thread_count(tests);
}
