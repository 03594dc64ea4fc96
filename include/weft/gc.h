/* Garbage collection. Objects never move, and are aligned to 16 bytes.
 *
 * Roots: the stacks and registers of tasks and attached threads; the static data of the executable
 * and of each loaded library that links Weft (the "static_roots" setting also takes all or none);
 * added ranges; and values that Weft holds for you (arguments, results, channels, task-locals).
 * Thread-locals and malloc memory are not roots. A word that may be a pointer is ANDed with the
 * "pointer_mask" setting, for NaN-boxing hosts, and may point anywhere inside an object. */
#pragma once
#include <weft/chan.h>

/* A zeroed object in which any word may be a pointer, or NULL when out of memory.
 * Any thread; may collect. */
WEFT_API void *weft_gc_alloc(size_t size);

/* An object that holds no pointers and is not zeroed, or NULL. Any thread; may collect. */
WEFT_API void *weft_gc_alloc_data(size_t size);

/* Resizes an object. The result is the object itself or a copy of the same type, and may be a copy
 * even when shrinking. A copy has only the contents: it inherits no larger alignment, finalizer,
 * weft_gc_retain count, weak reference, link or tied cfunction. Added bytes are zeroed, except in
 * data objects. After a copy the old object stays, until it is collected or freed. Failure gives
 * NULL and leaves the object as it was. It always fails for an opaque object. With a NULL object it
 * is weft_gc_alloc.
 * Any attached thread; may collect. */
WEFT_API void *weft_gc_realloc(void *object, size_t size);

/* Optional: frees an object that nothing will use again, so that this thread's allocations can
 * reuse its memory before the next collection. The object must not be retained, nor have a
 * finalizer, a weak reference, a tied cfunction, or a link to it or in it. NULL is ignored.
 * WEFT_EINVAL means that no object starts there or that it is opaque, but freeing twice may go
 * unnoticed.
 * Any attached thread; never waits or collects. */
WEFT_API int weft_gc_free(void *object);

/* The start and the usable size of the object that contains an address; NULL and 0 outside the
 * heap. An address in the heap where no object is alive may give either answer.
 * Any thread; never waits or collects. */
WEFT_API void *weft_gc_base(const void *address);
WEFT_API size_t weft_gc_size(const void *address);

/* The bytes in use now: those that the last collection kept, and those allocated since. The calling
 * thread's allocations count at once, and other threads' once they have filled some pages. Freeing
 * a small object does not lower the count. Any thread; never waits or collects. */
WEFT_API size_t weft_gc_used_bytes(void);

/* An object is a root while it has been retained more often than released.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_retain(void *object);
WEFT_API int weft_gc_release(void *object);

/* Adds or removes a range of memory as a root. The memory stays the caller's, and must be readable
 * until it is removed. Adding a range with the same begin again changes its size.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_add_roots(void *begin, size_t size);
WEFT_API int weft_gc_remove_roots(void *begin);

/* Zeroed memory that is a root until weft_gc_free_root, or NULL. alignment is a power of two, or 0
 * for that of malloc. Freeing NULL does nothing.
 * Any thread; never waits or collects. */
WEFT_API void *weft_gc_malloc_root(size_t size, size_t alignment);
WEFT_API void weft_gc_free_root(void *memory);

/* For a smart pointer that retains only where it must. True means that a pointer at this address is
 * found for as long as the memory is in use: it is in an object from weft_gc_alloc, or on the
 * calling task's stack. It may return false for other memory that is scanned, such as static data.
 * Any thread; never waits or collects. */
WEFT_API bool weft_gc_scans(const void *address);

/* Runs a full collection, unless collection is disabled. Any thread; may collect. */
WEFT_API void weft_gc_collect(void);

/* Runs a young collection, which frees only objects made since the last collection.
 * Any thread; may collect. */
WEFT_API void weft_gc_collect_young(void);

/* Between these there is no collection on any thread, so the heap grows up to its limit. They nest.
 * Enabling once too often gives WEFT_EINVAL.
 * Any thread; never waits or collects. */
WEFT_API void weft_gc_disable(void);
WEFT_API int weft_gc_enable(void);

/* Lets a pending collection stop this thread. Long loops need it only when "stop_signal" is off, or
 * under ThreadSanitizer if they are not instrumented.
 * Any thread; may collect. */
WEFT_API void weft_gc_safepoint(void);

/* Keeps the object alive up to this call. Put it after the last use of something that the object
 * owns, such as a cfunction or a device address, since those do not keep their owner alive.
 * Any thread; never waits or collects. */
WEFT_API void weft_gc_keep_alive(const void *object);

/* Reports memory that objects took (positive) or gave back (negative) outside the heap. It counts
 * towards the next collection.
 * Any thread; never waits or collects. */
WEFT_API void weft_gc_count_outside(ptrdiff_t bytes);

/* malloc, realloc and free for memory that counts towards the next collection. The caller owns the
 * memory, and it is not a root. Only these functions may resize or free it, and they treat NULL as
 * C's do.
 * Any thread; never waits or collects. */
WEFT_API void *weft_malloc(size_t size);
WEFT_API void *weft_realloc(void *memory, size_t size);
WEFT_API void weft_free(void *memory);

/* fn(object, arg) runs once, on the finalizer task, some time after object has become unreachable.
 * Finalizers are unordered, and cycles are finalized. Everything that the object reaches is still
 * valid in fn, but weak references to the object have been cleared for good.
 *
 * arg stays alive until fn has run, but a pointer from arg does not keep the object alive. If
 * nothing else reaches arg, it becomes unreachable together with the object. Until fn starts,
 * registering again replaces the finalizer, and a NULL fn removes it.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_finalize(void *object, void (*fn)(void *object, void *arg), void *arg);

/* A queue of due finalizers that the host runs itself, on a thread of its choice. */
typedef struct weft_gc_queue weft_gc_queue;

/* notify, if not NULL, is called on the finalizer task when more of the queue's finalizers have
 * become due. The caller owns the queue until weft_gc_queue_free, and until then arg is a root.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_queue_new(weft_gc_queue **queue, void (*notify)(void *arg), void *arg);

/* How many finalizers are due. It may count some that have been removed since.
 * Any thread; never waits or collects. */
WEFT_API size_t weft_gc_queue_due(weft_gc_queue *queue);

/* Runs the due finalizers, and returns how many. Any thread; may wait and collect. */
WEFT_API size_t weft_gc_queue_run(weft_gc_queue *queue);

/* Frees the queue and drops all its finalizers, due or not. No weft_gc_queue_run or notify of this
 * queue may be under way. NULL is ignored.
 * Any thread; may wait. */
WEFT_API void weft_gc_queue_free(weft_gc_queue *queue);

typedef struct weft_gc_finalize_options {
    size_t size;          /* sizeof(weft_gc_finalize_options) */
    weft_gc_queue *queue; /* NULL: the finalizer task */
    /* Objects that this object reaches are not finalized until a collection after this finalizer
     * has run. So a cycle through the object is never finalized, unless the object only points at
     * itself. */
    bool ordered;
    void **replaced; /* if not NULL, gets the arg of the finalizer that this replaces, or NULL */
} weft_gc_finalize_options;

/* weft_gc_finalize with options. Any thread; never waits or collects. */
WEFT_API int weft_gc_finalize_with(void *object, void (*fn)(void *object, void *arg), void *arg,
                                   const weft_gc_finalize_options *options);

/* Waits until all due finalizers have run, except those in a weft_gc_queue. WEFT_EBUSY inside a
 * finalizer.
 * Any thread; may wait. */
WEFT_API int weft_gc_wait_finalizers(void);

/* A queue that finalizes its objects with one function, last in, first out: those that a collection
 * finds dead together run in the reverse order of their registration, after those of earlier
 * collections. It costs much less than weft_gc_finalize, but an entry cannot be removed. */
typedef struct weft_gc_lifo weft_gc_lifo;

/* The caller owns the queue until weft_gc_lifo_close, and until then arg is a root.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_lifo_new(weft_gc_lifo **queue, void (*fn)(void *object, void *arg), void *arg);

/* fn(object, arg) runs once for each such call, as a finalizer does, and independently of the
 * object's other finalizers. WEFT_ECLOSED while the queue is being closed.
 * Any thread; never waits or collects. */
WEFT_API int weft_gc_lifo_add(weft_gc_lifo *queue, void *object);

/* Runs fn for the objects that are due, and returns how many. Any thread; may wait and collect. */
WEFT_API size_t weft_gc_lifo_run(weft_gc_lifo *queue);

/* The same, and then runs fn for all the other objects, newest first, although they may be alive.
 * The queue is freed as the last call that is running it returns, so fn may call this too. If fn
 * throws an exception, close the queue again. NULL is ignored. Any thread; may wait and collect. */
WEFT_API size_t weft_gc_lifo_close(weft_gc_lifo *queue);

typedef struct weft_gc_weak weft_gc_weak; /* itself collected */

/* NULL on failure. Any attached thread; may collect. */
WEFT_API weft_gc_weak *weft_gc_weak_new(void *object);

/* A long weak reference is cleared only when no finalizer can reach the object any more, so it
 * lasts until the object's own finalizer has run. NULL on failure.
 * Any attached thread; may collect. */
WEFT_API weft_gc_weak *weft_gc_long_weak_new(void *object);

/* The object, or NULL once it has died. Any attached thread; never waits or collects. */
WEFT_API void *weft_gc_weak_get(weft_gc_weak *weak);

/* A disappearing link: the word at link is set to zero when the object dies, as a weak reference is
 * cleared. The word may be anywhere and hold anything, but a plain pointer in a root or a scanned
 * object keeps the object alive. The word must stay valid until it is cleared, the link is removed,
 * or a collected object that contains the word dies. Adding the same link again changes its object.
 * Any attached thread; never waits or collects. */
WEFT_API int weft_gc_add_link(void **link, void *object);
WEFT_API int weft_gc_remove_link(void **link);

/* A link that is cleared when a long weak reference would be.
 * Any attached thread; never waits or collects. */
WEFT_API int weft_gc_add_long_link(void **link, void *object);

/* The object of the link at that word, or NULL if the word is not a link, or no longer.
 * Any attached thread; never waits or collects. */
WEFT_API void *weft_gc_link_object(void **link);

/* An entry of a weak-keyed table, itself collected. It keeps its value alive only while something
 * else keeps its key alive, even if the value points at the key. */
typedef struct weft_gc_ephemeron weft_gc_ephemeron;

/* NULL on failure. Any attached thread; may collect. */
WEFT_API weft_gc_ephemeron *weft_gc_ephemeron_new(void *key, void *value);

/* Returns the key, and sets *value unless value is NULL. Both are NULL once the key has died.
 * Any attached thread; never waits or collects. */
WEFT_API void *weft_gc_ephemeron_get(weft_gc_ephemeron *ephemeron, void **value);

/* A channel that is a collected object, and keeps its values alive only while it is alive itself.
 * It needs no weft_chan_free. A task that waits on it keeps it alive. NULL on failure.
 * Any attached thread; may collect. */
WEFT_API weft_chan *weft_gc_chan_new(size_t capacity);

/* Collects, and writes a path from a root to the reference's object as lines of text, cut to fit.
 * It takes a weak reference because a pointer would itself keep the object alive. WEFT_ECLOSED if
 * the object has gone, and WEFT_EBUSY while collection is held off.
 * Any thread; may collect. */
WEFT_API int weft_gc_why_alive(weft_gc_weak *weak, char *text, size_t size);

/* Writes the reachable objects, their pointers and the roots to a file, which Chrome's DevTools
 * open if its name ends in .heapsnapshot. It replaces only an earlier snapshot. The world is
 * stopped meanwhile, and nothing is freed. WEFT_EBUSY while collection is held off.
 * Any thread; may collect. */
WEFT_API int weft_gc_snapshot(const char *path);
