/* A parallel loop's state, which loop.c, grain.c and the schedules share.
 *
 * Positions in a loop are unsigned offsets from its `begin`, so that any two int64 bounds work. A
 * chunk is the iterations of one call of the body. A task's share is all the chunks that the task
 * runs. The caller is the task that called weft_for, and the other tasks are its thieves. */
#pragma once
#include "sched/run/job.h"
#include "sched/run/standby.h"
#include <weft/loop.h>

/* Whether a loop of the default schedule is fine-grained, as grain.c explains. */
typedef struct weft__grain {
    uintptr_t body;        /* the host's function, by which the loop is recognised next time */
    uint64_t block_length; /* for a loop over a reduction's blocks, their iterations; or 0 */
    uint64_t fine_chunk;   /* the greatest length of a chunk if calls are cheap; 0 if coarse */
    _Atomic unsigned call_ticks; /* what a cheap call of the body took; 0 until one is seen */
    bool uses_bucket;            /* the thread's token bucket pays for the fine grain */

    /* Set if the loop is fine-grained or has had a thief. Other loops are mostly so short that
     * reading the clock at their end would slow them. */
    atomic_bool is_timed;
} weft__grain;

/* It lives in the caller's frame, which outlasts every thief. */
typedef struct weft__loop {
    weft__job job; /* counts all thieves; the splitting schedule lists ranges instead of this job */
    int (*body)(int64_t begin, int64_t end, void *arg);
    void *arg;
    uint64_t begin, count;
    uint64_t chunk; /* the length of a chunk, or the greatest length if `adapts` is set */
    bool adapts;    /* chunks are sized by how long they take */
    unsigned limit; /* the most tasks at once; for the static schedule, the number of partitions */
    size_t scratch_size;
    void (*scratch_destroy)(void *scratch, void *arg);
    weft_task *caller;
    uint64_t number;  /* among the caller's jobs */
    uint64_t started; /* in ticks */
    weft__grain grain;

    /* The queued schedule. */
    _Atomic uint64_t next; /* the first position that no task has claimed */

    /* The static schedule. The last two fields change under the lock of the caller's jobs. */
    uint64_t uncanceled_in; /* an epoch (run/cancel.h) in which the caller was not canceled, or 0 */
    weft__round round;      /* or 0 */
    weft__message announcement, message; /* for the round, and for mailboxes */
    uint16_t *unclaimed;                 /* the partitions that their workers could not take */
    _Atomic unsigned unclaimed_count;

    /* Failure. The lock guards the last three fields, which describe the lowest failed chunk. */
    atomic_bool failed;
    weft__spin failure_lock;
    int result;
    uint64_t failure_at;
    weft__cause cause;
} weft__loop;

/* Runs one task's share of a loop. */
typedef void weft__loop_share(weft_task *self, weft__loop *loop);

/* ---- schedule.c ---- */

/* Sets the loop's `chunk`, `adapts` and `limit`, and returns the function for the caller's share.
 * That function offers the loop to other cores, and may return while thieves still run. */
weft__loop_share *weft__loop_schedule(weft__loop *loop, const weft_loop_options *options);

/* ---- grain.c ---- */

/* On the caller, once loop->chunk is set: decides whether the loop is fine-grained. */
void weft__grain_choose(weft__loop *loop);

/* On the caller, after a loop with grain.is_timed set: pays for a fine grain, and remembers whether
 * the loop was long. */
void weft__grain_account(const weft__loop *loop);

/* ---- loop.c ---- */

/* weft_for over the blocks of a reduction. Each block has `block_length` iterations, for which
 * `body` calls the host's function `hosts_body` once. */
int weft__loop_over_blocks(uint64_t blocks, int (*body)(int64_t first, int64_t last, void *arg),
                           void *arg, uintptr_t hosts_body, uint64_t block_length);

/* On a thief: runs its share and cleans the task up. The thief must then call weft__job_finish. */
void weft__loop_run_as_thief(weft_task *self, weft__loop *loop, weft__loop_share *share);

/* In ticks: how long the caller spins before it waits for thieves. */
uint64_t weft__loop_spin_budget(const weft__loop *loop);

/* On the caller: waits until the loop has no thieves, without ending the loop. */
void weft__loop_await_thieves(weft_task *self, weft__loop *loop);

/* Stops further chunks from starting. If no chunk below position `at` has failed, `result` and the
 * task's weft_last_error become the loop's. */
void weft__loop_fail(weft_task *self, weft__loop *loop, uint64_t at, int result);
