/* Allocation. For each kind and size class, a thread's heap bumps through a run of free slots on a
 * page of its own. It is touched only in its thread's critical sections, and in pauses. */
#include "gc/heap.h"
#include "base/checked.h"
#include "base/memory.h"
#include "gc/collect.h"
#include "gc/finalizer_task.h"
#include "gc/large.h"
#include "gc/page.h"
#include "gc/policy.h"
#include "sched/call.h"
#include "sched/scan.h"
#include "sched/world.h"
#include <string.h>
#include <weft/error.h>
#include <weft/gc.h>

typedef struct run {
    char *next, *end;
    size_t slot_size;
    weft__page *page;
} run;

typedef struct heap {
    run runs[WEFT__OBJECT_KINDS][WEFT__SIZE_CLASSES];
} heap;

static size_t slot_number(const run *current, const char *address) {
    return (size_t)(address - weft__page_memory(current->page)) * current->page->reciprocal >> 32;
}

/* Moves on to the page's next run of free slots, if it has one. */
static bool advance(run *current) {
    const weft__page *page = current->page;
    if (!page) return false;
    uint8_t *states = weft__page_states(page);
    size_t slots = weft__page_slots(page), from = slot_number(current, current->end);
    uint8_t *first = memchr(states + from, WEFT__SLOT_FREE, slots - from);
    if (!first) return false;
    /* Ahead of the run, a slot is either free or a survivor. */
    uint8_t *end = memchr(first, weft__space.mark, states + slots - first);
    size_t count = (end ? end : states + slots) - first;
    memset(first, WEFT__SLOT_NEW, count);
    current->next = weft__page_memory(page) + (first - states) * page->slot_size;
    current->end = current->next + count * page->slot_size;
    if (page->kind != WEFT__DATA) memset(current->next, 0, current->end - current->next);
    return true;
}

static inline void *bump(run *current) {
    char *object = current->next;
    if (weft__unlikely(object == current->end)) return NULL;
    current->next = object + current->slot_size;
    return object;
}

/* NULL at the heap's limit. */
static void *refill(weft__thread *thread, unsigned size_class, weft__object_kind kind) {
    run *current = &((heap *)thread->heap)->runs[kind][size_class];
    void *object = NULL;
    for (bool has_page = true; !object && has_page;) {
        weft__critical_begin(thread);
        weft__chaos();
        if (current->next == current->end && !advance(current)) {
            weft__page *page = weft__page_acquire(kind, size_class);
            char *memory = page ? weft__page_memory(page) : NULL;
            *current = (run){memory, memory, page ? page->slot_size : 0, page};
            has_page = page;
            advance(current);
        }
        object = bump(current);
        weft__critical_end(thread);
    }
    return object;
}

typedef struct request {
    weft__thread *thread;
    size_t size;
    weft__object_kind kind;
    void *object;
} request;

static void try_allocate(void *arg) {
    request *wanted = arg;
    wanted->object = wanted->size > WEFT__LARGEST_SMALL
                         ? weft__large_alloc(wanted->size, wanted->kind)
                         : refill(wanted->thread, weft__size_class(wanted->size), wanted->kind);
}

static int prepare(weft__thread *thread, size_t size) {
    int error = weft__part_start(&weft__collector);
    if (error) return error;
    if (!weft__scan_sees_caller())
        return weft_fail(WEFT_ENOTSUP,
                         "cannot allocate on a stack that is neither the thread's own "
                         "nor a task's, since collections would not scan it");
    if (size > weft__policy_limit())
        return weft_fail(WEFT_ENOMEM, "an object of %zu bytes is larger than heap_limit, %zu", size,
                         weft__policy_limit());
    if (thread->heap) return 0;
    heap *made = weft__alloc(sizeof *made);
    weft__critical_begin(thread);
    thread->heap = made;
    weft__critical_end(thread);
    return made ? 0 : WEFT_ENOMEM;
}

/* The last tries are made inside a pause, before other threads can take what it has freed. */
static void *allocate_or_collect(weft_task *self, size_t size, weft__object_kind kind) {
    enum { MOST_COLLECTIONS = 3 };
    request wanted = {self->thread, size, kind};
    weft__collect_if_due();
    try_allocate(&wanted);
    if (wanted.object) return wanted.object;
    weft__collect_now();
    try_allocate(&wanted);
    for (int round = 0; !wanted.object && round < MOST_COLLECTIONS; round++) {
        weft__finalizer_task_await(self);
        uint32_t ended = weft__finalizer_task_ended();
        weft__collect_then(try_allocate, &wanted);
        if (!weft__finalizer_task_behind(ended)) break;
    }
    if (!wanted.object)
        weft_fail(WEFT_ENOMEM,
                  "no room for an object of %zu bytes: the heap holds %zu, and its limit is %zu "
                  "(heap_limit)",
                  size, weft__space_used(), weft__policy_limit());
    return wanted.object;
}

/* The task stays on its thread throughout. */
__attribute__((noinline)) static void *allocate_slowly(size_t size, weft__object_kind kind) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return NULL;
    void *object = prepare(self->thread, size) ? NULL : allocate_or_collect(self, size, kind);
    weft__leave(self);
    return object;
}

static inline void *allocate(size_t size, weft__object_kind kind) {
    weft__thread *thread = weft__thread_self();
    if (weft__likely(thread && thread->heap && size <= WEFT__LARGEST_SMALL &&
                     !thread->task->region &&
                     weft__stack_contains(thread->task->stack, weft__cpu_stack_pointer()))) {
        weft__critical_begin(thread);
        void *object = bump(&((heap *)thread->heap)->runs[kind][weft__size_class(size)]);
        weft__critical_end(thread);
        if (weft__likely(object)) return object;
    }
    return allocate_slowly(size, kind);
}

void *weft_gc_alloc(size_t size) { return allocate(size, WEFT__CONSERVATIVE); }
void *weft_gc_alloc_data(size_t size) { return allocate(size, WEFT__DATA); }

static void retire(run *current) {
    if (!current->page) return;
    size_t first = slot_number(current, current->next), end = slot_number(current, current->end);
    memset(weft__page_states(current->page) + first, WEFT__SLOT_FREE, end - first);
    *current = (run){0};
}

void weft__heaps_retire(void) {
    for (const weft__thread *thread = weft__threads(); thread; thread = thread->next) {
        heap *own = thread->heap;
        for (int kind = 0; own && kind < WEFT__OBJECT_KINDS; kind++)
            for (int size_class = 0; size_class < WEFT__SIZE_CLASSES; size_class++)
                retire(&own->runs[kind][size_class]);
    }
}
