/* Starting and stopping the runtime, and faults. Each case has a fresh process. */
#include "base/util/sanitizer.h"
#include "sched/context/stack.h"
#include "tests/support.h"
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

static int64_t counter(const char *name) {
    int64_t value = -1;
    weft_stat(name, &value);
    return value;
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void *receive(void *chan) {
    void *value = NULL;
    weft_chan_recv(chan, &value);
    return value;
}

static void *echo(void *arg) { return arg; }

static int environment(void) {
    setenv("WEFT_THREADS", "many", 1);
    require(weft_init() == WEFT_EINVAL && strstr(weft_last_error(), "WEFT_THREADS is \"many\""));
    require(weft_spawn(NULL, echo, NULL) == WEFT_EINVAL);
    setenv("WEFT_THREADS", " 3 ", 1);
    require(counter("sched.threads") == 3);
    require(weft_configure("threads", "5") == 0 && weft_init() == 0);
    require(counter("sched.threads") == 5 && counter("sched.workers") == 5);
    require(weft_configure("stop_signal", "off") == WEFT_EBUSY);
    return 0;
}

static int affinity(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    unsetenv("WEFT_THREADS");
    require(sched_setaffinity(0, sizeof one, &one) == 0);
    require(counter("sched.threads") == 1);
    return 0;
}

static int nesting(void) {
    /* ThreadSanitizer and an emulator each have a thread of their own. */
    require(weft_gc_alloc(16) && count_entries("/proc/self/task") <= 1 + WEFT__TSAN + EMULATED);
    require(weft_init() == 0 && weft_init() == 0);
    weft_chan *chan;
    weft_task *task;
    require(weft_chan_new(&chan, 0) == 0 && weft_spawn(&task, receive, chan) == 0);
    require(weft_shutdown() == 0 && counter("sched.workers") > 0);
    require(weft_shutdown() == WEFT_EBUSY && strstr(weft_last_error(), "1 task has not finished"));
    require(weft_chan_send(chan, chan) == 0 && weft_wait(task, NULL) == 0);
    require(weft_shutdown() == 0 && counter("sched.workers") == 0);
    weft_chan_free(chan);
    return 0;
}

static int shut_down_in_body(int64_t begin, int64_t end, void *arg) {
    (void)begin, (void)end, (void)arg;
    return weft_shutdown();
}

static void count_call(void *object, void *calls) {
    (void)object;
    ++*(atomic_int *)calls;
}

static int restarts(void) {
    static atomic_int finalized;
    long *kept = weft_gc_alloc(sizeof *kept);
    *kept = 42;
    int descriptors = 0;
    for (int round = 0; round < 30; round++) {
        require(weft_for(0, 1, shut_down_in_body, NULL) == WEFT_EBUSY);
        weft_task *task;
        void *result;
        require(weft_spawn(&task, echo, kept) == 0 && weft_wait(task, &result) == 0 &&
                result == kept);
        for (int index = 0; index < 10; index++)
            require(weft_gc_finalize(weft_gc_alloc(16), count_call, &finalized) == 0);
        weft_gc_collect();
        require(weft_shutdown() == 0 && counter("sched.workers") == 0);
        if (round == 0) descriptors = count_entries("/proc/self/fd");
    }
    require(*kept == 42 && finalized > 200 && count_entries("/proc/self/fd") == descriptors);
    return 0;
}

static void *spawn_often(void *failures) {
    for (intptr_t round = 1; round < 3000; round++) {
        weft_task *task;
        void *result = NULL;
        if (weft_spawn(&task, echo, as_pointer(round)) || weft_wait(task, &result) ||
            result != as_pointer(round))
            ++*(atomic_int *)failures;
    }
    return NULL;
}

static int shutdown_beside_spawns(void) {
    atomic_int failures = 0;
    pthread_t other;
    pthread_create(&other, NULL, spawn_often, &failures);
    while (pthread_tryjoin_np(other, NULL) != 0) {
        int error = weft_shutdown();
        require(error == 0 || error == WEFT_EBUSY);
    }
    require(failures == 0);
    return 0;
}

static pthread_key_t worker_key;
static atomic_int late_error;

static void spawn_late(void *unused) { late_error = weft_spawn(NULL, echo, unused); }

static void *set_thread_local(void *value) {
    pthread_setspecific(worker_key, value);
    return NULL;
}

static int spawn_during_shutdown(void) {
    weft_task *task;
    require(pthread_key_create(&worker_key, spawn_late) == 0);
    require(weft_spawn(&task, set_thread_local, &task) == 0 && weft_wait(task, NULL) == 0);
    require(weft_shutdown() == 0 && late_error == WEFT_EBUSY);
    return 0;
}

static void allocate_much(const weft_gc_event *event, void *failures) {
    (void)event;
    for (int index = 0; index < 100; index++) *(int *)failures += !weft_gc_alloc_data(1 << 20);
    weft_gc_collect();
}

static int allocation_in_a_hook(void) {
    static int failures;
    static const weft_gc_hooks hooks = {sizeof hooks, .after = allocate_much, .arg = &failures};
    require(weft_gc_add_hooks(&hooks) == 0);
    weft_gc_collect();
    require(failures == 0 && counter("gc.collections") == 1);
    return 0;
}

static void *sleep_long(void *unused) {
    weft_sleep(3600000 * MILLISECOND);
    return unused;
}

static int idling(void) {
    require(weft_spawn(NULL, sleep_long, NULL) == 0 && weft_sleep(100 * MILLISECOND) == 0);
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    weft_sleep(300 * MILLISECOND);
    getrusage(RUSAGE_SELF, &after);
    require(after.ru_nvcsw - before.ru_nvcsw < 30);
    return 0;
}

static volatile bool bottomless = true;

static void *recurse(void *above) {
    void *volatile frame[64] = {above};
    if (bottomless) frame[1] = recurse(frame[0]);
    return frame[1];
}

static int overflow(void) {
    weft_task *task;
    weft_task_options options = {sizeof options, .name = "deep\none"};
    require(weft_spawn_with(&task, recurse, NULL, &options) == 0);
    return weft_wait(task, NULL);
}

/* One frame passes over the task's guard and the stack below it, and ends in the guard of that. */
WEFT__UNSANITIZED static void *leap(void *arg) {
    char *low, *high;
    if (weft_stack_bounds((void **)&low, (void **)&high)) return arg;
    const char *end = low - WEFT__WIDE_GUARD - (high - low) - WEFT__WIDE_GUARD / 2;
    volatile char *frame = __builtin_alloca((char *)__builtin_frame_address(0) - end);
    *frame = 1;
    return arg;
}

static int overflow_past_the_guard(void) {
    weft_task *task;
    weft_task_options options = {sizeof options, .name = "deep\none"};
    require(weft_spawn_with(&task, leap, NULL, &options) == 0);
    return weft_wait(task, NULL);
}

static void succeed(int number) {
    (void)number;
    _exit(0);
}

static int handled_fault_below_the_guard(void) {
    signal(SIGSEGV, succeed);
    overflow_past_the_guard();
    return 1;
}

static int fault_beside_a_host_stack(void) {
    static char stack[4096];
    require(weft_stack_add(stack, sizeof stack, NULL) == 0);
    return overflow_past_the_guard();
}

static char *host_page;

static void unprotect(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    if (info->si_addr == host_page) mprotect(host_page, 1, PROT_READ | PROT_WRITE);
}

static void *touch(void *page) {
    *(volatile char *)page = 1;
    return page;
}

static int fault(void) {
    host_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    weft_task *task;
    require(weft_spawn(&task, touch, host_page) == 0 && weft_wait(task, NULL) == 0);
    require(*host_page == 1);
    return 0;
}

static int handled_fault(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO},
              NULL);
    return fault();
}

static int fault_with_no_descriptor_or_memory(void) {
    char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(weft_thread_attach() == 0);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0}) == 0);
    require(setrlimit(RLIMIT_AS, &(struct rlimit){0}) == 0);
    touch(page);
    return 1;
}

static void a_crash_has_a_backtrace_when_resources_have_run_out(void **state) {
    (void)state;
    char byte = 0;
    struct iovec one = {&byte, 1};
    if (WEFT__SANITIZED || process_vm_readv(getpid(), &one, 1, &one, 1, 0) != 1)
        skip(); /* emulators */
    outcome result = run_apart(fault_with_no_descriptor_or_memory);
    assert_true(WIFSIGNALED(result.status) && WTERMSIG(result.status) == SIGSEGV);
    int frames = 0;
    for (const char *at = result.errors; (at = strstr(at, "+0x")); at++) frames++;
    assert_true(frames >= 3);
}

/* The alarm ends the process with another signal if the report waits for room. */
static int fault_with_standard_error_full(void) {
    int ends[2];
    require(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[1], STDERR_FILENO) == STDERR_FILENO);
    while (write(STDERR_FILENO, "", 1) == 1) continue;
    alarm(20);
    return fault();
}

static void names_the_task_and_the_setting(void **state) {
    outcome result = run_apart((int (*)(void)) * state);
    assert_true(WIFSIGNALED(result.status));
    assert_non_null(strstr(result.errors, "stack overflow in task \"deep one\""));
    assert_non_null(strstr(result.errors, "raise the stack_size setting"));
}

static void kills_as_usual(void **state) {
    outcome result = run_apart((int (*)(void)) * state);
    assert_true(WIFSIGNALED(result.status) && WTERMSIG(result.status) == SIGSEGV);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"the environment is read, and a call wins", passes_apart, .initial_state = environment},
        {"threads follows the affinity mask", passes_apart, .initial_state = affinity},
        cmocka_unit_test(a_crash_has_a_backtrace_when_resources_have_run_out),
        {"a crash does not wait for a full standard error", kills_as_usual,
         .initial_state = fault_with_standard_error_full},
        {"init and shutdown nest", passes_apart, .initial_state = nesting},
        {"restarts keep objects and leak no descriptor", passes_apart, .initial_state = restarts},
        {"a shutdown never strands a spawn", passes_apart, .initial_state = shutdown_beside_spawns},
        {"a worker's destructor is refused during a shutdown", passes_apart,
         .initial_state = spawn_during_shutdown},
        {"a collection's hook starts no other", passes_apart,
         .initial_state = allocation_in_a_hook},
        {"an idle runtime does not wake", passes_apart, .initial_state = idling},
        {"the host's handler gets its faults", passes_apart, .initial_state = handled_fault},
        {"also those on a stack that may be its own", passes_apart,
         .initial_state = handled_fault_below_the_guard},
        {"an overflow names the task and the setting", names_the_task_and_the_setting,
         .initial_state = overflow},
        {"so does one that jumps the guard", names_the_task_and_the_setting,
         .initial_state = overflow_past_the_guard},
        {"an unhandled fault kills as usual", kills_as_usual, .initial_state = fault},
        {"so does one that may be on the host's stack", kills_as_usual,
         .initial_state = fault_beside_a_host_stack},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
