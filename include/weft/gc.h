/* Garbage collection. Objects never move, and are aligned to 16 bytes.
 *
 * Roots: the stacks and registers of tasks and attached threads; the static data of the executable
 * and of each loaded library that links Weft (the "static_roots" setting also takes all or none);
 * added ranges; and values that Weft holds for you (arguments, results, channels, task-locals).
 * Thread-locals and malloc memory are not roots. A word that may be a pointer is ANDed with the
 * "pointer_mask" setting, for NaN-boxing hosts, and may point anywhere inside an object. */
#pragma once
#include <weft/api.h>

/* Both may collect, and give NULL when out of memory. */
WEFT_API void *weft_gc_alloc(size_t size);      /* zeroed; any word may be a pointer */
WEFT_API void *weft_gc_alloc_data(size_t size); /* not zeroed; holds no pointers */

/* Adding a range with the same begin again changes its size. */
WEFT_API int weft_gc_add_roots(void *begin, size_t size);
WEFT_API int weft_gc_remove_roots(void *begin);

/* A full collection. */
WEFT_API void weft_gc_collect(void);

/* Needed in long loops only where the stop signal is off, or under ThreadSanitizer. */
WEFT_API void weft_gc_safepoint(void);

/* A code or device pointer does not keep its owner alive: call this after its last use. */
WEFT_API void weft_gc_keep_alive(const void *object);

/* Reports memory that objects took (positive) or gave back (negative) outside the heap. It counts
 * towards the next collection, but this call never collects or waits. */
WEFT_API void weft_gc_count_outside(ptrdiff_t bytes);

/* fn runs once, on a finalizer task, some time after object has become unreachable. Finalizers are
 * unordered, and cycles are finalized. All that the object reaches is still valid; weak references
 * to it are cleared first and stay so. arg is kept alive but does not keep the object alive.
 * So an arg that only this holds dies along with the object.
 * Until it starts, registering again replaces the finalizer, and a NULL fn removes it. */
WEFT_API int weft_gc_finalize(void *object, void (*fn)(void *object, void *arg), void *arg);

/* Waits until the finalizers that are due have run. WEFT_EBUSY inside one. */
WEFT_API int weft_gc_wait_finalizers(void);

typedef struct weft_gc_weak weft_gc_weak;              /* itself collected */
WEFT_API weft_gc_weak *weft_gc_weak_new(void *object); /* NULL on failure */
WEFT_API void *weft_gc_weak_get(weft_gc_weak *weak);   /* NULL once the object has gone */
