/* Weft as a guest in the host's process: its signals and its descriptors. Each case has a fresh
 * process. */
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <weft/uv.h>

/* ---- A program that only allocates. ---- */

static void **volatile list;
static atomic_int finalized;

static void sleep_and_count(void *object, void *unused) {
    (void)object, (void)unused;
    if (weft_sleep(1000) == 0) finalized++;
}

/* Enough to start threads that mark, and the finalizer task. */
static int only_allocate(void) {
    require(weft_configure("threads", "4") == 0);
    for (int index = 0; index < 10000; index++) {
        void **cell = weft_gc_alloc(1024);
        require(cell);
        *cell = list;
        list = cell;
        if (index % 500 == 0)
            require(weft_gc_finalize(weft_gc_alloc(16), sleep_and_count, NULL) == 0);
    }
    weft_gc_collect();
    weft_gc_collect();
    int64_t workers;
    require(weft_gc_wait_finalizers() == 0 && finalized > 0);
    require(weft_stat("sched.workers", &workers) == 0 && workers == 4);
    return 0;
}

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static bool blocks(int number) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    return sigismember(&mask, number);
}

/* A thread that did not block the signal would end the process. */
static int hidden_threads_take_no_signal(void) {
    require(only_allocate() == 0);
    sigset_t set = only(SIGTERM);
    int number;
    require(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && kill(getpid(), SIGTERM) == 0);
    require(sigwait(&set, &number) == 0);
    return 0;
}

static int lowest_free_descriptor(void) {
    int descriptor = open("/", O_PATH);
    close(descriptor);
    return descriptor;
}

static void *nap(void *unused) {
    weft_sleep(1000);
    return unused;
}

static int no_descriptor_is_opened(void) {
    int before = lowest_free_descriptor();
    weft_task *task;
    require(only_allocate() == 0 && lowest_free_descriptor() == before);
    require(weft_init() == 0 && weft_spawn(&task, nap, NULL) == 0 && weft_wait(task, NULL) == 0);
    require(lowest_free_descriptor() == before);
    return 0;
}

/* ---- A main thread that exits first. ---- */

static atomic_int finished;

static void *finish_late(void *unused) {
    usleep(50000);
    finished++;
    return unused;
}

static void *start_a_thread_late(void *unused) {
    weft_sleep(50 * MILLISECOND);
    pthread_t thread;
    if (pthread_create(&thread, NULL, finish_late, NULL) == 0) pthread_detach(thread);
    return unused;
}

static void check_all_finished(void) { _exit(finished != 1); }

static int exit_main_first(void) {
    require(only_allocate() == 0 && atexit(check_all_finished) == 0);
    require(weft_spawn(NULL, start_a_thread_late, NULL) == 0);
    pthread_exit(NULL);
}

static void the_process_ends_with_its_last_thread_or_task(void **state) {
    (void)state;
    if (WEFT__TSAN || EMULATED) skip(); /* each has a thread of its own, which never ends */
    assert_passes_apart(exit_main_first);
}

/* ---- What children inherit. ---- */

enum { TIMER_SLACK = 70000 };

static bool takes_after_main(void) {
    return blocks(SIGUSR1) && !blocks(SIGTERM) && !blocks(SIGCHLD) &&
           (EMULATED || prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L) == TIMER_SLACK);
}

static int set_main_apart(void) {
    sigset_t set = only(SIGUSR1);
    require(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
    require(EMULATED || prctl(PR_SET_TIMERSLACK, (long)TIMER_SLACK, 0L, 0L, 0L) == 0);
    return 0;
}

static void doze(void *unused) { (void)unused, usleep(2000); }

/* Blocking makes the service thread add workers. */
static int check_around_waits(int64_t begin, int64_t end, void *unused) {
    (void)begin, (void)end;
    return !takes_after_main() || weft_blocking(doze, unused) || weft_sleep(1000) ||
           !takes_after_main();
}

static int tasks_have_the_hosts_mask(void) {
    require(only_allocate() == 0 && set_main_apart() == 0);
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY};
    require(weft_for_with(0, 64, check_around_waits, NULL, &options) == 0);
    return 0;
}

static void fork_and_check(void *object, void *status) {
    (void)object;
    pid_t child = fork();
    if (child == 0) _exit(!takes_after_main());
    waitpid(child, status, 0);
}

static int so_has_a_finalizers_child(void) {
    static int status = -1;
    require(set_main_apart() == 0);
    for (int index = 0; index < 4; index++)
        require(weft_gc_finalize(weft_gc_alloc(16), fork_and_check, &status) == 0);
    weft_gc_collect();
    require(weft_gc_wait_finalizers() == 0 && status == 0);
    return 0;
}

static void write_to_broken_pipe(void *object, void *failed) {
    (void)object;
    int ends[2];
    if (pipe(ends) == 0 && close(ends[0]) == 0) *(bool *)failed = write(ends[1], "x", 1) < 0;
}

static int a_finalizers_sigpipe_does_not_come_later(void) {
    static bool failed;
    require(weft_configure("threads", "1") == 0);
    for (int index = 0; index < 4; index++)
        require(weft_gc_finalize(weft_gc_alloc(16), write_to_broken_pipe, &failed) == 0);
    weft_gc_collect();
    weft_task *task;
    require(weft_gc_wait_finalizers() == 0 && failed);
    require(weft_spawn(&task, nap, NULL) == 0 && weft_wait(task, NULL) == 0);
    return 0;
}

static void block_sigusr2(void *unused) {
    (void)unused;
    sigset_t set = only(SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void *check_hooks_mask(void *unused) {
    (void)unused;
    return as_pointer(blocks(SIGUSR2) && !blocks(SIGTERM));
}

static int a_workers_hook_may_change_its_mask(void) {
    weft_task_hooks hooks = {sizeof hooks, .worker_start = block_sigusr2};
    weft_task *task;
    void *is_right;
    require(weft_task_add_hooks(&hooks) == 0 && weft_spawn(&task, check_hooks_mask, NULL) == 0);
    require(weft_wait(task, &is_right) == 0 && is_right);
    return 0;
}

/* ---- A program that closes all descriptors after Weft has opened some. ---- */

enum { FILES = 16 };

static void *print_later(void *descriptor) {
    weft_sleep(20 * MILLISECOND);
    return as_pointer(weft_print((int)(intptr_t)descriptor, "x"));
}

static int wait_for_a_pipe(void) {
    int ends[2];
    weft_task *task;
    require(pipe(ends) == 0 && weft_spawn(&task, print_later, as_pointer(ends[1])) == 0);
    require(weft_poll(ends[0], WEFT_READABLE, NULL) == 0 && weft_wait(task, NULL) == 0);
    return 0;
}

/* They are epoll sets, which are the hardest to tell from Weft's own. */
static int replace_descriptors(void) {
    require(wait_for_a_pipe() == 0);
    closefrom(3);
    for (int index = 0; index < FILES; index++) require(epoll_create1(0) == 3 + index);
    return 0;
}

static int waiting_goes_on(void) {
    require(replace_descriptors() == 0 && wait_for_a_pipe() == 0);
    require(replace_descriptors() == 0 && weft_shutdown() == 0);
    for (int index = 0; index < FILES; index++) require(fcntl(3 + index, F_GETFD) == 0);
    return wait_for_a_pipe();
}

static int a_child_keeps_the_files_that_took_their_place(void) {
    require(replace_descriptors() == 0);
    int status;
    if (fork() == 0) {
        for (int index = 0; index < FILES; index++)
            if (fcntl(3 + index, F_GETFD) < 0) _exit(1);
        _exit(0);
    }
    require(wait(&status) > 0 && status == 0);
    return 0;
}

static int finish_at_once(struct uv_loop_s *loop, weft_uv_call *call, void *unused) {
    (void)loop, (void)unused;
    weft_uv_finish(call, 0);
    return 0;
}

static int use_the_closed_loop(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    require(weft_uv_run(finish_at_once, NULL, NULL) == 0 && replace_descriptors() == 0);
    return weft_uv_run(finish_at_once, NULL, NULL);
}

static void using_libuvs_loop_again_is_reported(void **state) {
    (void)state;
    outcome result = run_apart(use_the_closed_loop);
    assert_true(WIFSIGNALED(result.status));
    assert_non_null(strstr(result.errors, "has closed the descriptors"));
}

/* ---- Libraries that take the stop signal after Weft. ---- */

typedef struct library {
    struct sigaction displaced;
    bool passes_on;
    atomic_int calls;
} library;

static library libraries[3];

static void handle(library *self, int number, siginfo_t *info, void *context) {
    if (info->si_code == SI_TKILL) self->calls++; /* from raise, and not from Weft */
    if (self->passes_on) self->displaced.sa_sigaction(number, info, context);
}

static void on_first(int number, siginfo_t *info, void *at) { handle(libraries, number, info, at); }
static void on_second(int number, siginfo_t *info, void *at) {
    handle(libraries + 1, number, info, at);
}
static void on_third(int number, siginfo_t *info, void *at) {
    handle(libraries + 2, number, info, at);
}

static void take_signal(int index, bool passes_on) {
    void (*const handlers[])(int, siginfo_t *, void *) = {on_first, on_second, on_third};
    struct sigaction action = {.sa_sigaction = handlers[index],
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    libraries[index].passes_on = passes_on;
    sigaction(SIGURG, &action, &libraries[index].displaced);
}

static void *collect(void *unused) {
    weft_gc_collect();
    return unused;
}

/* Only the signal can stop the caller, which waits in the kernel. */
static int collect_on_another_thread(void) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, collect, NULL) == 0 && pthread_join(thread, NULL) == 0);
    return 0;
}

static int the_stop_signal_is_taken_back(void) {
    take_signal(0, false);
    require(weft_thread_attach() == 0);
    take_signal(1, false);
    require(collect_on_another_thread() == 0);
    require(raise(SIGURG) == 0 && libraries[1].calls == 1 && libraries[0].calls == 0);
    signal(SIGURG, SIG_IGN);
    return collect_on_another_thread();
}

static void *collect_and_tell(void *done) {
    weft_gc_collect();
    *(atomic_bool *)done = true;
    return NULL;
}

/* While the signal is blocked, stops go unanswered although the handler would pass it on. */
static int be_late_for_a_stop(void (*handler)(int, siginfo_t *, void *)) {
    sigset_t set = only(SIGURG);
    pthread_t thread;
    atomic_bool done = false;
    sigprocmask(SIG_BLOCK, &set, NULL);
    require(pthread_create(&thread, NULL, collect_and_tell, &done) == 0);
    struct sigaction present;
    while (sigaction(SIGURG, NULL, &present) == 0 && present.sa_sigaction == handler) usleep(1000);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    require(pthread_join(thread, NULL) == 0 && done);
    return 0;
}

static int handlers_that_pass_it_on_each_run_once(void) {
    take_signal(0, false);
    require(weft_thread_attach() == 0);
    take_signal(1, true);
    require(be_late_for_a_stop(on_second) == 0);
    take_signal(2, true);
    require(be_late_for_a_stop(on_third) == 0);
    for (int sent = 1; sent <= 2; sent++) {
        require(raise(SIGURG) == 0);
        for (int index = 0; index < 3; index++) require(libraries[index].calls == sent);
    }
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_apart(hidden_threads_take_no_signal),
        test_apart(no_descriptor_is_opened),
        cmocka_unit_test(the_process_ends_with_its_last_thread_or_task),
        test_apart(tasks_have_the_hosts_mask),
        test_apart(so_has_a_finalizers_child),
        test_apart(a_finalizers_sigpipe_does_not_come_later),
        test_apart(a_workers_hook_may_change_its_mask),
        test_apart(a_child_keeps_the_files_that_took_their_place),
        test_apart(waiting_goes_on),
        cmocka_unit_test(using_libuvs_loop_again_is_reported),
        test_apart(the_stop_signal_is_taken_back),
        test_apart(handlers_that_pass_it_on_each_run_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
