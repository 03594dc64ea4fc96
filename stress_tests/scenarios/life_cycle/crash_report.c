/* In a child process under load, several tasks fault at once. The process must die of that signal
 * after exactly one complete report. If the host has its own handler, there must be no report. */
#include "stress_tests/steps/load.h"
#include "stress_tests/support/objects.h"
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* The ways to crash. seed % WAYS chooses. */
enum { IN_TASKS, PAST_A_FILE, IN_A_LOOP, WILD_CALL, HANDLED, WAYS };
enum { CULPRITS = 4, HOST_STATUS = 42 };

static const volatile char *forbidden;
static bool calls_it;
static atomic_int arrived;

static void *fault(void *unused) {
    stress_ok(weft_pin());
    for (arrived++; arrived < CULPRITS;) weft_yield();
    if (calls_it) ((void (*)(void))(uintptr_t)forbidden)();
    (void)*forbidden;
    return unused;
}

/* The loop's caller runs the first range and sleeps, so only stolen ranges fault. */
static int fault_in_later_ranges(int64_t begin, int64_t end, void *unused) {
    (void)end;
    return begin > 0 ? fault(unused) != NULL : weft_sleep(WEFT_FOREVER);
}

static void *loop(void *unused) {
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY};
    stress_ok(weft_for_with(0, 1 + CULPRITS, fault_in_later_ranges, NULL, &options));
    return unused;
}

static void on_fault(int number) {
    (void)number;
    _exit(HOST_STATUS);
}

static void spawn_culprit(void *(*fn)(void *)) {
    weft_task_options options = {sizeof options, .name = "culprit"};
    stress_ok(weft_spawn_with(NULL, fn, NULL, &options));
}

static void prepare_signals(uint64_t way) {
    signal(SIGBUS, SIG_DFL);
    sigset_t all; /* as a host does that takes its signals with sigwait */
    sigfillset(&all);
    if (way != IN_TASKS) pthread_sigmask(SIG_BLOCK, &all, NULL);
}

static void crash_apart(uint64_t seed) {
    uint64_t way = seed % WAYS;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, way == HANDLED ? on_fault : SIG_DFL); /* replaces a sanitizer's handler */
    if (!ON_WINDOWS) prepare_signals(way);
    calls_it = way == WILD_CALL;
    int protection = way == PAST_A_FILE ? PROT_READ : PROT_NONE;
    forbidden = mmap(NULL, 1, protection, MAP_PRIVATE, fileno(tmpfile()), 0);
    fprintf(stderr, "%p\n", (void *)forbidden);
    stress_load_start_until_exit(seed);
    /* volatile prevents inlining and cloning */
    void (*volatile spawn)(void *(*fn)(void *)) = spawn_culprit;
    /* On Windows a signal's handler serves one fault only. */
    if (ON_WINDOWS && way == HANDLED) arrived = CULPRITS - 1;
    for (int count = way == IN_A_LOOP ? 1 : CULPRITS - arrived; count > 0; count--)
        spawn(way == IN_A_LOOP ? loop : fault);
    weft_sleep(WEFT_FOREVER);
}

/* Whether it is a line of a backtrace, such as "    main (./host+0x2a41)". */
static bool is_frame(const char *line) {
    return line && strstr(line, "    ") == line && strstr(line, "0x") &&
           line[strlen(line) - 1] == ')';
}

static void check_report(uint64_t way, const char *errors) {
    enum { FEWEST_FRAMES = 3 };
    char text[sizeof((stress_ending *)0)->errors], *rest, expected[128];
    snprintf(text, sizeof text, "%s", errors);
    uintptr_t address = strtoull(text, &rest, 16);
    snprintf(expected, sizeof expected, "weft: %s at address %#" PRIxPTR " in %stask \"culprit\" (",
             ON_WINDOWS           ? "an access violation"
             : way == PAST_A_FILE ? "SIGBUS"
                                  : "SIGSEGV",
             address, way == IN_A_LOOP ? "work stolen from " : "");
    const char *line = strtok(rest, "\r\n");
    stress_check(line && strstr(line, expected) == line, "no %s...) in: %s", expected, errors);
    int frames = 0;
    while (is_frame(line = strtok(NULL, "\n"))) frames++;
    stress_check(frames >= FEWEST_FRAMES, "no whole backtrace in: %s", errors);
    stress_check(line && strcmp(line, "weft: the task was spawned at") == 0 &&
                     is_frame(line = strtok(NULL, "\n")) && strstr(line, "    spawn_culprit ("),
                 "the spawn is not shown in: %s", errors);
    line = strtok(NULL, "\n");
    stress_check(!line || EMULATED, "the report is followed by: %s", errors + (line - text));
}

static void run(uint64_t seed) {
    for (uint64_t way = 0; way < WAYS; way++) {
        if (ON_WINDOWS && way == PAST_A_FILE) continue;
        stress_ending ending = stress_apart(stress_below(&seed, UINT32_MAX) * WAYS + way);
        int status = ending.status, signal = way == PAST_A_FILE ? SIGBUS : SIGSEGV;
        stress_check(way == HANDLED ? WIFEXITED(status) && WEXITSTATUS(status) == HOST_STATUS &&
                                          !strstr(ending.errors, "weft:")
                                    : WIFSIGNALED(status) && WTERMSIG(status) == signal,
                     "way %d ended with status %#x and: %s", (int)way, status, ending.errors);
        if (way != HANDLED) check_report(way, ending.errors);
    }
}

STRESS_SCENARIO(.name = "crash-report", .prepare = stress_load_expect_exit, .round = run,
                .apart = crash_apart, .summary = "tasks that fault at once leave one whole report")
