/* Short tasks keep every worker busy until all the timers and sockets have been served. If timers
 * or sockets starve, the round therefore hangs. */
#include "stress_tests/harness/stress.h"
#include <stdatomic.h>
#include <sys/socket.h>

enum { CHAINS_PER_THREAD = 4, CLIENTS = 4, STEPS = 10, LONGEST_SLEEP = 300000, SHORT_TASK = 5000 };

static atomic_bool served;
static weft_group *load;

static int spawn_successor(void *unused) {
    stress_spin(SHORT_TASK);
    return served ? 0 : weft_group_spawn(load, spawn_successor, unused);
}

/* serve_ball and return_ball wake each other, so that one of them is always in the worker's
 * run-next slot. */
static int serve_ball(void *chan) {
    while (!served) {
        stress_spin(SHORT_TASK);
        stress_ok(weft_chan_send(chan, NULL));
    }
    weft_chan_close(chan);
    return 0;
}

static int return_ball(void *chan) {
    for (void *ball; weft_chan_recv(chan, &ball) == 0;) stress_spin(SHORT_TASK);
    return 0;
}

static int echo(void *arg) {
    int descriptor = (int)(intptr_t)arg;
    for (;;) {
        char byte;
        size_t count;
        stress_ok(weft_read(descriptor, &byte, 1, &count));
        if (count == 0) return weft_close(descriptor);
        stress_ok(weft_write(descriptor, &byte, 1, NULL));
    }
}

static int sleep_and_talk(void *seed) {
    uint64_t random = (uintptr_t)seed;
    int ends[2];
    stress_check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "no sockets");
    stress_ok(weft_group_spawn(load, echo, (void *)(intptr_t)ends[1]));
    for (int step = 0; step < STEPS; step++) {
        char said = (char)step, heard;
        size_t count;
        uint64_t deadline = weft_now() + stress_below(&random, LONGEST_SLEEP);
        if (step % 2)
            stress_ok(weft_sleep_until(deadline));
        else
            stress_check(weft_read_until(ends[0], &heard, 1, &count, deadline) == WEFT_ETIMEDOUT,
                         "a silent socket did not time out");
        stress_check(weft_now() >= deadline, "a timer fired early");
        stress_ok(weft_write(ends[0], &said, 1, NULL));
        stress_ok(weft_read(ends[0], &heard, 1, &count));
        stress_check(count == 1 && heard == said, "the echo of %d was %d", said, heard);
    }
    return weft_close(ends[0]);
}

static void run(uint64_t seed) {
    served = false;
    weft_group *clients;
    stress_ok(weft_group_new(&load));
    stress_ok(weft_group_new(&clients));
    weft_chan *chan;
    stress_ok(weft_chan_new(&chan, 0));
    stress_ok(weft_group_spawn(load, serve_ball, chan));
    stress_ok(weft_group_spawn(load, return_ball, chan));
    for (int chain = 0; chain < CHAINS_PER_THREAD * stress_threads(); chain++)
        stress_ok(weft_group_spawn(load, spawn_successor, NULL));
    for (int client = 0; client < CLIENTS; client++)
        stress_ok(weft_group_spawn(clients, sleep_and_talk, (void *)stress_random(&seed)));
    stress_ok(sleep_and_talk((void *)stress_random(&seed)));
    stress_ok(weft_group_wait(clients));
    served = true;
    stress_ok(weft_group_wait(load));
    weft_group_free(clients);
    weft_group_free(load);
    weft_chan_free(chan);
}

STRESS_SCENARIO(.name = "starved-timer", .round = run,
                .summary = "timers and sockets are served while short tasks fill every worker")
