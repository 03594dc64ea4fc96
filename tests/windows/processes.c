/* Child processes on Windows. Each child is this program, with a first argument that says what to
 * do. */
#include "tests/support.h"
#include <windows.h>

static char program[PATH_MAX], output[4096];

static int act_as_child(int count, char **words) {
    _setmode(STDOUT_FILENO, O_BINARY);
    char folder[PATH_MAX];
    if (strcmp(words[1], "echo") == 0)
        for (int index = 2; index < count; index++) printf("[%s]", words[index]);
    if (strcmp(words[1], "where") == 0)
        printf("%s %s %d %d", getcwd(folder, sizeof folder), getenv("GIVEN"),
               getenv("OURS") != NULL, getenv("SystemRoot") != NULL);
    if (strcmp(words[1], "copy") == 0)
        for (int letter; (letter = getchar()) != EOF;) fputc(letter, stderr);
    if (strcmp(words[1], "hang") == 0) pause();
    if (strcmp(words[1], "start-another") == 0) {
        weft_process_start(&(weft_process *){0}, (const char *[]){program, "hang", NULL});
        weft_write(STDOUT_FILENO, "x", 1, NULL);
        pause();
    }
    return count;
}

static void read_to_end(int reader) {
    size_t have = 0, count;
    do assert_ok(weft_read(reader, output + have, sizeof output - 1 - have, &count));
    while (have += count, count > 0);
    output[have] = '\0';
    assert_ok(weft_close(reader));
}

static weft_process_status finish(weft_process *process) {
    weft_process_status status;
    assert_ok(weft_process_wait(process, &status));
    weft_process_free(process);
    return status;
}

/* Returns the exit code, and leaves what the child printed in `output`. */
static int run(const char *const *arguments, weft_process_options options) {
    int reader;
    weft_process *process;
    options.size = sizeof options;
    options.output = (weft_stdio){WEFT_STDIO_PIPE, &reader};
    assert_ok(weft_process_start_with(&process, arguments, &options));
    read_to_end(reader);
    return finish(process).code;
}

static void arguments_arrive_as_they_were(void **state) {
    (void)state;
    const char *arguments[] = {program,   "echo",  "",  "a b",    "\"",     "c\\",
                               "d e\\\\", "\\\"f", "*", "%PATH%", "\u7e54", NULL};
    assert_int_equal(run(arguments, (weft_process_options){0}), 11);
    assert_string_equal(output, "[][a b][\"][c\\][d e\\\\][\\\"f][*][%PATH%][\u7e54]");
}

static void the_options_set_the_folder_and_the_environment(void **state) {
    (void)state;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "Path=%.*s;%s", (int)(strrchr(program, '\\') - program), program,
             getenv("PATH"));
    setenv("OURS", "1", true);
    weft_process_options options = {.folder = "C:/windows",
                                    .environment = (const char *[]){path, "GIVEN=a b", NULL}};
    assert_int_equal(run((const char *[]){"test_windows_processes", "where", NULL}, options), 2);
    assert_string_equal(output, "C:\\windows a b 0 1");
}

static void input_and_errors_can_be_pipes(void **state) {
    (void)state;
    int writer, reader;
    weft_process *process;
    weft_process_options options = {sizeof options, .input = {WEFT_STDIO_PIPE, &writer},
                                    .output = {WEFT_STDIO_PIPE, &reader},
                                    .errors = {WEFT_STDIO_OUTPUT}};
    assert_ok(weft_process_start_with(&process, (const char *[]){program, "copy", NULL}, &options));
    assert_ok(weft_write(writer, "text", 4, NULL));
    assert_ok(weft_close(writer));
    read_to_end(reader);
    assert_string_equal(output, "text");
    assert_int_equal(finish(process).code, 2);
}

static void a_wait_times_out_and_a_kill_ends_the_child(void **state) {
    (void)state;
    weft_process *process;
    assert_ok(weft_process_start(&process, (const char *[]){program, "hang", NULL}));
    assert_int_equal(weft_process_wait_until(process, NULL, weft_now() + 20 * MILLISECOND),
                     WEFT_ETIMEDOUT);
    assert_fails(weft_process_kill(process, 40), WEFT_EINVAL, "no signal 40");
    assert_ok(weft_process_kill(process, SIGTERM));
    weft_process_status status = finish(process);
    assert_true(status.code == -1 && status.signal == SIGTERM);
}

/* The pipe ends only once the grandchild, which has inherited it, has ended too. */
static void a_kill_reaches_a_whole_session(void **state) {
    (void)state;
    int reader;
    weft_process *process;
    weft_process_options options = {sizeof options, .output = {WEFT_STDIO_PIPE, &reader},
                                    .new_session = true};
    assert_ok(weft_process_start_with(&process, (const char *[]){program, "start-another", NULL},
                                      &options));
    assert_ok(weft_read(reader, output, 1, &(size_t){0}));
    assert_ok(weft_process_kill(process, SIGKILL));
    read_to_end(reader);
    assert_int_equal(finish(process).signal, SIGKILL);
}

static void what_cannot_run_is_an_error(void **state) {
    (void)state;
    weft_process *process;
    assert_fails(weft_process_start(&process, (const char *[]){"no-such-program", NULL}),
                 WEFT_ERRNO(ENOENT), "no-such-program");
    weft_process_options options = {sizeof options, .folder = "no-such-folder"};
    assert_fails(weft_process_start_with(&process, (const char *[]){program, NULL}, &options),
                 WEFT_ERRNO(ENOENT), "enter the folder");
    fclose(fopen("script.BAT", "w"));
    assert_int_equal(weft_process_start(&process, (const char *[]){"./script.BAT", "&exit", NULL}),
                     WEFT_ERRNO(ENOEXEC));
    remove("script.BAT");
}

static void only_a_consoles_signals_can_be_watched(void **state) {
    (void)state;
    weft_signals *signals;
    assert_fails(weft_signals_new(&signals, (int[]){SIGSEGV}, 1), WEFT_EINVAL, "only SIGINT");
    assert_ok(weft_signals_new(&signals, (int[]){SIGINT, SIGBREAK}, 2));
    /* This is where the system starts the thread of a console's event. */
    void *deliver = GetProcAddress(GetModuleHandleA("kernelbase.dll"), "CtrlRoutine");
    CloseHandle(CreateThread(NULL, 0, deliver, as_pointer(CTRL_BREAK_EVENT), 0, NULL));
    int number;
    assert_ok(weft_signals_wait(signals, &number));
    assert_int_equal(number, SIGBREAK);
    for (int round = 0; round < 2; round++) {
        raise(SIGINT);
        assert_ok(weft_signals_wait(signals, &number));
        assert_int_equal(number, SIGINT);
    }
    weft_signals_free(signals);
}

static atomic_bool has_started_all;
static void *volatile kept;

static void *start_children_directly(void *unused) {
    for (int round = 0; round < 10; round++) {
        PROCESS_INFORMATION child;
        if (!CreateProcessA(program, (char[]){"child echo"}, NULL, NULL, FALSE, 0, NULL, NULL,
                            &(STARTUPINFOA){sizeof(STARTUPINFOA)}, &child))
            abort();
        CloseHandle(child.hThread);
        CloseHandle(child.hProcess);
    }
    has_started_all = true;
    return unused;
}

/* Wine can suspend a thread in CreateProcess with a lock that opening a file needs. */
static void roots_are_named_while_the_host_starts_children(void **state) {
    (void)state;
    weft_task *task;
    for (int count = 0; count < 5000; count++) { /* so that a snapshot writes during its pause */
        void **link = weft_gc_alloc(16);
        *link = kept;
        kept = link;
    }
    weft_gc_weak *weak = weft_gc_weak_new(kept);
    assert_ok(weft_spawn(&task, start_children_directly, NULL));
    do {
        assert_ok(weft_gc_why_alive(weak, output, sizeof output));
        assert_non_null(strstr(output, ", in "));
        assert_ok(weft_gc_snapshot("children.heapsnapshot"));
    } while (!has_started_all);
    assert_ok(weft_wait(task, NULL));
    remove("children.heapsnapshot");
}

int main(int count, char **words) {
    GetModuleFileNameA(NULL, program, sizeof program);
    if (count > 1) return act_as_child(count, words);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_arrive_as_they_were),
        cmocka_unit_test(the_options_set_the_folder_and_the_environment),
        cmocka_unit_test(input_and_errors_can_be_pipes),
        cmocka_unit_test(a_wait_times_out_and_a_kill_ends_the_child),
        cmocka_unit_test(a_kill_reaches_a_whole_session),
        cmocka_unit_test(what_cannot_run_is_an_error),
        cmocka_unit_test(only_a_consoles_signals_can_be_watched),
        cmocka_unit_test(roots_are_named_while_the_host_starts_children),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
