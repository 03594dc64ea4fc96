/* A million tasks wait at once. Also, a process with little address space runs out of stacks: it
 * must get WEFT_ENOMEM and carry on. */
#include "stress_tests/harness/stress.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BYTES_EACH = 6 << 10,
    GUARD_INSTALL = 102, /* MADV_GUARD_INSTALL, which older headers lack */
};

static long tasks;
static weft_chan *gate;
static weft_semaphore arrivals;
static atomic_long total;

static int wait_at_gate(void *number) {
    volatile long kept = (long)(intptr_t)number; /* shows that no other task shares this stack */
    if (kept % 1024 == 0) stress_progress();
    stress_ok(weft_semaphore_release(&arrivals, 1));
    stress_check(weft_chan_recv(gate, NULL) == WEFT_ECLOSED, "a task got through the gate");
    total += kept;
    return 0;
}

/* Spawns up to `most` tasks, stopping early if stacks run out, and calls `meanwhile` while they all
 * wait. Returns the number spawned. */
static long gather(long most, void (*meanwhile)(void)) {
    weft_group *group;
    stress_ok(weft_group_new(&group));
    stress_ok(weft_chan_new(&gate, 0));
    total = 0;
    long count = 0;
    int error = 0;
    while (count < most &&
           !(error = weft_group_spawn(group, wait_at_gate, (void *)(intptr_t)(count + 1))))
        count++;
    stress_check(!error || (error == WEFT_ENOMEM && strstr(weft_last_error(), "no stack") &&
                            strstr(weft_last_error(), "vm.max_map_count")),
                 "task %ld was refused with %d: %s", count + 1, error, weft_last_error());
    for (long task = 0; task < count; task++) stress_ok(weft_semaphore_acquire(&arrivals));
    meanwhile();
    weft_chan_close(gate);
    stress_ok(weft_group_wait(group));
    stress_check(total == count * (count + 1) / 2, "%ld tasks added up to %ld", count, total);
    weft_group_free(group);
    weft_chan_free(gate);
    return count;
}

static int count_range(int64_t begin, int64_t end, void *count) {
    stress_spin(100000);
    *(atomic_long *)count += end - begin;
    return 0;
}

/* Loops must work when no stack is left, since they can run on the caller's. */
static void run_loops(void) {
    for (weft_schedule schedule = 0; schedule <= WEFT_SCHEDULE_GREEDY; schedule++) {
        atomic_long count = 0;
        weft_loop_options options = {sizeof options, schedule};
        stress_ok(weft_for_with(0, 32, count_range, &count, &options));
        stress_check(count == 32, "%ld of 32 iterations ran", count);
    }
}

static rlim_t address_space_in_use(void) {
    char pages[64];
    FILE *file = fopen("/proc/self/statm", "re");
    stress_check(file && fgets(pages, sizeof pages, file), "cannot read /proc/self/statm: %m");
    fclose(file);
    return strtoul(pages, NULL, 10) * getpagesize();
}

/* Each stack takes 1 GiB, so that other allocations still succeed when no further stack fits. */
static void run_out_of_stacks(uint64_t seed) {
    stress_ok(weft_configure("stack_size", "1G"));
    stress_ok(weft_configure("job_stack_size", "1G"));
    stress_ok(weft_init());
    stress_ok(weft_thread_attach());
    /* Each worker may still be on the stack of a task that has just ended. */
    long extra = 1 + (long)stress_below(&seed, 4), stacks = stress_threads() + extra;
    rlim_t limit = address_space_in_use() + (stacks << 30) + (900 << 20);
    stress_check(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0, "setrlimit: %m");
    for (int attempt = 1; attempt <= 10; attempt++) {
        long count = gather(stacks + 1, run_loops);
        stress_check(count >= extra && count <= stacks, "attempt %d got %ld of %ld stacks", attempt,
                     count, stacks);
    }
}

/* Before Linux 6.13 each guard page takes a mapping, and vm.max_map_count is too low for a
 * million. */
static bool has_light_guards(void) {
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool has = madvise(page, 1, GUARD_INSTALL) == 0;
    munmap(page, 1);
    return has;
}

static void prepare(void) {
    if (EMULATED) stress_skip("QEMU ignores limits on address space");
    tasks = STRESS_SANITIZED ? 500 : getenv("STRESS_FEW_TASKS") ? 10000 : 1000000;
    long needed = tasks * BYTES_EACH;
    if (sysconf(_SC_PHYS_PAGES) * getpagesize() < needed)
        stress_skip("it needs %ld MiB of memory", needed >> 20);
}

/* ThreadSanitizer cannot run under a limit on address space. It clears its records of a stack by
 * unmapping them and mapping them again, and dies if another stack takes the room in between. */
static void run(uint64_t seed) {
    if (!STRESS_THREAD_SANITIZED) {
        stress_ending ending = stress_apart(seed);
        stress_check(ending.status == 0, "out of stacks, it ended with status %#x and: %s",
                     ending.status, ending.errors);
    }
    long count = gather(tasks, run_loops);
    stress_check(count == tasks || !has_light_guards(), "only %ld tasks could wait", count);
}

STRESS_SCENARIO(.name = "many-tasks", .prepare = prepare, .round = run, .apart = run_out_of_stacks,
                .summary = "a million tasks wait at once, and running out of stacks is an error")
