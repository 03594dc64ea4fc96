/* The workloads of a server: many sockets at once, and a task that wakes while every core is
 * busy. */
#include "peers/timing.h"
#include "workload.h"
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdlib.h>

/* ---- echo: SIZE round trips, shared among TCP connections that have a task at each end ---- */

enum { CONNECTIONS = 256, MESSAGE_BYTES = 64 };

static int clients[CONNECTIONS], servers[CONNECTIONS];
static long trips_each;
static atomic_long echoed_bytes;

static int new_socket(void) {
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    if (descriptor < 0) err(1, "cannot make a socket");
    return descriptor;
}

/* Go does this to every connection. */
static void send_without_delay(int connection) {
    if (setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
        err(1, "cannot set TCP_NODELAY");
}

static void connect_over_loopback(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = new_socket();
    if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &size))
        err(1, "cannot listen on the loopback address");
    for (int i = 0; i < CONNECTIONS; i++) {
        clients[i] = new_socket();
        require(weft_connect(clients[i], &address, size));
        require(weft_accept(&servers[i], listener));
        send_without_delay(clients[i]);
        send_without_delay(servers[i]);
    }
    require(weft_close(listener));
}

static int answer(void *server) {
    int connection = *(int *)server;
    char message[MESSAGE_BYTES];
    for (;;) {
        size_t count;
        require(weft_read(connection, message, sizeof message, &count));
        if (count == 0) return 0;
        require(weft_write(connection, message, count, NULL));
    }
}

static int ask(void *client) {
    int connection = *(int *)client;
    char message[MESSAGE_BYTES] = {0};
    long total = 0;
    for (long trip = 0; trip < trips_each; trip++) {
        require(weft_write(connection, message, sizeof message, NULL));
        for (size_t got = 0, count; got < sizeof message; got += count) {
            require(weft_read(connection, message + got, sizeof message - got, &count));
            if (count == 0) errx(1, "a connection ended before its answer");
            total += (long)count;
        }
    }
    echoed_bytes += total;
    return weft_close(connection);
}

static long run_echo(long trips) {
    trips_each = trips / CONNECTIONS;
    if (trips_each == 0)
        errx(2, "the size is %ld, but this workload takes at least %d", trips, CONNECTIONS);
    weft_group *group;
    require(weft_group_new(&group));
    for (int i = 0; i < CONNECTIONS; i++) {
        require(weft_group_spawn(group, ask, &clients[i]));
        require(weft_group_spawn(group, answer, &servers[i]));
    }
    require(weft_group_wait(group));
    weft_group_free(group);
    return echoed_bytes;
}

/* ---- wake: a task sleeps SIZE times, behind two busy tasks for each thread ----
 *
 * The result is how late the sleeps end, which is printed on a line of its own. The busy tasks give
 * up after GIVE_UP_SECONDS, and the checksum is the number of sleeps that ended before then. */

enum { SLEEP_NS = 1000000, GIVE_UP_SECONDS = 5, STEPS_BETWEEN_CHECKS = 1000000 };

typedef struct sleeper {
    weft_group *busy_tasks;
    long wanted, ended, ended_in_time; /* sleeps */
    double *late_ms;                   /* for each that ended */
} sleeper;

static double give_up_at;
static atomic_bool finished;

static int keep_busy(void *unused) {
    (void)unused;
    for (unsigned long state = 1; !finished;) {
        for (int i = 0; i < STEPS_BETWEEN_CHECKS; i++) {
            state = state * 6364136223846793005UL + 1442695040888963407UL;
            __asm__ volatile("" : "+r"(state));
        }
        if (now() > give_up_at) finished = true;
    }
    return 0;
}

static void *sleep_often(void *arg) {
    sleeper *self = arg;
    int64_t threads;
    require(weft_stat("sched.threads", &threads));
    for (int i = 0; i < 2 * threads; i++)
        require(weft_group_spawn(self->busy_tasks, keep_busy, NULL));
    do {
        double before = now();
        require(weft_sleep(SLEEP_NS));
        self->late_ms[self->ended++] = (now() - before) * 1e3 - SLEEP_NS / 1e6;
        self->ended_in_time += !finished;
    } while (self->ended < self->wanted && !finished);
    finished = true;
    return NULL;
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static long run_wake(long sleeps) {
    sleeper state = {.wanted = sleeps, .late_ms = calloc((size_t)sleeps, sizeof(double))};
    if (!state.late_ms) err(1, "cannot record %ld sleeps", sleeps);
    require(weft_group_new(&state.busy_tasks));
    give_up_at = now() + GIVE_UP_SECONDS;
    run_in_task(sleep_often, &state);
    require(weft_group_wait(state.busy_tasks));
    weft_group_free(state.busy_tasks);
    qsort(state.late_ms, (size_t)state.ended, sizeof(double), by_value);
    printf("late_ms %.4f %.4f\n", state.late_ms[state.ended / 2], state.late_ms[state.ended - 1]);
    free(state.late_ms);
    return state.ended_in_time;
}

const workload server_workloads[] = {
    {"echo", run_echo, connect_over_loopback},
    {"wake", run_wake},
    {0},
};
