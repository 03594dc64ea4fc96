/* What the workloads of weft-bench are written against. Each does the work of its namesake in
 * peers/, and gives the same checksum. */
#pragma once
#include <err.h>
#include <weft.h>

/* The functions run on the main thread, once Weft has started. Only run is timed. */
typedef struct workload {
    const char *name;
    long (*run)(long size);
    void (*warm_up)(void); /* what the peers do before their clock starts */
} workload;

/* Each list ends with an entry that has no name. */
extern const workload scheduler_workloads[], server_workloads[], collector_workloads[],
    graph_workloads[], pause_workloads[], cfunction_workloads[], coroutine_workloads[],
    gpu_workloads[], cxx_workloads[];

/* A run calls these to leave the start or the end of its work out of its time. */
void start_clock(void);
void stop_clock(void);

/* Ends the process, showing the cause, unless a Weft call gave 0. */
static inline void require(int error) {
    if (error) errx(1, "%s", weft_last_error());
}

/* Go's main function is a goroutine, so the workloads that are compared with Go start in a task. */
static inline long run_in_task(void *(*fn)(void *arg), void *arg) {
    weft_task *task;
    void *result;
    require(weft_spawn(&task, fn, arg));
    require(weft_wait(task, &result));
    return (long)result;
}
