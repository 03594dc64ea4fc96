/* The kernel tells nobody when a thread ends, so a thread counts the others now and then. */
#include "sched/run/last_thread.h"
#include "base/os/thread.h"
#include "sched/run/scheduler.h"
#include "sched/thread/thread.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/runtime.h>

enum { FIRST_LOOK_NS = 1000000, LONGEST_BETWEEN_LOOKS_NS = 1000000000 };

/* The main thread is among them until the process ends. 0 without /proc. */
static long count_threads(void) {
    FILE *status = fopen("/proc/self/status", "re");
    if (!status) return 0;
    static const char KEY[] = "Threads:";
    char line[256];
    long count = 0;
    while (!count && fgets(line, sizeof line, status))
        if (strncmp(line, KEY, sizeof KEY - 1) == 0) count = strtol(line + sizeof KEY, NULL, 10);
    fclose(status);
    return count;
}

static bool is_main_thread_gone(void) {
    char target[8];
    return readlink("/proc/self/exe", target, sizeof target) < 0; /* a zombie has no links */
}

/* A task may start a thread, and a thread a task, so the tasks are counted on both sides. */
static void *watch(void *unused) {
    pthread_setname_np(pthread_self(), "weft exit");
    for (uint64_t pause = FIRST_LOOK_NS;; pause += pause < LONGEST_BETWEEN_LOOKS_NS ? pause : 0) {
        weft__futex_sleep(weft_now() + pause);
        if (!is_main_thread_gone() || weft__scheduler_count_tasks() > 0) continue;
        weft__hidden_threads before = weft__hidden_threads_count();
        long all = count_threads();
        weft__hidden_threads after = weft__hidden_threads_count();
        if (all == 0) return unused;
        bool is_steady = before.started == after.started && before.ended == after.ended;
        if (is_steady && all == 1 + after.started - after.ended &&
            weft__scheduler_count_tasks() == 0)
            exit(EXIT_SUCCESS);
    }
}

void weft__last_thread_watch(void) {
    pthread_t watcher;
    if (gettid() == getpid() && weft__hidden_thread_start(&watcher, watch, NULL) == 0)
        pthread_detach(watcher);
}
