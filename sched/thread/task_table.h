/* The table of all task records. It is a list of slabs that only grows, so any thread may walk it
 * without a lock. */
#pragma once
#include "sched/thread/task_record.h"

enum { WEFT__SLAB_TASKS = 255 };

typedef struct weft__slab {
    struct weft__slab *next;
    weft_task tasks[WEFT__SLAB_TASKS];
} weft__slab;

weft__slab *weft__slabs(void);

/* In a critical section. Taking gives a record as its last user left it, or NULL when out of
 * memory. The caller resets it, and then sets its kind. An unattached thread gives with a NULL
 * cache. */
weft_task *weft__task_table_take(weft__free_list *cache, weft__task_kind kind);
void weft__task_table_give(weft__free_list *cache, weft_task *task);
