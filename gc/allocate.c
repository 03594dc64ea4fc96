/* Allocation, from where the inline form gives up: refilling a run, collecting, and failing. */
#include "gc/heap/large.h"
#include "gc/heap/local.h"
#include "gc/heap/type.h"
#include "gc/policy.h"
#include "gc/trigger.h"
#include "gc/weak/finalizer_task.h"
#include "sched/mutator.h"
#include "sched/roots.h"
#include <weft/error.h>

typedef struct request {
    weft__thread *thread;
    weft_gc_type type;
    size_t size;
    void *object;
} request;

/* In a critical section. NULL if the run is empty. */
static inline void *bump(void *heap, weft_gc_type type, unsigned size_class) {
    weft_gc_run *run = (weft_gc_run *)heap + type * WEFT_GC_RUNS_PER_TYPE + size_class;
    char *object = run->next;
    if (weft__unlikely(object == run->end)) return NULL;
    run->next = object + weft__slot_sizes[size_class];
    return object;
}

static void try_allocate(void *arg) {
    request *wanted = arg;
    if (wanted->size > WEFT__LARGEST_SMALL) {
        wanted->object = weft__large_alloc(wanted->size, wanted->type);
        return;
    }
    weft__thread *thread = wanted->thread;
    unsigned size_class = weft__size_class(wanted->size);
    /* Allocations can be counted only if each comes here. */
    size_t most = weft__relaxed_load(&weft__collect_every.value) ? 1 : WEFT__PAGE_SLOTS;
    for (bool again = true; again;) {
        weft__critical_begin(thread);
        if (weft__heap_refill(thread->heap, wanted->type, size_class, most, &again))
            wanted->object = bump(thread->heap, wanted->type, size_class);
        weft__critical_end(thread);
    }
}

static int prepare(weft_task *self, weft_gc_type type, size_t size) {
    int error = weft__subsystem_start(&weft__collector);
    if (error) return error;
    if (type >= weft__type_count) return weft_fail(WEFT_EINVAL, "%u is not a type", type);
    if (type == WEFT_GC_OPAQUE) return weft_fail(WEFT_EINVAL, "only Weft makes opaque objects");
    if (!weft__scan_sees_caller())
        return weft_fail(
            WEFT_ENOTSUP,
            "cannot allocate on a stack that is neither the thread's own nor a task's, since "
            "collections would not scan it; see weft_stack_add");
    if (size > WEFT__LARGEST_SMALL && size > weft__policy_limit())
        return weft_fail(WEFT_ENOMEM, "an object of %zu bytes is larger than heap_limit, %zu", size,
                         weft__policy_limit());
    weft__thread *thread = self->thread;
    if (!thread->heap) {
        weft__critical_begin(thread);
        thread->heap = weft__heap_new();
        weft__critical_end(thread);
        if (!thread->heap)
            return weft_fail(WEFT_ENOMEM, "no address space is left for a thread's heap");
    }
    self->head.heap = thread->heap;
    return 0;
}

/* The last tries are made inside a pause, before other threads can take what it has freed. */
static void collect_for(weft_task *self, request *wanted) {
    enum { MOST_COLLECTIONS = 3 };
    weft__collect_now();
    try_allocate(wanted);
    for (int round = 0; !wanted->object && round < MOST_COLLECTIONS; round++) {
        weft__finalizer_task_await(self);
        uint32_t ended = weft__finalizer_task_ended();
        weft__collect(&(weft__collection){.full = true, .then = try_allocate, .arg = wanted});
        if (!weft__finalizer_task_behind(ended)) break;
    }
}

/* The task stays on its thread throughout. */
__attribute__((noinline)) static void *allocate_slowly(weft_gc_type type, size_t size) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return NULL;
    request wanted = {self->thread, type, size};
    if (prepare(self, type, size) == 0) {
        weft__collect_if_due();
        try_allocate(&wanted);
        if (!wanted.object && weft__may_collect()) collect_for(self, &wanted);
        if (!wanted.object)
            weft_fail(WEFT_ENOMEM,
                      "no room for an object of %zu bytes: the heap holds %zu, and its limit is "
                      "%zu (heap_limit)%s",
                      size, weft__space_used(), weft__policy_limit(),
                      weft__may_collect() ? "" : "; collection is held off");
    }
    weft__leave(self);
    return wanted.object;
}

/* For a size that the inline form lacks, or a run that ends within its page. What the host has
 * freed comes first. */
__attribute__((noinline)) static void *allocate_on_page(weft_task *self, weft_gc_type type,
                                                        size_t size) {
    void *heap = self->head.heap, *object = NULL;
    if (heap && size <= WEFT__LARGEST_SMALL && type < WEFT_GC_MAX_TYPES) {
        unsigned size_class = weft__size_class(size);
        weft__critical_begin(self->thread);
        object = weft__heap_reuse(heap, type, size_class);
        if (!object) object = bump(heap, type, size_class);
        if (!object && weft__heap_advance(heap, type, size_class))
            object = bump(heap, type, size_class);
        weft__critical_end(self->thread);
    }
    return object ? object : allocate_slowly(type, size);
}

static inline void *allocate(weft_gc_type type, size_t size) {
    const weft__thread *thread = weft__thread_self();
    if (weft__unlikely(!thread)) return allocate_slowly(type, size);
    if (!weft__is_on_known_stack(thread->task)) return allocate_slowly(type, size);
    void *object = weft_gc_try_new(thread->task, type, size);
    return weft__likely(object) ? object : allocate_on_page(thread->task, type, size);
}

void *weft_gc_alloc(size_t size) { return allocate(WEFT_GC_CONSERVATIVE, size); }
void *weft_gc_alloc_data(size_t size) { return allocate(WEFT_GC_DATA, size); }
void *weft_gc_alloc_typed(weft_gc_type type, size_t size) { return allocate(type, size); }

/* Every power of two is a size class, whose slots are aligned to it, and so is a large object. */
void *weft_gc_alloc_aligned(weft_gc_type type, size_t size, size_t alignment) {
    if (alignment == 0 || (alignment & (alignment - 1)) || alignment > WEFT__PAGE) {
        weft_fail(WEFT_EINVAL, "an alignment is a power of two up to %d, not %zu", WEFT__PAGE,
                  alignment);
        return NULL;
    }
    size_t slot = alignment;
    while (slot < size && slot < WEFT__PAGE) slot *= 2;
    return allocate(type, alignment > WEFT__GRANULE && slot > size ? slot : size);
}
