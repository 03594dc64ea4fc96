/* weft_state_save and weft_state_restore, for a host whose exceptions are longjmps.
 *
 * A jump skips the calls that would have ended pins, shields, scopes and forks. So a save records
 * how many of each the task has open, and a restore ends those that were begun since. Inside a
 * coroutine the counts are relative to the resume, so they stay right when another task resumes the
 * coroutine. */
#include "sched/host/resume_frame.h"
#include "sched/parallel/fork_join.h"
#include "sched/run/cancel.h"
#include "sched/thread/unwind_barrier.h"
#include <string.h>
#include <weft/error.h>
#include <weft/host.h>

/* It overlays the host's weft_state. */
typedef struct __attribute__((may_alias)) saved_state {
    const weft__stack *stack;
    const weft__unwind_barrier *barrier;
    uint64_t forks;      /* from weft__forks_mark */
    weft__depths depths; /* relative; see rebase */
} saved_state;

_Static_assert(sizeof(saved_state) <= sizeof(weft_state), "a state must fit the host's record");

/* Converts absolute depths to relative ones (a `sign` of -1), or back (1). In a coroutine the base
 * is the depths at the resume. Otherwise it is the permanent pin of a thread's own task, which a
 * task may gain between a save and a restore by calling fork(). */
static inline void rebase(weft__depths *depths, const weft_task *self, int sign) {
    if (!self->host.resume) {
        depths->pins += sign * (self == self->thread->own);
        return;
    }
    const weft__depths *base = &self->host.resume->depths;
    depths->pins += sign * base->pins;
    depths->host_pins += sign * base->host_pins;
    depths->calls += sign * base->calls;
    depths->shields += sign * base->shields;
    depths->critical += sign * base->critical;
    for (int index = 0; index < WEFT__SCOPE_KINDS; index++)
        depths->scopes[index] += sign * base->scopes[index];
}

/* The fields are written in place. Copying a struct that was just written field by field would
 * stall the processor for longer than all of this takes. */
int weft_state_save(weft_state *state) {
    if (!state) return weft_fail(WEFT_EINVAL, "there is no place for the state");
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    saved_state *saved = (saved_state *)state;
    saved->forks = weft__forks_mark(self);
    weft__leave(self);
    saved->stack = self->stack;
    saved->barrier = self->barrier.record;
    weft__depths_read(self, &saved->depths);
    rebase(&saved->depths, self, -1);
    return 0;
}

static void unwind_to(weft_task *self, weft__depths wanted, uint64_t forks) {
    /* Critical sections end first, since the joins below may wait. The store is atomic because the
     * stop signal's handler reads the count. */
    if ((int)self->head.critical > wanted.critical)
        weft__relaxed_store_plain(&self->head.critical, wanted.critical);
    int error;
    weft__enter(&error);
    weft__forks_join_since(self, forks);
    for (int index = 0; index < WEFT__SCOPE_KINDS; index++)
        while (self->state.scopes[index] > wanted.scopes[index] &&
               weft__scope_kinds[index]->end() == 0)
            continue;
    if ((int)self->cancel.shields > wanted.shields)
        weft__shield_change(self, wanted.shields - (int)self->cancel.shields);
    weft__calls_unwind(self, wanted.pins, wanted.host_pins, wanted.calls);
    weft__leave(self);
}

/* Out of line, so that __builtin_dwarf_cfa gives the lower end of its caller's frame. */
__attribute__((noinline)) int weft_state_restore(const weft_state *state) {
    if (!state) return weft_fail(WEFT_EINVAL, "there is no state to restore");
    saved_state saved;
    memcpy(&saved, state, sizeof saved);
    weft_task *self = weft__task_self();
    if (self) weft__check_for_longjmp(self);
    if (!self || saved.stack != self->stack)
        return weft_fail(WEFT_EINVAL, "the state is not of this task or coroutine, and a jump must "
                                      "not leave either");
    if (saved.barrier != self->barrier.record)
        return weft_fail(WEFT_EINVAL, "a jump must not leave %s",
                         self->barrier.record ? self->barrier.what : "a frame that has returned");
    if (weft__forks_lie_below(self, __builtin_dwarf_cfa()))
        return weft_fail(WEFT_EINVAL, "a jump has passed the frame of a fork that was not joined; "
                                      "restore the state before such a jump");
    /* Forks from before the latest resume are the resumer's, and must stay unjoined. */
    uint64_t forks = self->host.resume && self->host.resume->forks_mark > saved.forks
                         ? self->host.resume->forks_mark
                         : saved.forks;
    rebase(&saved.depths, self, 1);
    unwind_to(self, saved.depths, forks);
    return 0;
}
