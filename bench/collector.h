/* What the collector's workloads share. Most have two forms. The typed form gives Weft the layout
 * of each object, inline allocation and a write barrier, as Go has. The conservative form uses only
 * weft_gc_alloc, and so does the same work as the Boehm collector. */
#pragma once
#include "peers/trees.h"
#include "workload.h"

/* ---- Pauses ---- */

/* Records pauses from now on, and writes their times to standard error at exit. */
void watch_pauses(void);
void forget_pauses(void);
long pauses_seen(void);

/* ---- The two forms ---- */

extern bool typed;

/* A workload's warm_up: each chooses a form, and calls watch_pauses. */
void use_types(void);
void use_no_types(void);

static inline void *required(void *object) {
    if (!object) errx(1, "%s", weft_last_error());
    return object;
}

/* An array of null pointers, in the chosen form. */
void *new_table(long slots);

node *build_typed(weft_task *self, int depth);
node *build_conservative(int depth);

static inline void store_new_tree(weft_task *self, node **slot, int depth) {
    if (typed)
        weft_gc_store(slot, build_typed(self, depth));
    else
        *slot = build_conservative(depth);
}

/* The greedy schedule matches the peers, whose threads take jobs from one shared counter. */
static inline void run_jobs(long jobs, int (*body)(int64_t job, int64_t end, void *arg),
                            void *arg) {
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_GREEDY};
    require(weft_for_with(0, jobs, body, arg, &options));
}
