/* Support for hosts that generate code. weft_jit_describe gives the offsets and constants that a
 * compiler needs to emit the fast paths of <weft/object.h>. weft_stop_world lets the host patch
 * code in a pause, and then makes every processor fetch its instructions anew. */
#include "base/os/code.h"
#include "base/os/once.h"
#include "base/os/thread.h"
#include "gc/heap/space.h"
#include "gc/init.h"
#include "sched/mutator.h"
#include "sched/pause.h"
#include <string.h>
#include <weft/error.h>
#include <weft/jit.h>
#include <weft/runtime.h>

static weft_jit described = {
    .runs_offset = offsetof(weft_task_head, heap),
    .critical_offset = offsetof(weft_task_head, critical),
    .put_off_offset = offsetof(weft_task_head, stop_put_off),
    .type_stride = WEFT_GC_RUNS_PER_TYPE * sizeof(weft_gc_run),
    .run_stride = sizeof(weft_gc_run),
    .next_offset = offsetof(weft_gc_run, next),
    .end_offset = offsetof(weft_gc_run, end),
    .granule = WEFT__GRANULE,
    .largest_inline = WEFT_GC_LARGEST_INLINE,
    .card_shift = WEFT__CARD_SHIFT,
    .safepoint_flag = (const volatile unsigned char *)&weft__world_stopping,
};

static void describe_cards(void) {
    described.card_mask = weft_gc_cards.mask;
    described.cards = weft_gc_cards.cards;
}

int weft_jit_describe(unsigned version, const weft_jit **description) {
    if (!description) return weft_fail(WEFT_EINVAL, "there is no place for the description");
    if (version != WEFT_JIT_VERSION)
        return weft_fail(WEFT_ENOTSUP,
                         "this library describes version %d of its fast paths, not %u",
                         WEFT_JIT_VERSION, version);
    int error = weft__subsystem_start(&weft__collector);
    if (error) return error;
    static weft__once once;
    weft__once_run(&once, describe_cards);
    *description = &described;
    return 0;
}

typedef struct patch {
    void (*fn)(void *arg);
    void *arg;
} patch;

static void apply(void *arg) {
    const patch *call = arg;
    call->fn(call->arg);
    weft__code_refetch();
}

static int allow_refetch(void) {
    int refusal = weft__code_allow_refetch();
    if (!refusal) return 0;
    return weft_fail(WEFT_ENOTSUP, "processors cannot be made to see changed code: membarrier: %s",
                     strerror(refusal));
}

int weft_stop_world(void (*fn)(void *arg), void *arg) {
    if (!fn) return weft_fail(WEFT_EINVAL, "weft_stop_world needs a function");
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    error = self->head.critical
                ? weft_fail(WEFT_EBUSY, "the world cannot be stopped inside the critical section")
                : allow_refetch();
    while (!error && !weft__world_pause(apply, &(patch){fn, arg})) weft__world_await_overdue();
    weft__leave(self);
    return error;
}
