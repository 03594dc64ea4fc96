/* What goes back to the system after a peak. Trims are seconds apart, so each case has a process of
 * its own, and they all run at once. */
#include "base/os/pages_linux.h"
#include "sched/run/trim.h"
#include "sched/thread/task_table.h"
#include "stress_tests/support/context.h"
#include "tests/sched/old_kernel.h"
#include "tests/support.h"
#include <dirent.h>
#include <pthread.h>
#include <sys/mman.h>

enum { SKIPPED = 77, MOST_TASKS = 40000, DEPTH = 100 << 10, PATTERN = 0x5a };

/* Polls until the condition holds. The limit only turns a hang into a report. */
#define require_eventually(condition)                                                              \
    do {                                                                                           \
        for (int polls = 0; polls < 600 && !(condition); polls++) usleep(100000);                  \
        require(condition);                                                                        \
    } while (0)

static void *page_of(const void *address) {
    return (void *)((uintptr_t)address & -(uintptr_t)getpagesize());
}

static bool is_mapped(const void *address) { return weft__pages_are_mapped(page_of(address), 1); }

static bool is_resident(const void *address) {
    unsigned char state = 0;
    return mincore(page_of(address), 1, &state) == 0 && (state & 1);
}

static long count_where(bool (*holds)(const void *), void *const *addresses, long count) {
    long found = 0;
    for (long index = 0; index < count; index++) found += holds(addresses[index]);
    return found;
}

/* ---- Bursts of tasks, each waiting on an address of its own. ---- */

static uint32_t gates[MOST_TASKS];
static void *stacks[MOST_TASKS], *records[MOST_TASKS];
static atomic_long arrived;

static void *wait_at_gate(void *number) {
    intptr_t index = (intptr_t)number;
    stacks[index] = __builtin_frame_address(0);
    arrived++;
    while (!__atomic_load_n(&gates[index], __ATOMIC_SEQ_CST)) weft_park(&gates[index], 0);
    return number;
}

/* Returns how many could be spawned. */
static long gather(long most) {
    long count = 0;
    arrived = 0;
    memset(gates, 0, sizeof gates);
    for (weft_task *task; count < most && weft_spawn(&task, wait_at_gate, as_pointer(count)) == 0;)
        records[count++] = task;
    while (arrived < count) usleep(1000);
    return count;
}

static void open_gate(long index) {
    __atomic_store_n(&gates[index], 1, __ATOMIC_SEQ_CST);
    weft_unpark(&gates[index], 1);
}

/* Ends either every hundredth task or all the others, in a scattered order. */
static int dismiss(long count, bool hundredths) {
    enum { PRIME = 1000003 };
    for (long step = 0; step < count; step++)
        if ((step * PRIME % count % 100 == 0) == hundredths) open_gate(step * PRIME % count);
    for (long index = 0; index < count; index++) {
        void *result;
        if ((index % 100 == 0) != hundredths) continue;
        require(weft_wait(records[index], &result) == 0 && result == as_pointer(index));
    }
    return 0;
}

static int survivors_keep_only_their_own(void) {
    /* More than have wide guards, unless sanitizers make each task costly. */
    long count = WEFT__SANITIZED ? 600 : 14000, survivors = count / 100;
    require(gather(count) == count);
    require(dismiss(count, false) == 0);
    require(weft__task_table_count() <=
            (size_t)survivors + 1024); /* which is all that scans visit */
    require(weft_thread_detach() == 0);
    /* Other mappings may have taken the places of a few stacks. */
    require_eventually(count_where(is_mapped, stacks, count) <= 2 * survivors);
    require_eventually(weft__task_table_count() <= (size_t)survivors + 8);
    if (getpagesize() == 4096 && !EMULATED)
        require_eventually(count_where(is_resident, records, count) <= count / 4);
    require(dismiss(count, true) == 0);
    require(gather(count) == count); /* in the records that were discarded */
    return dismiss(count, false) || dismiss(count, true);
}

static void *return_at_once(void *arg) { return arg; }

static int the_limit_of_mappings_is_survived(void) {
    if (WEFT__SANITIZED || EMULATED || weft__pages_mapping_limit() >= 2 * (uint64_t)MOST_TASKS ||
        !imitate_old_kernel())
        return SKIPPED;
    long count = gather(MOST_TASKS);
    require(count < MOST_TASKS && strstr(weft_last_error(), "vm.max_map_count"));
    require((uint64_t)count > weft__pages_mapping_limit() * 2 / 5);
    pthread_t thread;
    require(pthread_create(&thread, NULL, return_at_once, NULL) == 0);
    require(pthread_join(thread, NULL) == 0);
    require(dismiss(count, false) == 0 && dismiss(count, true) == 0);

    /* Stacks of another size can be had at once. */
    require(weft_configure("stack_size", "1M") == 0);
    require(gather(2000) == 2000 && dismiss(2000, false) == 0 && dismiss(2000, true) == 0);
    require_eventually(count_where(is_mapped, stacks, count) <= count / 100);
    return 0;
}

/* ---- Free records that a run queue or a cancellation still links. ---- */

/* No scheduler runs here, so the test plays the queue's part, and does the trimming. */
static int linked_records_are_kept_until_they_are_unlinked(void) {
    enum { COUNT = 1000 };
    weft__free_list cache = {0};
    for (int index = 0; index < COUNT; index++) {
        weft_task *task = records[index] = weft__task_table_take(&cache, WEFT__TASK_GROUP);
        require(task);
        task->kind = WEFT__TASK_GROUP;
    }
    weft_task *offered = records[300], *canceled = records[500], *unlinked = records[700];
    offered->jobs.is_offered = true;
    canceled->cancel.is_undelivered = true;
    for (int index = 0; index < COUNT; index++) weft__task_table_give(&cache, records[index]);
    weft__task_table_flush(&cache);
    weft__trim_all();
    require(offered->jobs.offer.is_offer && canceled->jobs.offer.is_offer);
    require(!unlinked->jobs.offer.is_offer); /* which only a discard clears */
    offered->jobs.is_offered = false;
    canceled->cancel.is_undelivered = false;
    weft__trim_all();
    require(!offered->jobs.offer.is_offer && !canceled->jobs.offer.is_offer);
    return 0;
}

/* ---- Tasks that wait long. ---- */

static weft_semaphore go_on;
static void *_Atomic deep_pages[2];

__attribute__((noinline, no_sanitize("address"))) static void go_deep(int slot) {
    volatile char frame[DEPTH];
    frame[0] = 1;
    deep_pages[slot] = page_of((char *)frame);
}

static bool is_filled(const volatile char *bytes, size_t size) {
    for (size_t at = 0; at < size; at++)
        if (bytes[at] != PATTERN) return false;
    return true;
}

/* Returns NULL if its frame has changed during `meanwhile`. */
__attribute__((noinline, no_sanitize("address"))) static void *
keep_a_frame(void (*meanwhile)(void)) {
    char frame[16 << 10];
    memset(frame, PATTERN, sizeof frame);
    __asm__ volatile("" : : "r"(frame) : "memory");
    meanwhile();
    return as_pointer(is_filled(frame, sizeof frame));
}

static void go_deep_and_wait(void) {
    go_deep(1);
    weft_semaphore_acquire(&go_on);
}

static void *wait_in_coroutine(void *unused) {
    (void)unused;
    return keep_a_frame(go_deep_and_wait);
}

static void *wait_twice(void *unused) {
    void *result = keep_a_frame(go_deep_and_wait);
    go_deep(0);
    weft_coroutine *coroutine = weft_coroutine_new(wait_in_coroutine, unused);
    if (result) weft_coroutine_resume(coroutine, &result);
    return result;
}

static bool has_gone(int slot) { return deep_pages[slot] && !is_resident(deep_pages[slot]); }

static int waiters_keep_only_their_frames(void) {
    if (EMULATED) return SKIPPED;
    weft_task *task;
    void *result;
    require(weft_spawn(&task, wait_twice, NULL) == 0);
    require_eventually(has_gone(1));
    deep_pages[1] = NULL;
    require(weft_semaphore_release(&go_on, 1) == 0);
    require_eventually(has_gone(0) && has_gone(1));
    require(weft_semaphore_release(&go_on, 1) == 0);
    require(weft_wait(task, &result) == 0 && result);
    return 0;
}

static ucontext_t outer, inner;

static void wait_for_go_on(void) {
    arrived++;
    weft_semaphore_acquire(&go_on);
}

static void enter_inner(void) { swapcontext(&outer, &inner); }

/* The frame that keep_a_frame fills is below the stack pointer with which the task waits. */
static void *wait_on_local_array(void *unused) {
    (void)unused;
    char stack[64 << 10];
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, wait_for_go_on, 0);
    return keep_a_frame(enter_inner);
}

/* Whether the service thread is in a futex wait with no timeout. */
static bool service_sleeps_for_good(void) {
    bool sleeps = false;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        char path[300], lines[2][200] = {"", ""};
        for (int index = 0; index < 2; index++) {
            snprintf(path, sizeof path, "/proc/self/task/%s/%s", entry->d_name,
                     index ? "syscall" : "comm");
            FILE *file = fopen(path, "re");
            if (file && !fgets(lines[index], sizeof *lines, file)) lines[index][0] = '\0';
            if (file) fclose(file);
        }
        char *at = lines[1];
        if (strcmp(lines[0], "weft service\n") != 0 || strtol(at, &at, 10) != SYS_futex) continue;
        for (int skipped = 0; skipped < 3; skipped++) strtoul(at, &at, 16);
        sleeps = strtoul(at, NULL, 16) == 0;
    }
    if (threads) closedir(threads);
    return sleeps;
}

static int frames_below_a_local_stack_stay_and_trims_end(void) {
    if (WEFT__SANITIZED || EMULATED) return SKIPPED;
    weft_task *task, *witness;
    void *result;
    require(weft_spawn(&task, wait_on_local_array, NULL) == 0);
    require_eventually(arrived == 1);
    require(weft_spawn(&witness, wait_in_coroutine, NULL) == 0);
    require_eventually(has_gone(1));
    require_eventually(service_sleeps_for_good());
    require(weft_semaphore_release(&go_on, 2) == 0);
    require(weft_wait(task, &result) == 0 && result);
    return weft_wait(witness, NULL);
}

/* ---- Coroutines, whose stacks the collector lists until its next pause. ---- */

static void *note_stack(void *number) {
    stacks[(intptr_t)number] = __builtin_frame_address(0);
    weft_coroutine_yield(NULL);
    return NULL;
}

static int coroutines_stacks_go_before_a_collection(void) {
    enum { COUNT = 300 };
    weft_coroutine *coroutines[COUNT];
    require(weft_init() == 0);
    for (int round = 0; round < 2; round++) {
        for (int index = 0; index < COUNT; index++) {
            require((coroutines[index] = weft_coroutine_new(note_stack, as_pointer(index))));
            require(weft_coroutine_resume(coroutines[index], NULL) >= 0);
        }
        for (int index = 0; index < COUNT; index++)
            require(weft_coroutine_resume(coroutines[index], NULL) >= 0);
        if (round == 0) require_eventually(count_where(is_mapped, stacks, COUNT) <= COUNT / 2);
    }
    weft_gc_collect(); /* which reads the records of the stacks of both rounds */
    return 0;
}

/* ---- Running the cases. ---- */

typedef struct peak {
    const char *name;
    int (*run)(void);
    pid_t child;
} peak;

static void await_child(void **state) {
    const peak *self = *state;
    int status;
    assert_int_equal(waitpid(self->child, &status, 0), self->child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED) skip();
    assert_int_equal(status, 0);
}

int main(void) {
#define PEAK(run)                                                                                  \
    { #run, run }
    static peak peaks[] = {
        PEAK(survivors_keep_only_their_own),
        PEAK(the_limit_of_mappings_is_survived),
        PEAK(linked_records_are_kept_until_they_are_unlinked),
        PEAK(waiters_keep_only_their_frames),
        PEAK(frames_below_a_local_stack_stay_and_trims_end),
        PEAK(coroutines_stacks_go_before_a_collection),
    };
    struct CMUnitTest tests[sizeof peaks / sizeof *peaks];
    for (size_t index = 0; index < sizeof peaks / sizeof *peaks; index++) {
        peak *each = &peaks[index];
        if ((each->child = fork()) == 0) _exit(weft_configure("threads", "2") ? 1 : each->run());
        tests[index] = (struct CMUnitTest){each->name, await_child, .initial_state = each};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
