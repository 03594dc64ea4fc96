/* weft_dump_tasks and dump_signal, on code that keeps no frame pointer. */
#include "tests/dump/scene.h"
#include "tests/dump/text.h"
#include "tests/support.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

enum { IS_NATIVE = SANITIZED + EMULATED == 0 };

/* Whether the paragraph that has the first words goes on to have the others, in order. */
static bool shows(const char *dump, const char *const *words) {
    const char *at = strstr(dump, *words);
    const char *end = at ? strstr(at, "\n\n") : NULL;
    while (at && *++words) at = strstr(at, *words);
    return at && (!end || at < end);
}

#define SHOWS(dump, ...) shows(dump, (const char *[]){__VA_ARGS__, NULL})

#define assert_shows(dump, ...)                                                                    \
    do {                                                                                           \
        if (SHOWS(dump, __VA_ARGS__)) break;                                                       \
        fputs(dump, stderr);                                                                       \
        fail_msg("the dump lacks %s", #__VA_ARGS__);                                               \
    } while (0)

/* For what a task is sure to reach, but cannot announce. */
#define await_dump(...)                                                                            \
    while (!SHOWS(dump_text(), __VA_ARGS__)) weft_yield()

static void each_state_has_its_frames(void **state) {
    (void)state;
    scene_begin();
    const char *dump = dump_text();
    assert_shows(dump, "has 7 tasks and 2 attached threads\n");
    assert_shows(dump, "\"receiver\": waiting for a sender on channel 0", " weft__suspend (",
                 " receiver (", " enter (", "spawned by scene_spawn (");
    assert_shows(dump, "\"pinned\": waiting for", ", pinned to thread ", " pinned (", " enter (");
    assert_shows(dump, "\"blocker\": in a blocking region", " weft_blocking (", " blocker (",
                 " enter (");
    assert_shows(dump, "\"resumer\": waiting for", " inner_coroutine (", "coroutine resumed by",
                 " outer_coroutine (", "coroutine resumed by", " resumer (", " enter (");
    assert_shows(dump, "\"sleeper\": ready to run", " sleeper (", " enter (");
    assert_shows(dump, "\"spinner\": running, on thread ", " spinner (", " enter (");
    assert_shows(dump, "\"latecomer\": not yet started\n    enter (");
    assert_shows(dump, "): waiting for a sender", " plain (", " enter (");
    assert_shows(dump, "): running\n", " weft_dump_tasks (", " each_state_has_its_frames (");
    /* An emulator has its own registers in the kernel, and a sanitizer needs the frame pointer. */
    if (IS_NATIVE) await_dump("\"blocker\"", " poll_pipe (", " blocker (");
    scene_end();
}

static void *receive(void *channel) {
    void *value;
    weft_chan_recv(channel, &value);
    return NULL;
}

static void an_offset_leads_to_its_source_line(void **state) {
    (void)state;
    if (EMULATED) skip();
    weft_chan *channel;
    assert_ok(weft_chan_new(&channel, 0));
    weft_task *task = scene_spawn("reader", receive, channel);
    await_dump("\"reader\": waiting", " receive (");
    char file[512], offset[32], command[600], line[600];
    const char *frame = strstr(dump_text(), " receive (");
    const char *plus = strstr(frame, "+0x");
    frame += strlen(" receive (");
    snprintf(file, sizeof file, "%.*s", (int)(plus - frame), frame);
    snprintf(offset, sizeof offset, "%.*s", (int)strcspn(plus + 1, ")"), plus + 1);
    snprintf(command, sizeof command, "addr2line -f -e '%s' %s", file, offset);
    FILE *answer = popen(command, "r");
    assert_non_null(fgets(line, sizeof line, answer));
    assert_string_equal(line, "receive\n");
    assert_non_null(fgets(line, sizeof line, answer));
    assert_int_equal(pclose(answer), 0);
    weft_chan_close(channel);
    assert_ok(weft_wait(task, NULL));
    weft_chan_free(channel);
}

static void names_stay_plain_text(void **state) {
    (void)state;
    static const char *const names[][2] = {
        {"%s%n\n\033[2J", "\"%s%n  [2J\":"},
        {"a\": running\\", "\"a\\x22: running\\x5c\":"},
        {"caf\u00e9 \u7e54 \U0001f9f5", "\"caf\u00e9 \u7e54 \U0001f9f5\":"},
        {"\xc2\x85\xe2\x80\xa8", "\"\\xc2\\x85\\xe2\\x80\\xa8\":"},
        {"\xff\xc0\x8a\xed\xa0\x80\xe2", "\"\\xff\\xc0\\x8a\\xed\\xa0\\x80\\xe2\":"}};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
        weft_chan *channel;
        assert_ok(weft_chan_new(&channel, 0));
        weft_task *task = scene_spawn(names[index][0], receive, channel);
        const char *dump = dump_text();
        assert_shows(dump, names[index][1]);
        weft_chan_close(channel);
        assert_ok(weft_wait(task, NULL));
        weft_chan_free(channel);
    }
}

static void equal_stacks_are_shown_once(void **state) {
    (void)state;
    enum { COUNT = IS_NATIVE ? 20000 : 200 };
    static weft_task *tasks[COUNT];
    weft_chan *channel;
    assert_ok(weft_chan_new(&channel, 0));
    for (int index = 0; index < COUNT; index++) tasks[index] = scene_spawn("", receive, channel);
    char more[64];
    snprintf(more, sizeof more, "\nand %d more: waiting for a sender", COUNT - 20);
    await_dump(more, " receive (");
    assert_in_range(strlen(dump_text()), 0, 20000);
    weft_chan_close(channel);
    for (int index = 0; index < COUNT; index++) assert_ok(weft_wait(tasks[index], NULL));
    weft_chan_free(channel);
}

__attribute__((noinline)) static void *doze_deep(void *depth) {
    if (depth)
        doze_deep(as_pointer((intptr_t)depth - 1));
    else
        weft_sleep(WEFT_FOREVER);
    scene_keep_frame();
    return NULL;
}

static void a_deep_stack_is_cut_short(void **state) {
    (void)state;
    weft_task *task = scene_spawn("deep", doze_deep, as_pointer(1000));
    await_dump("\"deep\": waiting", " doze_deep", "\n    ...\n  spawned by");
    weft_cancel(task);
    assert_ok(weft_wait(task, NULL));
}

/* ---- While everything changes. ---- */

static atomic_bool is_over;
static _Atomic long rounds;

static void *yield_once(void *unused) {
    weft_sleep(1000);
    weft_coroutine_yield(NULL);
    return unused;
}

static void poll_briefly(void *unused) {
    (void)unused;
    if (nanosleep(&(struct timespec){0, 100000}, NULL) != 0) abort();
}

static void *live_briefly(void *number) {
    weft_coroutine *coroutine = weft_coroutine_new(yield_once, NULL);
    scene_check(weft_coroutine_resume(coroutine, NULL));
    scene_check(weft_coroutine_close(coroutine));
    if ((intptr_t)number % 8 == 0) scene_check(weft_blocking(poll_briefly, NULL));
    if ((intptr_t)number % 64 == 0) weft_gc_collect();
    weft_yield();
    return number;
}

static void *churn(void *unused) {
    while (!is_over) {
        void *number = as_pointer(rounds++), *result;
        scene_check(weft_wait(scene_spawn("brief", live_briefly, number), &result));
        if (result != number) abort();
    }
    return unused;
}

/* Their stacks are too large for the C library to keep, so they are unmapped as they end. */
static void *churn_threads(void *unused) {
    pthread_attr_t large;
    pthread_attr_init(&large);
    pthread_attr_setstacksize(&large, 64 << 20);
    for (pthread_t thread; !is_over; pthread_join(thread, NULL))
        if (pthread_create(&thread, &large, live_briefly, as_pointer(1)) != 0) abort();
    pthread_attr_destroy(&large);
    return unused;
}

static void *dump_often(void *unused) {
    int nowhere = open("/dev/null", O_WRONLY);
    while (!is_over) scene_check(weft_dump_tasks(nowhere));
    close(nowhere);
    return unused;
}

static void dumps_leave_a_busy_program_alone(void **state) {
    (void)state;
    assert_ok(weft_configure("threads", "4"));
    weft_task *tasks[8];
    pthread_t threads[2];
    for (int index = 0; index < 8; index++) tasks[index] = scene_spawn("churn", churn, NULL);
    assert_int_equal(pthread_create(&threads[0], NULL, churn_threads, NULL), 0);
    assert_int_equal(pthread_create(&threads[1], NULL, dump_often, NULL), 0);
    for (uint64_t end = weft_now() + 700 * MILLISECOND; weft_now() < end || rounds < 100;) {
        const char *dump = dump_text();
        assert_shows(dump, "\"churn\": ");
    }
    is_over = true;
    for (int index = 0; index < 8; index++) assert_ok(weft_wait(tasks[index], NULL));
    for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
}

static void failures_are_errors(void **state) {
    (void)state;
    int full = open("/dev/full", O_WRONLY);
    assert_fails(weft_dump_tasks(full), WEFT_EIO, "No space left");
    close(full);
    assert_fails(weft_dump_tasks(full), WEFT_EIO, "Bad file descriptor");
}

/* ---- In processes of their own. ---- */

static const char *errors_so_far(void) {
    static char text[1 << 16];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

static void *hold_up_collections(void *is_in) {
    weft_gc_critical_begin(weft_self());
    for (*(atomic_bool *)is_in = true; !is_over;) continue;
    weft_gc_critical_end(weft_self());
    return NULL;
}

static void *collect(void *unused) {
    weft_gc_collect();
    return unused;
}

static void *signal_and_leave(void *unused) {
    await_dump("\"collector\": running", " collect (");
    await_dump("\"stubborn\": running", "a collection waits for it", " hold_up_collections (");
    kill(getpid(), SIGUSR1);
    while (!SHOWS(errors_so_far(), "\"stubborn\": running", " hold_up_collections (")) weft_yield();
    is_over = true;
    return unused;
}

static int hang_while_stopping(void) {
    static atomic_bool is_in;
    sigset_t blocked; /* on every thread, as it is on those that have stopped */
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    setenv("WEFT_DUMP_SIGNAL", " sigusr1 ", true);
    require(weft_configure("threads", "2") == 0);
    weft_task *stubborn = scene_spawn("stubborn", hold_up_collections, &is_in);
    while (!is_in) weft_yield();
    pthread_t outsider;
    require(pthread_create(&outsider, NULL, signal_and_leave, NULL) == 0);
    require(weft_wait(scene_spawn("collector", collect, NULL), NULL) == 0);
    require(weft_wait(stubborn, NULL) == 0);
    return pthread_join(outsider, NULL);
}

static void *dump_the_pause(void *unused) {
    await_dump("\"victim\": running", "but stopped for a collection", " spin (");
    await_dump("): running", " hang (", " hang_while_stopped (");
    is_over = true;
    return unused;
}

static void *spin(void *is_in) {
    for (*(atomic_bool *)is_in = true; !is_over;) continue;
    return NULL;
}

static void hang(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)tracer, (void)object, (void)size;
    while (!is_over) continue;
}

__attribute__((noinline)) static int hang_while_stopped(void) {
    static atomic_bool is_in;
    require(weft_configure("threads", "1") == 0);
    weft_gc_type type;
    weft_gc_type_options options = {sizeof options, "hanging", .trace = hang};
    require(weft_gc_type_new(&type, &options) == 0);
    void *volatile object = weft_gc_alloc_typed(type, 16);
    weft_task *victim = scene_spawn("victim", spin, &is_in);
    while (!is_in) weft_yield();
    pthread_t outsider;
    require(pthread_create(&outsider, NULL, dump_the_pause, NULL) == 0);
    weft_gc_collect();
    require(object && weft_wait(victim, NULL) == 0);
    return pthread_join(outsider, NULL);
}

static void a_hang_in_a_stop_of_the_world_is_shown(void **state) {
    (void)state;
    assert_passes_apart(hang_while_stopping);
    assert_passes_apart(hang_while_stopped);
}

static atomic_int hooks_entered, hooks_let_go;

static void linger(weft_task *task, void *unused) {
    (void)task, (void)unused;
    for (int count = ++hooks_entered; hooks_let_go < count;) continue;
}

/* The task is held in four hooks: at its start, before and after its wait, and at its end. */
static int linger_around_a_wait(void) {
    weft_chan *channel;
    require(weft_chan_new(&channel, 0) == 0);
    require(weft_task_add_hooks(&(weft_task_hooks){sizeof(weft_task_hooks), linger, linger}) == 0);
    weft_task *task = scene_spawn("reader", receive, channel);
    for (int hook = 1; hook <= 4; hook++) {
        while (hooks_entered < hook) weft_yield();
        require(!SHOWS(dump_text(), "\"reader\": waiting"));
        hooks_let_go = hook;
        if (hook != 2) continue;
        await_dump("\"reader\": waiting");
        weft_chan_close(channel);
    }
    return weft_wait(task, NULL);
}

static void a_task_on_its_way_to_or_from_a_wait_is_not_waiting(void **state) {
    (void)state;
    assert_passes_apart(linger_around_a_wait);
}

static int take_no_signal(void) {
    require(weft_init() == 0);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        bool is_candidate = number == SIGQUIT || number == SIGUSR1 || number == SIGUSR2;
        require(!is_candidate || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
    return weft_configure("dump_signal", "SIGUSR1") != WEFT_EBUSY;
}

static int name_one_signal_twice(void) {
    require(weft_configure("dump_signal", "SIGKILL") == WEFT_EINVAL);
    require(weft_configure("dump_signal", "SIGUSR2") == 0);
    require(weft_configure("stop_signal", "SIGUSR2") == 0);
    require(weft_init() == WEFT_EINVAL && strstr(weft_last_error(), "same signal"));
    require(weft_configure("dump_signal", "SIGQUIT") == 0);
    return weft_init();
}

static int signal_a_child(void) {
    require(weft_configure("dump_signal", "SIGUSR2") == 0 && weft_init() == 0);
    pid_t child = fork();
    if (child == 0) {
        scene_spawn("in the child", doze_deep, NULL);
        kill(getpid(), SIGUSR2);
        while (!SHOWS(errors_so_far(), "\"in the child\": ")) weft_yield();
        _exit(0);
    }
    int status;
    return waitpid(child, &status, 0) != child || status != 0;
}

static void the_signal_is_taken_only_when_named(void **state) {
    (void)state;
    assert_passes_apart(take_no_signal);
    assert_passes_apart(name_one_signal_twice);
    if (IS_NATIVE) assert_passes_apart(signal_a_child); /* they forbid its threads */
}

static int dump_with_little(void) {
    static atomic_bool is_in;
    require(weft_configure("stop_signal", "off") == 0);
    scene_spawn("deaf", spin, &is_in);
    while (!is_in) weft_yield();
    require(SHOWS(dump_text(), "\"deaf\": running", "\n    ...\n  spawned by scene_spawn"));
    if (SANITIZED) return 0; /* they need descriptors of their own */
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
    require(weft_dump_tasks(STDERR_FILENO) == 0);
    return !strstr(errors_so_far(), "too many open files") || !strstr(errors_so_far(), "\"deaf\"");
}

static void tasks_are_listed_with_no_signal_or_descriptor_to_spare(void **state) {
    (void)state;
    assert_passes_apart(dump_with_little);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hang_in_a_stop_of_the_world_is_shown),
        cmocka_unit_test(a_task_on_its_way_to_or_from_a_wait_is_not_waiting),
        cmocka_unit_test(the_signal_is_taken_only_when_named),
        cmocka_unit_test(tasks_are_listed_with_no_signal_or_descriptor_to_spare),
        cmocka_unit_test(each_state_has_its_frames),
        cmocka_unit_test(an_offset_leads_to_its_source_line),
        cmocka_unit_test(names_stay_plain_text),
        cmocka_unit_test(equal_stacks_are_shown_once),
        cmocka_unit_test(a_deep_stack_is_cut_short),
        cmocka_unit_test(dumps_leave_a_busy_program_alone),
        cmocka_unit_test(failures_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
