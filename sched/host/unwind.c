/* Saving a task's state at a `try`, and restoring it. A state counts from where the running
 * coroutine was resumed, so it stays right when another task resumes that. */
#include "sched/host/resume_frame.h"
#include "sched/parallel/fork_join.h"
#include "sched/run/cancel.h"
#include "sched/thread/unwind_barrier.h"
#include <string.h>
#include <weft/error.h>
#include <weft/host.h>

typedef struct saved {
    const weft__stack *stack;
    const weft__unwind_barrier *fence;
    uint64_t forks;
    weft__depths depths;
} saved;

_Static_assert(sizeof(saved) <= sizeof(weft_state), "a state must fit the host's record");

/* With a sign of -1, it takes off the resumer's share, or else the pin of a thread's own task,
 * which a task gains by forking the process. */
static weft__depths shift(weft__depths depths, const weft_task *self, int sign) {
    const weft__depths *base = self->host.resume
                                   ? &self->host.resume->depths
                                   : &(weft__depths){.pins = self == self->thread->own};
    depths.pins += sign * base->pins;
    depths.host_pins += sign * base->host_pins;
    depths.calls += sign * base->calls;
    depths.shields += sign * base->shields;
    depths.critical += sign * base->critical;
    for (int index = 0; index < WEFT__SCOPE_KINDS; index++)
        depths.scopes[index] += sign * base->scopes[index];
    return depths;
}

int weft_state_save(weft_state *state) {
    if (!state) return weft_fail(WEFT_EINVAL, "there is no place for the state");
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    uint64_t forks = weft__forks_mark(self);
    weft__leave(self);
    saved now = {self->stack, self->barrier.record, forks, shift(weft__depths_of(self), self, -1)};
    memcpy(state, &now, sizeof now);
    return 0;
}

static void undo(weft_task *self, weft__depths wanted, uint64_t forks) {
    if ((int)self->head.critical > wanted.critical)
        weft__relaxed_store_plain(&self->head.critical,
                                  wanted.critical); /* for this thread's stop signal */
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

/* Out of line, so that it can tell where its caller's frame ends. */
__attribute__((noinline)) int weft_state_restore(const weft_state *state) {
    if (!state) return weft_fail(WEFT_EINVAL, "there is no state to restore");
    saved then;
    memcpy(&then, state, sizeof then);
    weft_task *self = weft__task_self();
    if (self) weft__check_for_longjmp(self);
    if (!self || then.stack != self->stack)
        return weft_fail(WEFT_EINVAL, "the state is not of this task or coroutine, and a jump must "
                                      "not leave either");
    if (then.fence != self->barrier.record)
        return weft_fail(WEFT_EINVAL, "a jump must not leave %s",
                         self->barrier.record ? self->barrier.what : "a frame that has returned");
    if (weft__forks_lie_below(self, __builtin_dwarf_cfa()))
        return weft_fail(WEFT_EINVAL, "a jump has passed the frame of a fork that was not joined; "
                                      "restore the state before such a jump");
    uint64_t forks = self->host.resume && self->host.resume->forks_shared > then.forks
                         ? self->host.resume->forks_shared
                         : then.forks;
    undo(self, shift(then.depths, self, 1), forks);
    return 0;
}
