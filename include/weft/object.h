/* The host's own object model: types, inline allocation, the write barrier, and callbacks.
 *
 * Trace and root callbacks run in a pause, on any thread and several at once, with other threads
 * stopped at any instruction. They must accept an object that is still all zero, and must not lock,
 * allocate, wait or call Weft, except for the weft_gc_trace functions. If one goes by a tag, store
 * that first and then call atomic_signal_fence, or the compiler may store a field that it would
 * pass over. */
#pragma once
#include <weft/fork.h>
#include <weft/gc.h>

/* ---- Types. Objects have no header: each type has pages of its own. ---- */

/* Weak references, ephemerons, coroutines, and GPU arrays and graphs are opaque. A host points at
 * them, but must not copy or write to one. It is WEFT_EINVAL to resize or free one, or to allocate
 * with WEFT_GC_OPAQUE. */
typedef uint32_t weft_gc_type;
enum {
    WEFT_GC_CONSERVATIVE = 0, /* of weft_gc_alloc */
    WEFT_GC_DATA = 1,         /* of weft_gc_alloc_data */
    WEFT_GC_OPAQUE = 2,       /* of Weft's own objects */
    WEFT_GC_MAX_TYPES = 1024,
};

typedef struct weft_gc_tracer weft_gc_tracer;

/* Up to 64 words of 8 bytes, with bit i for word i. Like any root, a word that is named here is
 * ANDed with "pointer_mask", and may point inside an object or at no object. */
typedef struct weft_gc_layout {
    unsigned words;
    uint64_t pointers;
    uint64_t weak; /* set to zero once their object has gone */
} weft_gc_layout;

typedef struct weft_gc_type_options {
    size_t size;      /* sizeof(weft_gc_type_options) */
    const char *name; /* copied */
    /* An object is a head and then any number of elements. Either may have no words. */
    weft_gc_layout head, element;
    /* Or else this reports what the object points at. size is weft_gc_size(object). */
    void (*trace)(weft_gc_tracer *tracer, void *object, size_t size);
    /* A promise to store pointers into these objects only through the barrier. Old objects of other
     * types are scanned again by every collection. */
    bool barrier;
} weft_gc_type_options;

/* A type lasts as long as the process. Any thread; never waits or collects. */
WEFT_API int weft_gc_type_new(weft_gc_type *type, const weft_gc_type_options *options);

/* The weft_gc_size of the object that starts there, and its type unless that is NULL. It is 0
 * outside the heap and in the middle of an object. It cannot tell whether one is alive: where none
 * is, it may give either answer.
 * Any thread; never waits or collects. */
WEFT_API size_t weft_gc_inspect(const void *object, weft_gc_type *type);

/* Keeps the object around the pointer alive, if there is one.
 * Only the trace or roots callback that has the tracer; never waits or collects. */
WEFT_API void weft_gc_trace(weft_gc_tracer *tracer, const void *pointer);

/* Every word of the range, later and perhaps in parallel. It must stay readable until the pause
 * ends.
 * Only the trace or roots callback that has the tracer; never waits or collects. */
WEFT_API void weft_gc_trace_range(weft_gc_tracer *tracer, const void *begin, size_t size);

/* The slot is set to zero if nothing else keeps its object alive.
 * Only the trace or roots callback that has the tracer; never waits or collects. */
WEFT_API void weft_gc_trace_weak(weft_gc_tracer *tracer, void **slot);

/* The value is alive only if the key is. If the key is not, both slots are set to zero.
 * Only the trace or roots callback that has the tracer; never waits or collects. */
WEFT_API void weft_gc_trace_ephemeron(weft_gc_tracer *tracer, void **key, void **value);

/* ---- Allocation. All of it gives NULL when out of memory. Objects are zeroed,
 * unless they are WEFT_GC_DATA. ---- */

/* An object of that type. Any thread; may collect. */
WEFT_API void *weft_gc_alloc_typed(weft_gc_type type, size_t size);

/* alignment is a power of two, up to 32 KiB. Any thread; may collect. */
WEFT_API void *weft_gc_alloc_aligned(weft_gc_type type, size_t size, size_t alignment);

/* What the inline form needs to know. A thread has a run of free slots for each type and size. */
typedef struct weft_gc_run {
    char *next, *end;
} weft_gc_run;
enum { WEFT_GC_RUNS_PER_TYPE = 64, WEFT_GC_LARGEST_INLINE = 256 };

/* The fast path alone: it is NULL whenever a call would be needed.
 * Only self's own task; never waits or collects. */
static inline void *weft_gc_try_new(weft_task *self, weft_gc_type type, size_t size) {
    weft_gc_run *runs = (weft_gc_run *)((weft_task_head *)self)->heap;
    if (__builtin_expect(runs && type < WEFT_GC_MAX_TYPES && size - 1 < WEFT_GC_LARGEST_INLINE,
                         1)) {
        weft_gc_run *run = &runs[type * WEFT_GC_RUNS_PER_TYPE + (size - 1) / 16];
        char *object = run->next;
        if (__builtin_expect(object != run->end, 1)) {
            char *next = object + (size + 15) / 16 * 16;
            /* A stop must find the object in a register by the time that the run has passed it. */
            __asm__ volatile("" : "+r"(object));
            *(char *volatile *)&run->next = next;
            __asm__ volatile("" : "+r"(object) : : "memory");
            if (!object) __builtin_unreachable();
            return object;
        }
    }
    return NULL;
}

/* weft_gc_alloc_typed in a few instructions. self is weft_self(), and stays right when the task
 * changes thread. Both must be called on the task's own stack.
 * Only self's own task; may collect. */
static inline void *weft_gc_new(weft_task *self, weft_gc_type type, size_t size) {
    void *object = weft_gc_try_new(self, type, size);
    return __builtin_expect(object != NULL, 1) ? object : weft_gc_alloc_typed(type, size);
}

/* ---- The write barrier, for types that promise it. An object may turn old at any instruction, so
 * the only pointer that may be stored without it is one held since before the object was made. ----
 */

/* A byte for each 512 of memory, for the inline form. */
typedef struct weft_gc_card_table {
    unsigned char *cards;
    uintptr_t mask;
} weft_gc_card_table;
WEFT_API weft_gc_card_table weft_gc_cards;

/* Notes a change that weft_gc_store cannot make, after it was made and in the same critical
 * bracket. The address is that of the changed word. With a trace function it may be any in the
 * object, and the change may be to memory elsewhere that the function reads.
 * Any attached thread; never waits or collects. */
static inline void weft_gc_changed(const void *address) {
    __asm__ volatile("" : : : "memory");
    unsigned char *card = &weft_gc_cards.cards[((uintptr_t)address >> 9) & weft_gc_cards.mask];
    if (!__atomic_load_n(card, __ATOMIC_RELAXED)) __atomic_store_n(card, 1, __ATOMIC_RELAXED);
}

/* Stores a pointer, or any word, in the aligned slot of an object. It is a plain store: a thread
 * that races to read it may find a new object still zero, unless a release fence came first.
 * Any attached thread; never waits or collects. */
static inline void weft_gc_store(void *slot, const void *value) {
    __builtin_memcpy(slot, &value, sizeof value);
    weft_gc_changed(slot);
    __asm__ volatile("" : : "r"(value) : "memory"); /* until then, only this keeps it alive */
}

/* memmove into an object, through the barrier. Any attached thread; never waits or collects. */
WEFT_API void weft_gc_copy(void *destination, const void *source, size_t size);

/* ---- The critical bracket. No collection starts or stops the task inside it, so a trace function
 * never sees half of an update of several words. It nests, must be short, and may call Weft only to
 * allocate, for the barrier and for weft_gc_disable. A collection that its allocations made due
 * runs as it ends; at heap_limit they give NULL without one. ---- */

/* Opens the bracket. Only self's own task; never waits or collects. */
static inline void weft_gc_critical_begin(weft_task *self) {
    weft_task_head *head = (weft_task_head *)self;
    __atomic_store_n(&head->critical, __atomic_load_n(&head->critical, __ATOMIC_RELAXED) + 1,
                     __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* Closes it. Only self's own task; may collect. */
static inline void weft_gc_critical_end(weft_task *self) {
    weft_task_head *head = (weft_task_head *)self;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_store_n(&head->critical, __atomic_load_n(&head->critical, __ATOMIC_RELAXED) - 1,
                     __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__builtin_expect(__atomic_load_n(&head->stop_put_off, __ATOMIC_RELAXED), 0))
        weft_gc_safepoint();
}

/* The barrier again, for hosts that call through an FFI.
 * Any attached thread; never waits or collects. */
WEFT_API void weft_gc_store_ffi(void *slot, const void *value);
WEFT_API void weft_gc_changed_ffi(const void *address);

/* weft_gc_critical_begin, in the same way. Only self's own task; never waits or collects. */
WEFT_API void weft_gc_critical_begin_ffi(weft_task *self);

/* weft_gc_critical_end, in the same way. Only self's own task; may collect. */
WEFT_API void weft_gc_critical_end_ffi(weft_task *self);

/* ---- Hooks. ---- */

typedef struct weft_gc_event {
    size_t size;       /* of this struct, which may grow */
    bool full;         /* or else it looks only at young objects */
    uint64_t stop_ns;  /* after: until every thread had stopped */
    uint64_t pause_ns; /* after: until they could run again, stop_ns included */
    size_t live_bytes; /* after: old objects count as alive unless it was full */
} weft_gc_event;

typedef struct weft_gc_hooks {
    size_t size; /* sizeof(weft_gc_hooks); each function is optional */
    void (*roots)(weft_gc_tracer *tracer, void *arg);
    /* On the collecting thread, outside the pause. They may lock and use malloc, but call Weft only
     * for counters, the clock, roots, handles and objects. A lock that they take must not be held
     * while allocating. */
    void (*before)(const weft_gc_event *event, void *arg);
    void (*after)(const weft_gc_event *event, void *arg);
    void *arg; /* not a root */
} weft_gc_hooks;

/* The struct is copied, and known by its address. Once removing returns, no hook of it is running.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_add_hooks(const weft_gc_hooks *hooks);
WEFT_API int weft_gc_remove_hooks(const weft_gc_hooks *hooks);

/* ---- Where the memory is. ---- */

/* Collects, then calls report for each type that has live objects. WEFT_GC_OPAQUE comes once for
 * each kind of them, with its name. Any thread; may collect. */
WEFT_API int weft_gc_census(void (*report)(weft_gc_type type, const char *name, size_t objects,
                                           size_t bytes, void *arg),
                            void *arg);
