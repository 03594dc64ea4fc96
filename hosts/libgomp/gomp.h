/* What the files of the OpenMP library share. README.md describes the design.
 *
 * A member is what OpenMP calls a thread: one of a team. A task here is always OpenMP's, and a task
 * of Weft's is called a host task. */
#pragma once
#include "hosts/libgomp/race.h"
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <weft.h>

enum { GOMP_APART = 128 }; /* bytes between data that different members write */

/* Declares another name of a function in the same file. */
#define GOMP_ALIAS(name, function) __typeof__(function)(name) __attribute__((alias(#function)))

/* ---- settings.c: internal control variables (ICVs), and the OMP_ variables that set them. ---- */

enum { GOMP_RUNTIME, GOMP_STATIC, GOMP_DYNAMIC, GOMP_GUIDED, GOMP_AUTO };
#define GOMP_MONOTONIC 0x80000000U /* a flag in a schedule */

enum { GOMP_BIND_FALSE, GOMP_BIND_TRUE, GOMP_BIND_PRIMARY, GOMP_BIND_CLOSE, GOMP_BIND_SPREAD };
enum { GOMP_MOST_ACTIVE_LEVELS = 255, GOMP_MOST_LISTED = 16 };

/* The ICVs that each task has. There is no padding, so memcmp can compare them. */
typedef struct gomp_icvs {
    unsigned threads; /* 0 for one on each core */
    unsigned thread_limit, schedule;
    int chunk, default_device;
    uint8_t max_active_levels, bind;
    bool is_dynamic;
    bool is_for_this_level; /* the program chose `threads` here, so a nested region gets them all */
} gomp_icvs;

typedef struct gomp_settings {
    gomp_icvs icvs;                                              /* of each initial task */
    unsigned threads[GOMP_MOST_LISTED], binds[GOMP_MOST_LISTED]; /* for each level */
    unsigned thread_levels, bind_levels;
    weft_team_options team;
    bool can_cancel, displays_affinity;
    unsigned max_task_priority, allocator;
    _Atomic unsigned teams, teams_thread_limit;
} gomp_settings;

extern gomp_settings gomp_global;

/* OpenMP's interface has no way to return an error. */
_Noreturn void gomp_fail(const char *format, ...) WEFT_PRINTF(1, 2);
void gomp_check(int error);                                       /* fails with weft_last_error */
void *gomp_allocate(size_t count, size_t size, size_t alignment); /* zeroed; for free */

/* ---- lock.c ---- */

typedef _Atomic uint32_t gomp_lock; /* as small as omp_lock_t, which a weft_mutex is not */

void gomp_lock_acquire(gomp_lock *lock);
void gomp_lock_release(gomp_lock *lock);

/* weft_park, but not ended by the cancellation of a host task, which OpenMP knows nothing of. */
void gomp_park(const _Atomic uint32_t *word, uint32_t expected);

/* ---- Tasks. ---- */

typedef struct gomp_family gomp_family;

/* A taskgroup. */
typedef struct gomp_group {
    struct gomp_group *outer;
    _Atomic size_t unfinished;
    uintptr_t *reductions; /* reduction.c */
    atomic_bool is_canceled;
    struct gomp_share *share; /* the worksharing construct that began it for reductions, or NULL */
} gomp_group;

/* A task that is running. It is on the stack. */
typedef struct gomp_task {
    const gomp_icvs *icvs;  /* its parent's until it changes one */
    gomp_family *family;    /* of its children; NULL until it defers one */
    gomp_family *ancestors; /* the nearest family that it descends from, or NULL */
    gomp_group *group;
    bool is_final;
    unsigned depth; /* how many of its ancestors have simply called their child to reach it */
    gomp_icvs own_icvs;
} gomp_task;

/* ---- Teams and their members. ---- */

/* A run of places. The fields mean nothing unless there is a list of places. */
typedef struct gomp_binding {
    unsigned place, first, count; /* the member's own, and its partition */
} gomp_binding;

/* What a team's members need to start a region. It has no padding. */
typedef struct gomp_region {
    void (*fn)(void *data);
    void *data;
    const struct gomp_member *parent;
    struct gomp_initial *initial;
    const struct gomp_loop *loop; /* of a combined construct, or NULL */
    gomp_group *group;            /* with the region's task reductions, or NULL */
    uintptr_t allocator;
    gomp_icvs icvs;
    unsigned size, level, active_level;
    uint16_t bind;
    uint16_t began_among_others; /* in a task or loop of Weft's, or in an active region */
} gomp_region;

/* A team serves many regions, so that what is the same in each stays in the members' caches. */
typedef struct gomp_team {
    gomp_region region;
    weft_team *threads;        /* NULL for a team of one */
    struct gomp_queue *queues; /* one for each member; NULL in a team of one until it defers */
    unsigned queue_count;
    struct gomp_team *next_free;

    /* barrier.c */
    alignas(GOMP_APART) _Atomic uint32_t wake_ups;
    _Atomic unsigned sleepers;
    _Atomic unsigned fulfillers; /* threads that are in omp_fulfill_event for one of its tasks */
    atomic_bool is_canceled, is_share_canceled;
    alignas(GOMP_APART) _Atomic unsigned arrived, finished, barriers;

    alignas(GOMP_APART) _Atomic size_t
        root_families; /* task.h: each lasts as long as any task below it */

    /* share.c */
    alignas(GOMP_APART) _Atomic unsigned singles; /* how many have been claimed */
    void *copied;                                 /* for copyprivate */
    struct gomp_share *_Atomic first_share;       /* the oldest that has not been freed */
} gomp_team;

/* A member during one region. It is on the member's stack. */
typedef struct gomp_member {
    gomp_team *team;
    gomp_task *task; /* the innermost that it is running */
    struct gomp_queue *queue;
    unsigned number, singles;
    struct gomp_share *share;      /* the latest worksharing construct that it has entered */
    uint64_t chunk_from, chunk_to; /* the iterations that it has from that */
    uint64_t static_turns;         /* how many chunks of a static schedule it has had */
    uintptr_t allocator;
    gomp_binding binding;
    struct gomp_member *outer; /* what gomp_current was before */
    gomp_task implicit;
} gomp_member;

/* What a host task or a target region has outside all regions: a team of one, at level 0. */
typedef struct gomp_initial {
    gomp_team team;
    gomp_member member;
    gomp_team *own_team;   /* kept for its outermost regions */
    unsigned promised;     /* what omp_get_max_threads last told it among other work, or 0 */
    _Atomic unsigned busy; /* under a thread_limit, the members besides itself */
    unsigned league_size, league_number; /* for the teams construct */
} gomp_initial;

/* ---- region.c ---- */

/* NULL outside regions. A member is pinned, so it stays on this thread. */
extern _Thread_local gomp_member *gomp_current;

gomp_member *gomp_initial_member(void); /* of the calling host task */

static inline gomp_member *gomp_self(void) {
    gomp_member *self = gomp_current;
    return __builtin_expect(self != NULL, 1) ? self : gomp_initial_member();
}

static inline gomp_icvs *gomp_icvs_to_change(void) {
    gomp_task *task = gomp_self()->task;
    task->own_icvs = *task->icvs;
    task->icvs = &task->own_icvs;
    return &task->own_icvs;
}

/* Calls fn as a new initial task, which sees no enclosing region. */
void gomp_run_as_initial(void (*fn)(void *data), void *data, unsigned thread_limit);

/* Run or begin a region. `loop` may be NULL. */
void gomp_parallel(void (*fn)(void *data), void *data, unsigned threads, unsigned flags,
                   const struct gomp_loop *loop);
void gomp_parallel_start(void (*fn)(void *data), void *data, unsigned threads,
                         const struct gomp_loop *loop);

unsigned gomp_max_threads(void);

/* ---- team_pool.c ---- */

gomp_team *gomp_team_borrow(void);
void gomp_team_give_back(gomp_team *team, unsigned cores); /* `cores` sets the pool's size */
void gomp_team_free(gomp_team *team);                      /* it may be NULL */
void gomp_end_idle_threads(void);

/* ---- barrier.c ---- */

typedef enum gomp_progress { GOMP_NONE, GOMP_SOME, GOMP_DONE } gomp_progress;

/* Repeats `step` until that is done. While it makes no progress this spins and then sleeps, so
 * whoever changes what it waits for must do so with seq_cst, and then call gomp_notify. */
void gomp_await(gomp_team *team, gomp_progress (*step)(void *arg), void *arg);

void gomp_wake_all(gomp_team *team);

static inline void gomp_notify(gomp_team *team) {
    if (team->sleepers > 0) gomp_wake_all(team);
}

/* Waits for all members, and runs tasks until none is left. True if the region is canceled. */
bool gomp_barrier(gomp_member *self);

/* The same, but cancellation does not end it. It serves at the region's end, and inside Weft's
 * barrier once a task has been deferred. */
void gomp_task_barrier(gomp_member *self);

/* Whether barriers are weft_team_barrier, which runs tasks only if a member asks it to. */
static inline bool gomp_has_fast_barriers(const gomp_team *team) {
    return team->threads && !gomp_global.can_cancel;
}

/* region.c: the function for weft_team_defer. */
void gomp_help_with_tasks(unsigned number, void *team);

/* ---- places.c ---- */

extern unsigned gomp_place_count; /* 0 unless members are bound */

/* `text` is OMP_PLACES, or NULL for one place for each processor. False if it is not valid. */
bool gomp_places_parse(const char *text);
void gomp_places_print(void);

void gomp_prepare_binding(void); /* on the leader, before each region */

/* Gives a member of a new region its binding, and moves the thread there. */
void gomp_bind(gomp_member *self);

/* ---- affinity_format.c ---- */

void gomp_display_affinity_if_changed(void);
