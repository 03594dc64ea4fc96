/* A task's record. Records are reused but never freed, so a late wake-up or a stale offer of jobs
 * touches valid memory and is harmless. Any part of a free record may be zeroed (task_table.h).
 * Every attached thread has a record too, for the code that runs on the thread's own stack. */
#pragma once
#include "base/runtime/error.h"
#include "base/runtime/list.h"
#include "sched/context/stack.h"
#include <stdalign.h>
#include <weft/fork.h>
#include <weft/random.h>

typedef struct weft__thread weft__thread;

/* The levels of the run queues, most urgent first. The middle two together are batch work. */
typedef enum weft__level {
    WEFT__LEVEL_WOKEN, /* tasks that have woken, and have used little processor time lately */
    WEFT__LEVEL_BUSY,  /* tasks that have yielded, or have woken after being busy */
    WEFT__LEVEL_NEW,   /* tasks that have not started */
    WEFT__LEVEL_OFFER, /* offers of jobs, which their running owners will otherwise do */
    WEFT__LEVELS,
} weft__level;

enum { WEFT__BATCH_LEVELS = 1 << WEFT__LEVEL_BUSY | 1 << WEFT__LEVEL_NEW }; /* as a set of bits */

/* An entry in a run queue: a task to run, or an offer, which says that a task has jobs to steal. */
typedef struct weft__runnable {
    struct weft__runnable *next;
    bool is_offer, is_interactive;
    bool is_internal;    /* from weft__spawn_internal */
    uint8_t level;       /* the one at which it was queued last */
    uint32_t busy_until; /* run/monitor.c: until when the task wakes as a busy one, or 0 */
} weft__runnable;

typedef enum weft__task_kind {
    WEFT__TASK_FREE,
    WEFT__TASK_SPAWNED,
    WEFT__TASK_FINISHED, /* spawned, and its handle not yet released */
    WEFT__TASK_RETIRED,  /* spawned, detached, and about to return */
    WEFT__TASK_LOST,     /* in a child of fork(), any task but the caller; never reused */
    WEFT__TASK_JOB,      /* a thief: it runs a fork or loop iterations of another task */
    WEFT__TASK_THREAD,   /* the code on a plain thread's own stack */
    WEFT__TASK_WORKER,   /* the scheduling loop on a worker's own stack */
    WEFT__TASK_GROUP,    /* a group's node in the cancellation tree; it never runs */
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

/* ---- The parts of a record. Each names the file that owns it. Unless a field is atomic or has a
 * lock named, only the thread that runs the task changes it. ---- */

/* run/job.c: work in the task's frames that thieves may take. */
typedef struct weft__task_jobs {
    weft__spin lock;
    bool is_offered;            /* under the lock: `offer` is in a run queue, or with a thief */
    bool is_joining;            /* the task waits for its own thieves */
    atomic_bool is_polling;     /* the task waits by yielding; see weft__jobs_set_polling */
    unsigned listed_forks;      /* under the lock: how many in `list` are forks */
    weft__list list;            /* under the lock: oldest first */
    _Atomic uint64_t listed_at; /* in ticks: when `list` last stopped being empty */
    weft__runnable offer;
    weft__list stolen_forks; /* under the lock: those not yet joined, oldest first */
    uint64_t last_number;    /* loops and shared forks are numbered from 1, as they begin */
    _Atomic unsigned open;   /* loops and shared forks that have not ended */
} weft__task_jobs;

/* run/suspend.c */
typedef struct weft__task_wait {
    _Atomic uint32_t state;
    atomic_bool is_trim_candidate; /* run/trim.c: a trim will look at the task */
    const char *_Atomic what; /* NULL unless it waits; this and `object` are for dumps and traces */
    const void *_Atomic object;
} weft__task_wait;

/* run/call.c: the calls that the task is inside. */
typedef struct weft__task_calls {
    unsigned pins;               /* while nonzero, the task is locked to its thread */
    unsigned host_pins;          /* those of its pins that weft_unpin may undo */
    unsigned callbacks;          /* how many blocking regions are calling back into Weft */
    unsigned teams;              /* parallel/team.c: how many teams' regions it is a member of */
    struct weft__region *region; /* the innermost blocking region */
} weft__task_calls;

/* hidden.h, whose assembly files know this layout. */
typedef struct weft__task_hidden {
    struct weft__entry_frame *entry; /* if not NULL, the frames below it are not scanned */
    void (*fn)(void);
} weft__task_hidden;

/* host/: the control flow of a language. */
typedef struct weft__task_host {
    struct weft__resume_frame *resume; /* of the innermost coroutine that it is running */
    void *const *followed;             /* weft_stack_follow: where the stack that it is on ends */
    bool uses_own_stacks;              /* it has run on a stack that the host allocated */
} weft__task_host;

/* run/cancel.c */
typedef struct weft__task_cancel {
    atomic_bool is_requested;
    atomic_bool is_undelivered; /* the service thread has yet to wake it and its descendants */
    atomic_bool is_linked;      /* in its parent's `tree.children`; guarded by that `tree.lock` */
    bool may_wait;              /* it and all its ancestors are linked */
    unsigned shields;           /* while nonzero, a cancellation does not take effect */
    weft_task *parent;
    uint64_t epoch;                 /* weft__cancel_epoch when it last found nothing canceled */
    _Atomic uint64_t oldest_job[2]; /* canceled, outside and under a shield: its key, or 0 */
} weft__task_cancel;

/* run/cancel.c: the links that few tasks need. */
typedef struct weft__task_tree {
    weft__list children; /* under the lock */
    weft__spin lock;
    weft__link sibling;
    weft_task *next_undelivered;
} weft__task_tree;

/* run/task.c: from the spawn to the wait for the result. */
typedef struct weft__task_life {
    void *(*fn)(void *arg); /* NULL once it has started */
    void *value;            /* the argument, and then the result */
    weft_task *_Atomic waiter;
    void (*on_end)(void *arg);
    void *on_end_arg;
    void *spawned_at;     /* the caller of the spawn, for dumps and crash reports */
    const void *race_key; /* run/race.c: orders the spawn, the run and the wait */
    uint32_t float_modes;
    char name[WEFT__TASK_NAME];
} weft__task_life;

enum { WEFT__INHERITED_VALUES = 2, WEFT__SCOPE_KINDS = 2 };

/* run/task_state.c: what the host and the layers above attach to a task. */
typedef struct weft__task_state {
    struct weft__locals *locals;
    int scopes[WEFT__SCOPE_KINDS];
    uint8_t inherited[WEFT__INHERITED_VALUES];
} weft__task_state;

/* run/random.c */
typedef struct weft__task_random {
    weft_random stream;
    uint32_t spawns; /* how many so far; the index of the next child's stream */
} weft__task_random;

/* run/job.c, for a task of the kind WEFT__TASK_JOB. */
typedef struct weft__task_thief {
    weft_task *owner; /* whose job it runs */
    const struct weft__job *job;
    uint64_t job_key; /* run/cancel.h */
} weft__task_thief;

/* parallel/static_schedule.c */
typedef struct weft__partition {
    uint64_t round; /* the loop's (run/standby.h), if the partition went to its own worker */
    int index;
    bool was_reached; /* by that round */
} weft__partition;

/* Further arguments, besides life.value, for the task functions of the runtime itself. */
typedef union weft__task_arguments {
    struct {
        uint64_t from, to;
    } range; /* parallel/: of a loop with the default schedule */
    weft__partition partition;
    struct {
        struct weft_group *group;
        int (*fn)(void *arg);
    } member; /* sync/group.c */
} weft__task_arguments;

/* run/timeline.c */
typedef struct weft__task_trace {
    _Atomic uint64_t wait_began;
    const char *_Atomic polls_for;
} weft__task_trace;

/* The fields that a stack scan reads (host/scan.c) change only in critical sections, except
 * `hidden`, which the scan of an interrupted task ignores. A dump
 * (debug/snapshot.c) reads fields at any time, so those are written with relaxed stores. The parts
 * that most tasks never touch come last, so that their cache lines stay cold. */
struct weft_task {
    alignas(WEFT__CACHE_LINE) weft_task_head head; /* what the public inline functions use */
    weft__task_jobs jobs;
    weft__task_wait wait;
    weft__runnable work;  /* its entry in a run queue */
    weft__thread *thread; /* NULL while it is switched out */
    weft__stack *stack;   /* its innermost coroutine's, if it is running one */
    weft__task_calls calls;
    weft__task_hidden hidden;
    weft__task_host host;
    weft__innermost_barrier barrier; /* unwind_barrier.h */
    weft__task_cancel cancel;
    _Atomic weft__task_kind kind;
    uint8_t hook_sets; /* run/task_hooks.c: how many sets of hooks apply to it */
    weft__free_node free_node;
    weft__cause cause; /* its weft_last_error */
    weft__task_state state;
    weft__task_random random;
    struct weft__share *share; /* parallel/loop.c: of the innermost loop that it works on */
    struct weft__join_callback *_Atomic join_callbacks; /* run/job.c */
    weft__task_arguments arguments;
    weft__task_life life;

    weft__task_thief thief;
    weft__task_tree tree;
    weft__task_trace trace;
};

/* The task on whose behalf this one runs: itself, or for a thief the nearest owner that is not a
 * thief. */
static inline const weft_task *weft__task_origin(const weft_task *task) {
    while (task->kind == WEFT__TASK_JOB) task = task->thief.owner;
    return task;
}
