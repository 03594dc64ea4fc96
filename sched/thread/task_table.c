/* The table of task records. Free records are in a pool, with a cache for each thread. */
#include "sched/thread/task_table.h"
#include "atomics/relaxed.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "base/runtime/subsystem.h"

enum { BATCH = 64 };

static weft__slab *_Atomic slabs;
static weft__pool pool;

weft__slab *weft__slabs(void) { return slabs; }

static void add_slab(weft__free_list *cache, weft__slab *slab) {
    for (int index = WEFT__SLAB_TASKS - 1; index >= 0; index--) {
        slab->tasks[index].jobs.offer.is_offer = slab->tasks[index].head.wanted = true;
        weft__free_list_push(cache, &slab->tasks[index].free_node);
    }
    weft__slab *first = slabs;
    do slab->next = first;
    while (!atomic_compare_exchange_weak(&slabs, &first, slab));
}

/* A large table grows by several huge pages at a time. */
static void grow(weft__free_list *cache) {
    enum { SMALL_TABLE = 128, LARGE_STEP = 8 << 20 };
    static _Atomic unsigned steps;
    size_t size = steps++ < SMALL_TABLE ? sizeof(weft__slab) : LARGE_STEP;
    weft__slab *added = weft__pages_map_records(size);
    if (!added) return;
    if (size == LARGE_STEP) weft__pages_prefer_huge(added, size);
    for (size_t index = size / sizeof *added; index-- > 0;) add_slab(cache, &added[index]);
}

weft_task *weft__task_table_take(weft__free_list *cache, weft__task_kind kind) {
    weft__free_node *node = weft__pool_take(&pool, cache, BATCH);
    if (weft__unlikely(!node)) {
        grow(cache);
        node = weft__free_list_pop(cache);
    }
    if (!node) return NULL;
    /* A thread that attaches may never need a second record, so it returns the rest of its batch.
     * Otherwise each thread would hold a slab of its own. */
    if (weft__unlikely(kind == WEFT__TASK_THREAD || kind == WEFT__TASK_WORKER))
        weft__pool_move(&pool, cache, &pool.list, SIZE_MAX);
    weft_task *task = weft__container(node, weft_task, free_node);
    weft__check(weft__relaxed_load(&task->kind) == WEFT__TASK_FREE);
    return task;
}

void weft__task_table_give(weft__free_list *cache, weft_task *task) {
    weft__check(weft__relaxed_load(&task->kind) != WEFT__TASK_FREE);
    weft__relaxed_store(&task->kind, WEFT__TASK_FREE);
    if (cache)
        weft__pool_give(&pool, cache, &task->free_node, BATCH);
    else
        weft__pool_give_one(&pool, &task->free_node);
}

static void recover_pool(void) { weft__pool_recover(&pool); }

WEFT__ATFORK(.child = recover_pool)
