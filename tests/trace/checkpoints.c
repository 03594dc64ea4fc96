/* What the file holds when the process never ends its trace. */
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include "tests/trace/reader.h"
#include <glob.h>
#include <pthread.h>
#include <sys/stat.h>

static void *nothing(void *arg) { return arg; }

static void *hang(void *is_started) {
    static weft_semaphore never;
    weft_semaphore_release(is_started, 1);
    weft_semaphore_acquire(&never);
    return NULL;
}

static int start_hanging_task(void) {
    static weft_semaphore is_started;
    weft_task_options options = {sizeof options, .name = "stuck"};
    return weft_spawn_with(NULL, hang, &is_started, &options) ||
           weft_semaphore_acquire(&is_started);
}

/* ---- Crashes, which get a last checkpoint. ---- */

static void *fault(void *arg) { return *(void *volatile *)arg; }
static void *call_abort(void *arg) { return abort(), arg; }

static void *overflow(void *arg) {
    volatile char frame[256] = {1};
    return frame[0] ? (char *)overflow(arg) + frame[1] : arg;
}

static void abort_in_pause(weft_gc_tracer *tracer, void *arg) { (void)tracer, call_abort(arg); }

static void *collect_and_abort(void *arg) {
    weft_gc_add_hooks(&(weft_gc_hooks){sizeof(weft_gc_hooks), abort_in_pause});
    weft_gc_collect();
    return arg;
}

static void *(*crash)(void *arg);

static int trace_a_crash(void) {
    signal(SIGSEGV, SIG_DFL);
    signal(SIGABRT, SIG_DFL);
    require(weft_configure("trace", "crash.json") == 0 && run_named("before", nothing, NULL) == 0);
    return run_named("crasher", crash, NULL);
}

static void a_crash_leaves_everything_up_to_it(void **state) {
    (void)state;
    if (WEFT__SANITIZED) skip(); /* they end the process themselves */
    void *(*const crashes[])(void *) = {fault, call_abort, overflow, collect_and_abort};
    for (size_t index = 0; index < sizeof crashes / sizeof *crashes; index++) {
        crash = crashes[index];
        outcome result = run_apart(trace_a_crash);
        assert_int_equal(WTERMSIG(result.status), crash == fault ? SIGSEGV : SIGABRT);
        const trace *all = read_trace("crash.json");
        assert_true(all->is_checkpoint);
        assert_int_equal(count_named(all, "before"), 1);
        assert_int_equal(count_named(all, "crasher"), 1);
    }
}

/* ---- Kills, which come without warning. ---- */

static int hang_and_get_killed(void) {
    require(weft_configure("trace", "kill.json") == 0 && start_hanging_task() == 0);
    for (int round = 0; round < 3; round++) { /* each comes in a later checkpoint */
        char name[16];
        snprintf(name, sizeof name, "round %d", round);
        for (int task = 0; task < 100; task++) require(run_named("filler", nothing, NULL) == 0);
        require(run_named(name, nothing, NULL) == 0);
        await_in_file("kill.json", name);
    }
    require(run_named("last", nothing, NULL) == 0);
    await_in_file("kill.json", "\"last\"");
    /* A checkpoint writes the waits that are under way last of all. */
    while (!has_line_with("kill.json", "\"wait\"", "\"stuck\"")) usleep(1000);
    return raise(SIGKILL);
}

static void a_kill_leaves_each_event_once(void **state) {
    (void)state;
    assert_int_equal(WTERMSIG(run_apart(hang_and_get_killed).status), SIGKILL);
    const trace *all = read_trace("kill.json");
    assert_int_equal(count_named(all, "filler"), 300);
    size_t waits = 0;
    for (const slice *each = all->slices; each < all->slices + all->count; each++)
        waits += !strcmp(each->category, "wait") && !strcmp(text_of(each, "name"), "stuck");
    assert_int_equal(waits, 1);
}

static int outgrow_the_file(void) {
    require(weft_configure("trace_size", "1M") == 0 && weft_configure("trace", "ring.json") == 0);
    require(run_named("first", nothing, NULL) == 0);
    await_in_file("ring.json", "\"first\"");
    while (file_mentions("ring.json", "\"first\""))
        for (int task = 0; task < 2000; task++) require(run_named("filler", nothing, NULL) == 0);
    require(run_named("last", nothing, NULL) == 0);
    await_in_file("ring.json", "\"last\"");
    return raise(SIGKILL);
}

static void a_full_file_keeps_the_newest_events(void **state) {
    (void)state;
    assert_int_equal(WTERMSIG(run_apart(outgrow_the_file).status), SIGKILL);
    struct stat status;
    assert_int_equal(stat("ring.json", &status), 0);
    assert_int_equal(status.st_size, 1 << 20);
    const trace *all = read_trace("ring.json");
    assert_true(count_named(all, "filler") > 1000 && count_named(all, "last") == 1);
}

static int kill_a_child(void) {
    require(weft_configure("trace", "family.json") == 0);
    weft_gc_collect();
    pid_t child = fork();
    if (child == 0) {
        char path[64];
        snprintf(path, sizeof path, "family.%d.json", getpid());
        weft_gc_collect();
        await_in_file(path, "full collection");
        raise(SIGKILL);
    }
    return waitpid(child, NULL, 0) != child || weft_configure("trace", "off");
}

static void a_child_process_writes_its_own(void **state) {
    (void)state;
    if (WEFT__TSAN) skip(); /* it allows no new thread in the child of a multithreaded process */
    assert_passes_apart(kill_a_child);
    glob_t found;
    assert_int_equal(glob("family.*.json", 0, NULL, &found), 0);
    assert_int_equal(count_named(read_trace(found.gl_pathv[0]), "full collection"), 1);
    globfree(&found);
}

static void *kill_once_traced(void *unused) {
    weft_sleep(30 * MILLISECOND);
    run_named("late", nothing, unused);
    await_in_file("orphan.json", "late");
    return as_pointer(raise(SIGKILL));
}

static int outlive_the_main_thread(void) {
    require(weft_configure("trace", "orphan.json") == 0);
    require(weft_spawn(NULL, kill_once_traced, NULL) == 0);
    pthread_exit(NULL);
}

static void checkpoints_outlast_the_main_thread(void **state) {
    (void)state;
    if (WEFT__SANITIZED) skip(); /* they take the main thread's exit for a leak or a fault */
    assert_int_equal(WTERMSIG(run_apart(outlive_the_main_thread).status), SIGKILL);
    find(read_trace("orphan.json"), "late");
}

/* ---- The end of a trace. ---- */

static int end_after_a_checkpoint(void) {
    require(weft_configure("trace", "whole.json") == 0 && run_named("early", nothing, NULL) == 0);
    await_in_file("whole.json", "early");
    return weft_configure("trace", "off");
}

static void the_whole_trace_replaces_the_checkpoint(void **state) {
    (void)state;
    assert_passes_apart(end_after_a_checkpoint);
    const trace *all = read_trace("whole.json");
    assert_true(!all->is_checkpoint && count_named(all, "early") == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_crash_leaves_everything_up_to_it),
                                       cmocka_unit_test(a_kill_leaves_each_event_once),
                                       cmocka_unit_test(a_full_file_keeps_the_newest_events),
                                       cmocka_unit_test(a_child_process_writes_its_own),
                                       cmocka_unit_test(checkpoints_outlast_the_main_thread),
                                       cmocka_unit_test(the_whole_trace_replaces_the_checkpoint)};
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
