/* Tasks that never wait hold every core, until other tasks have done some work behind them: they
 * sleep, block in plain system calls, talk through sockets and run loops. If any of those starves,
 * or a lent core is lost, the round hangs. */
#include "stress_tests/harness/stress.h"
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CLIENTS = 3, STEPS = 4, LONGEST_SLEEP = 300000 };

static atomic_bool is_over;
static atomic_int spinning;

static int spin(void *unused) {
    (void)unused;
    for (spinning++; !is_over;) stress_spin(1000); /* ThreadSanitizer delivers signals in calls */
    return 0;
}

static void *write_soon(void *descriptor) {
    stress_ok(weft_sleep(LONGEST_SLEEP / 3));
    stress_ok(weft_write((int)(intptr_t)descriptor, "x", 1, NULL));
    return NULL;
}

static void receive(bool blocks) {
    int ends[2];
    weft_task *writer;
    char byte = 0;
    size_t count;
    stress_check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "no sockets");
    stress_ok(weft_spawn(&writer, write_soon, (void *)(intptr_t)ends[1]));
    if (blocks)
        stress_check(read(ends[0], &byte, 1) == 1, "a plain read failed");
    else
        stress_ok(weft_read(ends[0], &byte, 1, &count));
    stress_check(byte == 'x', "received %d", byte);
    stress_ok(weft_wait(writer, NULL));
    close(ends[0]); /* not weft_close, so the next pair finds the number still registered */
    close(ends[1]);
}

static int count_iterations(int64_t begin, int64_t end, void *total) {
    *(_Atomic int64_t *)total += end - begin;
    return weft_sleep(1000);
}

static int work(void *seed) {
    uint64_t random = (uintptr_t)seed;
    bool is_pinned = stress_below(&random, 3) == 0;
    if (is_pinned) stress_ok(weft_pin());
    for (int step = 0; step < STEPS; step++) {
        _Atomic int64_t total = 0;
        switch (stress_below(&random, 5)) {
        case 0: stress_ok(weft_sleep(stress_below(&random, LONGEST_SLEEP))); break;
        case 1: receive(false); break;
        case 2: receive(true); break;
        case 3: stress_spin(stress_below(&random, 4 * LONGEST_SLEEP)); break;
        default:
            stress_ok(weft_for(0, 8, count_iterations, &total));
            stress_check(total == 8, "a loop ran %d iterations", (int)total);
        }
    }
    return 0;
}

static weft_group *spinners;
static int spinner_count, first_socket[2];

/* Its worker goes straight from this wait to a spinner, without ever polling. */
static void *start_spinners_and_read(void *unused) {
    char byte;
    size_t count;
    for (int index = 0; index < spinner_count; index++)
        stress_ok(weft_group_spawn(spinners, spin, NULL));
    stress_ok(weft_read(first_socket[0], &byte, 1, &count));
    return unused;
}

static void start_spinners(void) {
    weft_task *reader;
    stress_check(socketpair(AF_UNIX, SOCK_STREAM, 0, first_socket) == 0, "no sockets");
    stress_ok(weft_spawn(&reader, start_spinners_and_read, NULL));
    while (spinning < spinner_count) stress_ok(weft_sleep(LONGEST_SLEEP));
    stress_ok(weft_write(first_socket[1], "x", 1, NULL));
    stress_ok(weft_wait(reader, NULL));
    stress_ok(weft_close(first_socket[0]));
    stress_ok(weft_close(first_socket[1]));
}

static void run(uint64_t seed) {
    weft_group *clients;
    spinner_count = stress_threads() + (int)stress_below(&seed, stress_threads() + 1);
    is_over = false;
    spinning = 0;
    stress_ok(weft_group_new(&spinners));
    stress_ok(weft_group_new(&clients));
    start_spinners();
    for (int index = 0; index < CLIENTS; index++)
        stress_ok(weft_group_spawn(clients, work, (void *)stress_random(&seed)));
    stress_ok(weft_group_wait(clients));
    is_over = true;
    stress_ok(weft_group_wait(spinners));
    weft_group_free(clients);
    weft_group_free(spinners);
}

STRESS_SCENARIO(.name = "busy-tasks", .round = run,
                .summary = "sleepers, sockets, blocked calls and loops get on behind endless tasks")
