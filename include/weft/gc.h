/* Garbage collection. Objects never move, and are aligned to 16 bytes.
 *
 * Roots: the stacks and registers of tasks and attached threads; the static data of the executable
 * and of each loaded library that links Weft (the "static_roots" setting also takes all or none);
 * added ranges; and values that Weft holds for you (arguments, results, channels, task-locals).
 * Thread-locals and malloc memory are not roots. A word that may be a pointer is ANDed with the
 * "pointer_mask" setting, for NaN-boxing hosts, and may point anywhere inside an object. */
#pragma once
#include <weft/api.h>

/* A zeroed object in which any word may be a pointer, or NULL when out of memory.
 * Any thread; may collect. */
WEFT_API void *weft_gc_alloc(size_t size);

/* The same for one that is not zeroed, and holds no pointers. Any thread; may collect. */
WEFT_API void *weft_gc_alloc_data(size_t size);

/* The object, or else a copy of the same type, even when it shrinks. A copy has only the contents:
 * no larger alignment, finalizer, handle, weak reference, link or tied cfunction. What is added is
 * zeroed, except in data objects. Failure gives NULL and leaves the object as it was.
 * It always fails for an opaque object. With a NULL object it is weft_gc_alloc.
 * Any attached thread; may collect. */
WEFT_API void *weft_gc_realloc(void *object, size_t size);

/* Optional: gives back an object that nothing will use again, so that this thread's allocations can
 * reuse its memory before the next collection. It must have no finalizer, handle, weak reference,
 * tied cfunction, or link to it or in it. NULL is ignored. WEFT_EINVAL means that no object starts
 * there or that it is opaque, but freeing twice may go unnoticed.
 * Any attached thread; never waits or collects. */
WEFT_API int weft_gc_free(void *object);

/* The start and the usable size of the object around an address: NULL and 0 outside the heap. An
 * address in the heap where no object is alive may give either answer.
 * Any thread; never waits or collects. */
WEFT_API void *weft_gc_base(const void *address);
WEFT_API size_t weft_gc_size(const void *address);

/* Counted handles: an object is a root while it has been retained more often than released.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_retain(void *object);
WEFT_API int weft_gc_release(void *object);

/* The memory stays the caller's, and must be readable until it is removed. Adding a range with the
 * same begin again changes its size.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_add_roots(void *begin, size_t size);
WEFT_API int weft_gc_remove_roots(void *begin);

/* A full collection, unless collection is held off. Any thread; may collect. */
WEFT_API void weft_gc_collect(void);

/* A collection of only what is new since the last one. Others count as alive.
 * Any thread; may collect. */
WEFT_API void weft_gc_collect_young(void);

/* Between these there is no collection on any thread, so the heap grows up to its limit. They nest.
 * Enabling once too often gives WEFT_EINVAL.
 * Any thread; never waits or collects. */
WEFT_API void weft_gc_disable(void);
WEFT_API int weft_gc_enable(void);

/* Needed in long loops only where the stop signal is off, or under ThreadSanitizer.
 * Any thread; may collect. */
WEFT_API void weft_gc_safepoint(void);

/* A code or device pointer does not keep its owner alive: call this after its last use.
 * Any thread; never waits or collects. */
WEFT_API void weft_gc_keep_alive(const void *object);

/* Reports memory that objects took (positive) or gave back (negative) outside the heap. It counts
 * towards the next collection.
 * Any thread; never waits or collects. */
WEFT_API void weft_gc_count_outside(ptrdiff_t bytes);

/* malloc, realloc and free for memory that is counted so. The caller owns it, and it is not a root.
 * Only these may resize or free it, and they take NULL as C's do.
 * Any thread; never waits or collects. */
WEFT_API void *weft_malloc(size_t size);
WEFT_API void *weft_realloc(void *memory, size_t size);
WEFT_API void weft_free(void *memory);

/* fn runs once, on a finalizer task, some time after object has become unreachable. Finalizers are
 * unordered, and cycles are finalized. All that the object reaches is still valid; weak references
 * to it are cleared first and stay so. arg is kept alive but does not keep the object alive. So an
 * arg that only this holds dies along with the object. Until it starts, registering again replaces
 * the finalizer, and a NULL fn removes it.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_finalize(void *object, void (*fn)(void *object, void *arg), void *arg);

/* Due finalizers that the host runs itself, on a thread of its choice. */
typedef struct weft_gc_queue weft_gc_queue;

/* notify, if any, is called on the finalizer task when more have become due. The caller owns the
 * queue until weft_gc_queue_free, and until then arg is a root.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_queue_new(weft_gc_queue **queue, void (*notify)(void *arg), void *arg);

/* Runs those that are due, and returns how many. Any thread; may wait and collect. */
WEFT_API size_t weft_gc_queue_run(weft_gc_queue *queue);

/* Drops all its finalizers, due or not. Nobody may be running it or be inside its notify. NULL is
 * ignored.
 * Any thread; may wait. */
WEFT_API void weft_gc_queue_free(weft_gc_queue *queue);

typedef struct weft_gc_finalize_options {
    size_t size;          /* sizeof(weft_gc_finalize_options) */
    weft_gc_queue *queue; /* NULL: the finalizer task */
    /* What the object reaches is not finalized until a collection after this finalizer has run. So
     * a cycle through the object is never finalized, unless it only points at itself. */
    bool ordered;
    void **replaced; /* if not NULL, gets the arg of the finalizer that this replaces, or NULL */
} weft_gc_finalize_options;

/* The same with options. Any thread; never waits or collects. */
WEFT_API int weft_gc_finalize_with(void *object, void (*fn)(void *object, void *arg), void *arg,
                                   const weft_gc_finalize_options *options);

/* Waits until the finalizers that are due have run, those in queues aside. WEFT_EBUSY inside one.
 * Any thread; may wait. */
WEFT_API int weft_gc_wait_finalizers(void);

typedef struct weft_gc_weak weft_gc_weak; /* itself collected */

/* NULL on failure. Any attached thread; may collect. */
WEFT_API weft_gc_weak *weft_gc_weak_new(void *object);

/* NULL once the object has gone. Any attached thread; never waits or collects. */
WEFT_API void *weft_gc_weak_get(weft_gc_weak *weak);

/* Sets the word at link to zero when the object goes, as a weak reference is cleared. The word may
 * be anywhere and hold anything, but a plain pointer in a root or a scanned object keeps the object
 * alive. A link ends then, or when an object that holds the word is collected, or on removing it;
 * the word must last until it ends. Adding it again changes its object.
 * Any attached thread; never waits or collects. */
WEFT_API int weft_gc_add_link(void **link, void *object);
WEFT_API int weft_gc_remove_link(void **link);

/* An entry of a weak-keyed table, itself collected. It keeps its value alive only while something
 * else keeps its key alive, even if the value points at the key. */
typedef struct weft_gc_ephemeron weft_gc_ephemeron;

/* NULL on failure. Any attached thread; may collect. */
WEFT_API weft_gc_ephemeron *weft_gc_ephemeron_new(void *key, void *value);

/* The key, and the value if value is not NULL. Both are NULL once the key has gone.
 * Any attached thread; never waits or collects. */
WEFT_API void *weft_gc_ephemeron_get(weft_gc_ephemeron *ephemeron, void **value);

/* Collects, and writes a path from a root to the reference's object as lines of text, cut to fit.
 * It takes a weak reference because a pointer would itself keep the object alive. WEFT_ECLOSED if
 * the object has gone.
 * Any thread; may collect. */
WEFT_API int weft_gc_why_alive(weft_gc_weak *weak, char *text, size_t size);
