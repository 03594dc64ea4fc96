/* Running something once: a mutex, and a word that is 0, the task that is running it, or DONE. */
#include "sched/mutex.h"
#include <stdatomic.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/task.h>

enum { DONE = 1 };

int weft_once_run(weft_once *once, int (*fn)(void *arg), void *arg) {
    if (!once || !fn) return weft_fail(WEFT_EINVAL, "it needs a weft_once and a function");
    _Atomic uintptr_t *progress = (_Atomic uintptr_t *)&once->state[1];
    if (*progress == DONE) return 0;
    int error = weft_thread_attach();
    if (error) return error;
    uintptr_t self = (uintptr_t)weft_self();
    if (*progress == self)
        return weft_fail(WEFT_EBUSY, "weft_once_run was called from its own function");

    weft_mutex *mutex = (weft_mutex *)&once->state[0];
    weft__mutex_lock(mutex, "once", NULL);
    if (*progress != DONE) {
        *progress = self;
        error = fn(arg);
        *progress = error ? 0 : DONE;
    }
    weft_mutex_unlock(mutex);
    return error;
}
