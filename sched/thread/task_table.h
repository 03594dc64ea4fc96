/* The table of all task records. A record is either in the table's pool, or checked out: in use, or
 * free in a thread's cache. Walks visit only those that are checked out, so their cost follows the
 * number of tasks that exist now. Records are never unmapped, so any thread may walk the table, or
 * touch a record late, without a lock. But a trim discards the pages of pooled records, which then
 * read as zero. */
#pragma once
#include "sched/thread/task_record.h"

/* In a critical section. Taking gives a record as its last user left it or zeroed, or NULL when out
 * of memory. The caller resets it, and then sets its kind. An unattached thread gives with a NULL
 * cache. */
weft_task *weft__task_table_take(weft__free_list *cache, weft__task_kind kind);
void weft__task_table_give(weft__free_list *cache, weft_task *task);

/* In a critical section: returns all of a cache's records to the pool. */
void weft__task_table_flush(weft__free_list *cache);

/* How many records are checked out. */
size_t weft__task_table_count(void);

/* ---- Sets of records, and walks over them. ---- */

typedef enum weft__task_set {
    WEFT__TASKS_CHECKED_OUT,
    WEFT__TASKS_TOUCHED, /* checked out at some time since a trim last found them unreferenced */
    WEFT__TASKS_TO_TRIM, /* those whose stacks a trim should look at; see run/trim.c */
    WEFT__TASK_SETS
} weft__task_set;

/* Any thread may call it, for any record. */
void weft__task_table_set_candidate(weft_task *task, bool is_trim_candidate);

/* A walk visits every record that is in the set throughout, and may visit those that join or leave
 * it meanwhile. It reads the set one row at a time. A row is 64 adjacent records. */
typedef struct weft__task_walk {
    weft__task_set set;
    struct weft__slab *slab; /* NULL if no row is left to read */
    unsigned next_row;
    weft_task *row; /* the first record of the current row */
    uint64_t left;  /* a bit for each record of that row that is still to be visited */
} weft__task_walk;

weft__task_walk weft__task_walk_begin(weft__task_set set);

/* Moves on to the next row that has members. False if there is none. */
bool weft__task_walk_next_row(weft__task_walk *walk);

/* NULL at the end. */
static inline weft_task *weft__task_walk_next(weft__task_walk *walk) {
    if (!walk->left && !weft__task_walk_next_row(walk)) return NULL;
    weft_task *task = walk->row + __builtin_ctzll(walk->left);
    walk->left &= walk->left - 1;
    return task;
}

/* ---- Trimming. ---- */

/* Discards a few of the pages that hold only pooled records. A record for which is_referenced holds
 * is kept, and another trim is asked for. `*last` keeps the place: NULL at the start of a trim, and
 * then whatever the last call left. False when the trim is complete. One thread calls it at a
 * time, in a critical section if it is attached. */
bool weft__task_table_trim(char **last, bool (*is_referenced)(weft_task *task));
