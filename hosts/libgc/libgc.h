/* What the files of this library share. Any thread may call these functions.
 *
 * The library is a libgc.so.1 that implements the Boehm collector's interface (abi.h) on Weft's
 * public API. Programs need not call GC_init: a thread's first allocation starts the library and
 * attaches the thread. Every call that may collect lies between libgc_enter and libgc_leave. */
#pragma once
#include "hosts/libgc/abi.h"
#include <stdatomic.h>
#include <weft.h>

/* ---- start.c ---- */

/* Ends the process, since libgc's functions have no way to report most errors. */
__attribute__((noreturn, format(printf, 1, 2))) void libgc_fail(const char *format, ...);
/* libgc_fail with weft_last_error, unless `error` is 0 */
void libgc_check(int error, const char *doing);
void libgc_warn(const char *text);

/* The lock that guards the lists of root ranges and of threads' results. Nothing may be allocated
 * from the collected heap under it. */
void libgc_lock(void);
void libgc_unlock(void);

/* libgc_start runs once, and calls the other start functions in this order. */
void libgc_start(void);
void libgc_settings_start(void);
void libgc_allocate_start(void);
void libgc_collect_start(void);
void libgc_roots_start(void);
void libgc_finalize_start(void);
void libgc_usage_start(void);

/* ---- threads.c ---- */

/* A thread's cache of freed objects (allocate.c): up to LIBGC_CACHE_DEPTH for each of the types
 * WEFT_GC_CONSERVATIVE and WEFT_GC_DATA, and each size that is allocated inline. */
enum { LIBGC_STEP = 16, LIBGC_SIZES = WEFT_GC_LARGEST_INLINE / LIBGC_STEP, LIBGC_CACHE_DEPTH = 64 };
typedef void *libgc_cache[2][LIBGC_SIZES][LIBGC_CACHE_DEPTH];

typedef struct libgc_thread {
    weft_task *self; /* before the thread attaches, a dummy whose inline allocations all fail */
    libgc_cache *cache;
    uint8_t cache_counts[2][LIBGC_SIZES];
    char *low, *high; /* the bounds of the thread's own stack; NULL until it attaches */
    void **bottom;    /* points to the word that holds the high end of the current stack */
    void *own_bottom; /* that word, except on the main thread, which uses GC_stackbottom */
    bool sets_bottom_late;
    bool wants_cache, finalizing;
} libgc_thread;

extern _Thread_local libgc_thread libgc_this;

/* The Boehm collector stops threads with this signal, so programs leave it alone. */
enum { LIBGC_STOP_SIGNAL = SIGPWR };

/* Starts the library and attaches the thread if need be. Returns true if a collection would scan
 * the current stack, and false in a handler on the alternate signal stack. On any other stack it
 * ends the process. */
bool libgc_stack_is_scanned(void);

bool libgc_is_on_alternate_stack(void);

/* ---- The rest. ---- */

/* Disables collection from an attached thread on the alternate signal stack. Unlike a plain
 * weft_gc_disable, this also cancels a collection that is waiting for the thread to stop. */
void libgc_disable_in_handler(void);

extern atomic_int libgc_applied_no_dls;
void libgc_apply_no_dls(void);
size_t libgc_heap_minimum(void);

bool libgc_is_in_added_root(const void *address);

extern atomic_bool libgc_finalizers_may_be_due;
void libgc_run_due_finalizers(void);

/* Call these around anything that may collect. libgc_enter returns true if it has disabled
 * collection, and libgc_leave takes that result. Entering also runs due finalizers, and applies
 * GC_no_dls, which programs assign to at any time. */
static inline bool libgc_enter(void) {
    char *here = __builtin_frame_address(0);
    if ((here < libgc_this.low || here >= libgc_this.high) && !libgc_stack_is_scanned()) {
        libgc_disable_in_handler();
        return true;
    }
    if (GC_no_dls != libgc_applied_no_dls) libgc_apply_no_dls();
    if (libgc_finalizers_may_be_due) libgc_run_due_finalizers();
    return false;
}

static inline void libgc_leave(bool disabled_gc) {
    if (disabled_gc) weft_gc_enable();
}
