/* Running something once: a mutex, and a word that is 0, the task that is running it, or DONE. */
#include "sched/sync/lock.h"
#include <stdatomic.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/task.h>

enum { DONE = 1 };

static _Atomic uintptr_t *progress_of(weft_once *once) {
    return (_Atomic uintptr_t *)&once->state[1];
}

static weft_mutex *mutex_of(weft_once *once) { return (weft_mutex *)&once->state[0]; }

/* As with std::call_once, an exception that leaves the function lets the next caller try. */
static void unlock(weft_once *const *once) {
    if (*progress_of(*once) != DONE) *progress_of(*once) = 0;
    weft_mutex_unlock(mutex_of(*once));
}

int weft_once_run(weft_once *once, int (*fn)(void *arg), void *arg) {
    if (!once || !fn) return weft_fail(WEFT_EINVAL, "it needs a weft_once and a function");
    _Atomic uintptr_t *progress = progress_of(once);
    if (*progress == DONE) return 0;
    int error = weft_thread_attach();
    if (error) return error;
    uintptr_t self = (uintptr_t)weft_self();
    if (*progress == self)
        return weft_fail(WEFT_EBUSY, "weft_once_run was called from its own function");

    __attribute__((cleanup(unlock))) weft_once *locked = once;
    weft__mutex_lock(mutex_of(locked), "once", NULL);
    if (*progress == DONE) return 0;
    *progress = self;
    error = fn(arg);
    if (!error) *progress = DONE;
    return error;
}
