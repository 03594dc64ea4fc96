/* A task's record. Records are reused but never freed, so a late wake-up or a stale offer of jobs
 * is harmless. Every attached thread has one too, for the code on its own stack. */
#pragma once
#include "base/error.h"
#include "base/list.h"
#include "sched/stack.h"
#include <stdalign.h>
#include <weft/task.h>

typedef struct weft__thread weft__thread;

/* What run queues hold: a task to run, or a task's offer of jobs to steal. */
typedef struct weft__work {
    struct weft__work *next;
    bool is_offer;
} weft__work;

typedef enum weft__task_kind {
    WEFT__TASK_FREE,
    WEFT__TASK_SPAWNED,
    WEFT__TASK_FINISHED, /* spawned, and its handle not yet released */
    WEFT__TASK_JOB,      /* runs a part of another task's work */
    WEFT__TASK_THREAD,   /* a plain thread's own */
    WEFT__TASK_WORKER,   /* a worker's own, which runs the scheduler */
} weft__task_kind;

enum { WEFT__TASK_NAME = 32 };

/* Unless it is atomic or has a lock named, a field belongs to the thread that runs the task. Those
 * that scan.c reads change only in critical sections. */
struct weft_task {
    /* job.c */
    alignas(WEFT__CACHE_LINE) weft__spin jobs_lock;
    bool offered;    /* under jobs_lock: offer is in a queue, or with a thief */
    weft__list jobs; /* under jobs_lock: oldest first */
    _Atomic uint64_t jobs_since;
    weft__work offer;

    /* suspend.c */
    alignas(WEFT__CACHE_LINE) _Atomic uint32_t rest;
    unsigned pins;
    weft__work work;
    const char *_Atomic waits_for;
    const void *_Atomic waits_on;
    weft__thread *thread; /* NULL while it is switched out */
    weft__stack *stack;

    /* task.c */
    _Atomic weft__task_kind kind;
    uint32_t float_modes;
    void *(*fn)(void *arg); /* NULL once it has started */
    void *value;            /* the argument, and then the result */
    weft_task *_Atomic waiter;
    weft__spare spare;
    weft__cause cause;

    struct weft__region *region; /* call.c: the innermost blocking region */
    struct weft__locals *locals; /* local.c */
    uint64_t stolen[2];          /* loop.c: the range that a thief starts with */
    _Atomic unsigned loops;      /* loop.c: how many it is inside */
    char name[WEFT__TASK_NAME];
};

/* In a critical section: a task with a reserved stack, or NULL. The caller sets fn and value. */
weft_task *weft__task_new(weft__thread *thread, weft__task_kind kind, size_t stack_size);

/* Runs the task on this worker until it switches out. */
void weft__task_run(weft__thread *worker, weft_task *task);

/* In a critical section, once the task has switched out for good or if it never ran. */
void weft__task_end(weft__thread *thread, weft_task *task);

/* On the task: destroys its task-locals. */
void weft__locals_destroy(weft_task *self);
void weft__locals_bounds(const struct weft__locals *locals, const void **begin, const void **end);
