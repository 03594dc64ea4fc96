/* Steps with channels, locks, timers, and input and output. */
#include "stress_tests/steps/steps.h"
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weft/uv.h>

enum { MESSAGES = 8, CONTENDERS = 3, INCREMENTS = 4, LINE = 600 };

typedef struct source {
    weft_chan *chan;
    uint64_t next;
    weft_task *task;
} source;

static void *send_all(void *arg) {
    const source *own = arg;
    for (int count = 0; count < MESSAGES; count++)
        stress_ok(weft_chan_send(own->chan, token_new((uintptr_t)own->chan + count)));
    weft_chan_close(own->chan);
    return NULL;
}

static void select_from_two(uint64_t seed) {
    source sources[2] = {0};
    weft_select_case cases[2] = {0};
    for (int index = 0; index < 2; index++) {
        source *own = &sources[index];
        if (granted(weft_chan_new(&own->chan, stress_below(&seed, 3))) &&
            granted(weft_spawn(&own->task, send_all, own)))
            cases[index].chan = own->chan;
    }
    while (cases[0].chan || cases[1].chan) {
        size_t chosen;
        int error = weft_select(cases, 2, &chosen);
        stress_check(!error || error == WEFT_ECLOSED, "select: %s", weft_last_error());
        source *own = &sources[chosen];
        if (error) {
            stress_check(own->next == MESSAGES, "%" PRIu64 " values arrived", own->next);
            stress_ok(weft_wait(own->task, NULL));
            cases[chosen].chan = NULL;
        } else {
            token_expect(cases[chosen].value, (uintptr_t)own->chan + own->next++);
        }
    }
    for (int index = 0; index < 2; index++) weft_chan_free(sources[index].chan);
}

typedef struct guarded {
    weft_mutex mutex;
    weft_cond done;
    weft_rwlock rwlock;
    weft_semaphore permit;
    int under_mutex, under_rwlock, under_permit;
} guarded;

static void add_slowly(int *count) {
    int before = *count;
    weft_yield();
    *count = before + 1;
}

static int contend(void *arg) {
    guarded *all = arg;
    for (int increment = 0; increment < INCREMENTS; increment++) {
        weft_rwlock_write(&all->rwlock);
        add_slowly(&all->under_rwlock);
        stress_ok(weft_rwlock_unlock(&all->rwlock));
        stress_ok(weft_semaphore_acquire(&all->permit));
        add_slowly(&all->under_permit);
        stress_ok(weft_semaphore_release(&all->permit, 1));
        weft_mutex_lock(&all->mutex);
        add_slowly(&all->under_mutex);
        weft_cond_signal(&all->done);
        stress_ok(weft_mutex_unlock(&all->mutex));
    }
    return 0;
}

static void lock(uint64_t unused) {
    (void)unused;
    guarded all = {0};
    weft_group *group;
    if (!granted(weft_group_new(&group))) return;
    stress_ok(weft_semaphore_release(&all.permit, 1));
    int expected = 0;
    for (int count = 0; count < CONTENDERS; count++)
        expected += granted(weft_group_spawn(group, contend, &all)) ? INCREMENTS : 0;
    weft_mutex_lock(&all.mutex);
    while (all.under_mutex < expected) stress_ok(weft_cond_wait(&all.done, &all.mutex));
    stress_ok(weft_mutex_unlock(&all.mutex));
    weft_rwlock_read(&all.rwlock);
    stress_check(all.under_rwlock == expected && all.under_permit == expected, "a lock leaked");
    stress_ok(weft_rwlock_unlock(&all.rwlock));
    stress_ok(weft_group_wait(group));
    weft_group_free(group);
}

static void time_out(uint64_t seed) {
    uint32_t word = 0;
    uint64_t deadline = weft_now() + seed % 300000;
    int error;
    do error = weft_park_until(&word, 0, deadline);
    while (!error);
    stress_check(error == WEFT_ETIMEDOUT && weft_now() >= deadline, "a wait ended early: %d",
                 error);
}

typedef struct printer {
    int descriptor;
    uint64_t seed;
} printer;

static void *print_and_close(void *arg) {
    const printer *own = arg;
    stress_ok(weft_sleep(own->seed % 50000));
    bool printed = granted(weft_print(own->descriptor, "%*" PRIu64, LINE - 1, own->seed));
    stress_ok(weft_close(own->descriptor));
    return printed ? arg : NULL;
}

static void stream(uint64_t seed) {
    int ends[2];
    stress_check(seed % 2 ? pipe2(ends, O_CLOEXEC) == 0
                          : socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0,
                 "no descriptors: %m");
    weft_task *task;
    if (granted(weft_spawn(&task, print_and_close, &(printer){ends[1], seed}))) {
        char line[LINE + 1] = "", expected[LINE + 1];
        size_t count;
        void *printed;
        bool read = granted(weft_read(ends[0], line, LINE, &count));
        stress_ok(weft_wait(task, &printed));
        snprintf(expected, sizeof expected, "%*" PRIu64 "\n", LINE - 1, seed);
        stress_check(!read || !printed || strcmp(line, expected) == 0, "a line has changed");
    } else {
        close(ends[1]);
    }
    stress_ok(weft_close(ends[0]));
}

static void *answer_twice(void *descriptor) {
    for (int round = 0; round < 2; round++) {
        stress_ok(weft_sleep(1000));
        stress_check(write((int)(intptr_t)descriptor, "x", 1) == 1, "a write failed");
    }
    return NULL;
}

/* A plain close leaves the number registered with the poller, for whichever step gets it next. */
static void reuse_descriptor(uint64_t unused) {
    (void)unused;
    int ends[2];
    weft_task *task;
    stress_check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "no sockets");
    if (granted(weft_spawn(&task, answer_twice, (void *)(intptr_t)ends[1]))) {
        char byte;
        size_t count;
        for (int round = 0; round < 2 && granted(weft_read(ends[0], &byte, 1, &count)); round++)
            stress_check(count == 1 && byte == 'x', "a socket gave something else");
        stress_ok(weft_wait(task, NULL));
    }
    close(ends[0]);
    close(ends[1]);
}

static int check_access(const char *path, void *unused) {
    (void)unused;
    return access(path, R_OK);
}

/* A file that goes when it is closed, so that a process that is killed leaves none. */
static int open_temporary(int *descriptor, char path[STRESS_PATH_SIZE]) {
#ifdef _WIN32
    return weft_open(descriptor, stress_new_path(path), O_CREAT | O_RDWR | O_TEMPORARY, 0600);
#else
    int error = weft_open(descriptor, "/dev/shm", O_TMPFILE | O_RDWR, 0600);
    if (!error) snprintf(path, STRESS_PATH_SIZE, "/proc/self/fd/%d", *descriptor);
    return error;
#endif
}

static void file(uint64_t seed) {
    char path[STRESS_PATH_SIZE];
    int writing, reading;
    if (!granted(open_temporary(&writing, path))) return;
    int64_t offset = (int64_t)(seed % 100000);
    if (granted(weft_write_at(writing, &seed, sizeof seed, NULL, offset)) &&
        granted(weft_fsync(writing)) && granted(weft_file_call(check_access, path, NULL)) &&
        granted(weft_open(&reading, path, O_RDONLY, 0))) {
        uint64_t found = 0;
        size_t count;
        if (granted(weft_read_at(reading, &found, sizeof found, &count, offset)))
            stress_check(found == seed, "a file has changed");
        stress_ok(weft_close(reading));
    }
    stress_ok(weft_close(writing));
}

static int finish_at_once(struct uv_loop_s *loop, weft_uv_call *call, void *has_run) {
    *(bool *)has_run = loop;
    weft_uv_finish(call, 0);
    return 0;
}

static void request(uint64_t unused) {
    (void)unused;
    bool has_run = false;
    if (granted(weft_uv_run(finish_at_once, NULL, &has_run)))
        stress_check(has_run, "a libuv request did not run");
}

step *const waiting_steps[] = {select_from_two,  lock, time_out, stream,
                               reuse_descriptor, file, request,  NULL};
