/* Where stacks end: their guards, and the main thread's limit. It is compiled without stack probes,
 * and each case has a fresh process. */
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* ---- Guards. ---- */

enum { LARGEST_FRAME = 1 << 20, STEP = 16 << 10, CROWD = 11000 };

/* Whether a frame of up to 1 MiB faults wherever it ends, even if it begins at the stack's end. */
static bool has_wide_guard(const char *low) {
    int ends[2];
    bool all_fault = pipe(ends) == 0;
    for (const char *at = low - LARGEST_FRAME - STEP; all_fault && at < low; at += STEP)
        all_fault = syscall(SYS_write, ends[1], at, 1) < 0;
    close(ends[0]);
    close(ends[1]);
    return all_fault;
}

static void *check_guard(void *unused) {
    (void)unused;
    void *low, *high;
    return as_pointer(weft_stack_bounds(&low, &high) == 0 && has_wide_guard(low));
}

static int check_body(int64_t begin, int64_t end, void *unused) {
    return (void)begin, (void)end, gettid() != getpid() && !check_guard(unused);
}

static int check_new_stacks(void) {
    enum { TASKS = 200 };
    weft_task *tasks[TASKS];
    void *is_wide = NULL;
    for (int index = 0; index < TASKS; index++)
        require(weft_spawn(&tasks[index], check_guard, NULL) == 0);
    for (int index = 0; index < TASKS; index++)
        require(weft_wait(tasks[index], &is_wide) == 0 && is_wide);
    require(weft_coroutine_resume(weft_coroutine_new(check_guard, NULL), &is_wide) == 0 && is_wide);
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_STATIC};
    require(weft_for_with(0, 100, check_body, NULL, &options) == 0);
    return 0;
}

static int every_kind_of_stack_has_a_wide_guard(void) {
    stack_t signal_stack;
    require(check_new_stacks() == 0 && sigaltstack(NULL, &signal_stack) == 0);
    require(has_wide_guard(signal_stack.ss_sp));
    return 0;
}

static int so_has_one_that_is_taken_after_a_crowd(void) {
    static weft_coroutine *crowd[CROWD];
    for (int index = 0; index < CROWD; index++)
        require((crowd[index] = weft_coroutine_new(check_guard, NULL)));
    void *is_wide = NULL;
    require(weft_coroutine_resume(crowd[9999], &is_wide) == 0 && is_wide);
    for (int index = 0; index < CROWD; index++) require(weft_coroutine_close(crowd[index]) == 0);
    return check_new_stacks();
}

WEFT__UNSANITIZED static void use_a_large_frame(int number) {
    volatile char *frame = __builtin_alloca(LARGEST_FRAME / 2 + number);
    *frame = 1;
}

static int overflow_in_a_handler(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    struct sigaction action = {.sa_handler = use_a_large_frame, .sa_flags = SA_ONSTACK};
    require(weft_thread_attach() == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    return raise(SIGUSR1);
}

static void an_overflow_in_a_signal_handler_is_reported(void **state) {
    (void)state;
    if (WEFT__SANITIZED) skip(); /* they choose the handler's stack themselves */
    outcome result = run_apart(overflow_in_a_handler);
    assert_true(WIFSIGNALED(result.status));
    assert_non_null(strstr(result.errors, "stack overflow in a signal handler"));
}

/* ---- The main thread. ---- */

enum { RAISED_LIMIT = 32 << 20, DEPTH = 12 << 20 };

static void *volatile handed;
static weft_gc_weak *watch;

static void *make_object(void *unused) {
    handed = weft_gc_alloc(4096);
    watch = weft_gc_weak_new(handed);
    return unused;
}

static void *collect(void *unused) {
    weft_gc_collect();
    return unused;
}

static int run_on_a_thread(void *(*fn)(void *)) {
    pthread_t thread;
    return pthread_create(&thread, NULL, fn, NULL) || pthread_join(thread, NULL);
}

static void wait_for_collector(void *error) { *(int *)error = run_on_a_thread(collect); }

/* The frame holds the object before this thread has allocated at this depth, and while the limit is
 * lowered again. */
__attribute__((noinline)) static int hold_an_object(void) {
    require(run_on_a_thread(make_object) == 0);
    void *volatile held = handed;
    handed = NULL;
    struct rlimit limit;
    require(getrlimit(RLIMIT_STACK, &limit) == 0);
    clear_stack(); /* so that the stack need not grow under the lower limit */
    require(setrlimit(RLIMIT_STACK, &(struct rlimit){limit.rlim_cur / 4, limit.rlim_max}) == 0);
    int error = -1;
    require(weft_blocking(wait_for_collector, &error) == 0 && !error);
    require(setrlimit(RLIMIT_STACK, &limit) == 0);
    require(weft_gc_weak_get(watch) == held && weft_gc_alloc(100000) && weft_gc_alloc(16));
    char *low, *high, *here = __builtin_frame_address(0);
    require(weft_stack_bounds((void **)&low, (void **)&high) == 0 && low < here && here < high);
    require((rlim_t)(high - low) <= limit.rlim_cur);
    return 0;
}

__attribute__((noinline)) static int descend(int bytes) {
    volatile char *frame = __builtin_alloca(STEP);
    *frame = 0;
    return (bytes > 0 ? descend(bytes - STEP) : hold_an_object()) + *frame;
}

static int raise_limit_and_descend(void) {
    struct rlimit limit;
    require(weft_gc_alloc(16) && getrlimit(RLIMIT_STACK, &limit) == 0);
    limit.rlim_cur = RAISED_LIMIT;
    require(setrlimit(RLIMIT_STACK, &limit) == 0);
    return descend(DEPTH);
}

static void a_raised_limit_is_followed(void **state) {
    (void)state;
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    if (EMULATED || limit.rlim_max < RAISED_LIMIT) skip(); /* QEMU's stack never grows */
    assert_passes_apart(raise_limit_and_descend);
}

/* With no descriptors, every attempt to read /proc or /sys fails. */
static int weft_starts_without_proc(void) {
    struct rlimit limit;
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
    require(weft_init() == 0 && descend(1 << 20) == 0);
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    return check_new_stacks();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_apart(every_kind_of_stack_has_a_wide_guard),
        test_apart(so_has_one_that_is_taken_after_a_crowd),
        cmocka_unit_test(an_overflow_in_a_signal_handler_is_reported),
        cmocka_unit_test(a_raised_limit_is_followed),
        test_apart(weft_starts_without_proc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
