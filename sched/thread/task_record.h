/* A task's record. Records are reused but never freed, so a late wake-up or a stale offer of jobs
 * is harmless. Every attached thread has one too, for the code on its own stack. */
#pragma once
#include "base/runtime/error.h"
#include "base/runtime/list.h"
#include "sched/context/stack.h"
#include <stdalign.h>
#include <weft/fork.h>
#include <weft/random.h>

typedef struct weft__thread weft__thread;

/* What run queues hold: a task to run, or a task's offer of jobs to steal. */
typedef struct weft__runnable {
    struct weft__runnable *next;
    bool is_offer, is_interactive;
    bool is_internal; /* from weft__spawn_internal */
} weft__runnable;

typedef enum weft__task_kind {
    WEFT__TASK_FREE,
    WEFT__TASK_SPAWNED,
    WEFT__TASK_FINISHED, /* spawned, and its handle not yet released */
    WEFT__TASK_RETIRED,  /* spawned, detached, and about to return */
    WEFT__TASK_LOST,     /* it did not survive a fork, and its record is never reused */
    WEFT__TASK_JOB,      /* runs a part of another task's work */
    WEFT__TASK_THREAD,   /* a plain thread's own */
    WEFT__TASK_WORKER,   /* a worker's own, which runs the scheduler */
    WEFT__TASK_GROUP,    /* stands for a group, and never runs */
} weft__task_kind;

/* Whether dumps and traces list a record of that kind. */
static inline bool weft__task_is_listed(weft__task_kind kind) {
    return kind == WEFT__TASK_SPAWNED || kind == WEFT__TASK_JOB || kind == WEFT__TASK_THREAD;
}

enum { WEFT__TASK_NAME = 32 };

typedef struct weft__innermost_barrier {
    const struct weft__unwind_barrier *record; /* NULL if there is none on the running stack */
    const char *what;
} weft__innermost_barrier;

/* Unless it is atomic or has a lock named, a field belongs to the thread that runs the task. Those
 * that scan.c reads change only in critical sections. snapshot.c reads some at any time. */
struct weft_task {
    /* job.c and fork.c */
    alignas(WEFT__CACHE_LINE) weft_task_head head;
    weft__spin jobs_lock;
    bool offered;          /* under jobs_lock: offer is in a queue, or with a thief */
    unsigned listed_forks; /* under jobs_lock */
    weft__list jobs;       /* under jobs_lock: oldest first */
    _Atomic uint64_t jobs_since;
    weft__runnable offer;
    weft__list stolen_forks; /* under jobs_lock: those not yet joined, oldest first */
    uint64_t forks;          /* how many it has shared, which numbers them */

    /* suspend.c */
    _Atomic uint32_t rest;
    unsigned pins;
    weft__runnable work;
    const char *_Atomic waits_for;
    const void *_Atomic waits_on;
    weft__thread *thread;            /* NULL while it is switched out */
    weft__stack *stack;              /* its innermost coroutine's, if it is running one */
    struct weft__resume_frame *nest; /* coroutine.c: the resume of that */
    struct weft__region *region;     /* call.c: the innermost blocking region */
    weft__innermost_barrier fence;   /* fence.h */
    int (*end_span)(void);           /* cuda_ctx/: set while a span is open, which has a pin */
    int collection_holds;  /* for the layer above: those that it began, less those it ended */
    unsigned host_pins;    /* call.c: those of its pins that weft_unpin may undo */
    uint8_t hooks;         /* task_hooks.c: how many sets it has been switched in with */
    bool uses_host_stacks; /* scan.c: it has been seen on one */
    void *const *followed; /* host_stack.c: says where the one that it is on ends */

    /* cancel.c */
    atomic_bool canceled, undelivered;
    atomic_bool linked; /* changes under its parent's children_lock */
    bool may_wait;      /* it and all its ancestors are linked */
    unsigned holds;
    weft_task *parent;
    uint64_t cancel_epoch;     /* when it last found that no parent was canceled */
    _Atomic unsigned parallel; /* job.c: its open loops and shared forks */

    /* task.c */
    _Atomic weft__task_kind kind;
    void *(*fn)(void *arg); /* NULL once it has started */
    void *value;            /* the argument, and then the result */
    weft_task *_Atomic waiter;
    weft__free_node spare;
    uint32_t float_modes, spawns;
    uint8_t gpu; /* cuda_ctx/: which one it has chosen, or 0; its tasks and thieves inherit that */
    uint8_t gpu_recording; /* cuda_ctx/: which graph it records, or 0; only thieves inherit that */
    weft__cause cause;
    unsigned callbacks;          /* call.c: blocking regions that have called back into Weft */
    struct weft__locals *locals; /* local.c */
    void *scratch;               /* loop.c */
    weft_random random;
    void (*on_end)(void *arg);
    void *on_end_arg;
    uintptr_t extra[2]; /* more arguments, for the runtime's own functions */
    char name[WEFT__TASK_NAME];
    void *spawned_at; /* the code that asked for it, for dumps and crash reports */

    /* job.c, rarely used */
    weft_task *employer;          /* of a thief: whose job it runs, */
    const struct weft__job *post; /* and which */
    struct weft__join_callback *_Atomic bequests;

    /* cancel.c, rarely used */
    weft__list children; /* under children_lock */
    weft__spin children_lock;
    weft__link sibling;
    weft_task *next_undelivered;

    /* timeline.c */
    _Atomic uint64_t wait_began;
    const char *_Atomic polls_for;
};

/* In a critical section: a task with a reserved stack, or NULL. The caller sets fn and value. */
weft_task *weft__task_new(weft__thread *thread, weft__task_kind kind, size_t stack_size);

void weft__task_name(weft_task *task, const char *given);

/* A spawn in two steps, between which nothing may wait. The task starts out detached. */
int weft__task_prepare(weft_task *self, weft_task **prepared, void *(*fn)(void *), void *arg,
                       const weft_task_options *options);
void weft__task_launch(weft_task *self, weft_task *task, void *caller);

/* On a new task's stack: runs it to its end. It is called and returns in a critical section. */
void weft__task_run(weft_task *self);

/* On a task whose work is done: all of its end that may wait, or that its parent must outlast. */
void weft__task_clean_up(weft_task *self);

/* In a critical section, for a task that has given up its stack or never ran. */
void weft__task_end(weft__thread *thread, weft_task *task);

/* In a forked child: for a task whose end may have been cut short, and for a group's record. */
void weft__task_keep_result(weft_task *finished);
void weft__group_lose_members(weft_task *node);

/* On the task: destroys its task-locals. */
void weft__locals_destroy(weft_task *self);
void weft__locals_bounds(const struct weft__locals *locals, const void **begin, const void **end);
