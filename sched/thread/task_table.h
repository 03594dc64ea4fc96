/* All task records, in slabs that are only ever added to. Anyone may walk them. */
#pragma once
#include "sched/thread/task_record.h"

enum { WEFT__SLAB_TASKS = 255 };

typedef struct weft__slab {
    struct weft__slab *next;
    weft_task tasks[WEFT__SLAB_TASKS];
} weft__slab;

weft__slab *weft__slabs(void);

/* In a critical section. Taking gives a record as its last user left it, or NULL when out of
 * memory. Giving takes a NULL cache too. */
weft_task *weft__task_table_take(weft__free_list *cache, weft__task_kind kind);
void weft__task_table_give(weft__free_list *cache, weft_task *task);
