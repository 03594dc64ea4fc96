/* What the files of this library share. Any thread may call these. */
#pragma once
#include "hosts/libgc/abi.h"
#include <stdatomic.h>
#include <weft.h>

/* ---- start.c ---- */

/* Ends the process, since libgc's functions have no way to report most errors. */
__attribute__((noreturn, format(printf, 1, 2))) void libgc_fail(const char *format, ...);
void libgc_check(int error, const char *doing); /* the same with weft_last_error, unless it is 0 */
void libgc_warn(const char *text);

/* Over this library's lists. Nothing is allocated from the collected heap under it. */
void libgc_lock(void);
void libgc_unlock(void);

/* Once. It calls each file's share, in this order. */
void libgc_start(void);
void libgc_settings_start(void);
void libgc_allocate_start(void);
void libgc_collect_start(void);
void libgc_roots_start(void);
void libgc_finalize_start(void);
void libgc_usage_start(void);

/* ---- threads.c ---- */

/* allocate.c: for WEFT_GC_CONSERVATIVE and WEFT_GC_DATA, and each size of the inline form. */
enum { LIBGC_STEP = 16, LIBGC_SIZES = WEFT_GC_LARGEST_INLINE / LIBGC_STEP, LIBGC_SPARES = 64 };
typedef void *libgc_spares[2][LIBGC_SIZES][LIBGC_SPARES];

typedef struct libgc_thread {
    weft_task *self; /* until it attaches, one that has nothing to allocate from */
    libgc_spares *spares;
    uint8_t spare_counts[2][LIBGC_SIZES];
    char *low, *high; /* its own stack; NULL until it attaches */
    void **bottom;    /* the word that says where the stack that it is on ends */
    void *own_bottom; /* which is this one, except on the main thread */
    bool sets_bottom_late;
    bool wants_spares, finalizing;
} libgc_thread;

extern _Thread_local libgc_thread libgc_this;

/* The signal that libgc has, so programs leave it alone. */
enum { LIBGC_STOP_SIGNAL = SIGPWR };

/* Starts the library and attaches the thread if need be. False in a handler on the alternate signal
 * stack; it ends the process on any other stack that a collection would not scan. */
bool libgc_stack_is_scanned(void);

bool libgc_is_on_alternate_stack(void);

/* ---- The rest. ---- */

/* For an attached thread on the alternate stack: weft_gc_disable, which also calls off a collection
 * that is waiting for the thread to stop. */
void libgc_hold_off(void);

extern atomic_int libgc_applied_no_dls;
void libgc_apply_no_dls(void);
size_t libgc_heap_minimum(void);

bool libgc_is_in_added_root(const void *address);

extern atomic_bool libgc_finalizers_may_be_due;
void libgc_run_due_finalizers(void);

/* These go around anything that may collect. Entering returns whether it has held collections off.
 * Programs assign to GC_no_dls at any time. */
static inline bool libgc_enter(void) {
    char *here = __builtin_frame_address(0);
    if ((here < libgc_this.low || here >= libgc_this.high) && !libgc_stack_is_scanned()) {
        libgc_hold_off();
        return true;
    }
    if (GC_no_dls != libgc_applied_no_dls) libgc_apply_no_dls();
    if (libgc_finalizers_may_be_due) libgc_run_due_finalizers();
    return false;
}

static inline void libgc_leave(bool held_off) {
    if (held_off) weft_gc_enable();
}
