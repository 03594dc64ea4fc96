/* Timers, in pairing heaps (Fredman, Sedgewick, Sleator and Tarjan, 1986), which allocate nothing.
 * A first child's `previous` is its parent.
 *
 * A thread adds timers to a heap of its own, so threads do not contend. One alarm of the service
 * thread is set for the earliest deadline of all. The alarm only ever moves earlier: if its timer
 * is removed it fires for nothing, which costs less than moving it each time. */
#include "sched/run/timer.h"
#include "base/runtime/check.h"
#include "base/runtime/subsystem.h"
#include "sched/run/service.h"
#include "sched/run/suspend.h"
#include "sched/thread/thread.h"
#include <string.h>
#include <weft/runtime.h>

static void fire_due(void);

enum {
    HEAPS = 64,         /* with more threads than this, some share a heap */
    FIRED_AT_ONCE = 64, /* from each heap, so that the service thread's other alarms fire too */
};

typedef struct weft__timer_heap {
    alignas(WEFT__CACHE_LINE) weft__spin lock;
    weft__timer *earliest;
    _Atomic uint64_t due; /* 0, or a time no later than the earliest deadline */
} heap;

static heap heaps[HEAPS];
static weft__alarm heap_alarm = {fire_due};

static weft__timer *meld(weft__timer *one, weft__timer *other) {
    if (!one || !other) return one ? one : other;
    weft__timer *parent = other->deadline < one->deadline ? other : one;
    weft__timer *child = parent == one ? other : one;
    child->previous = parent;
    child->next = parent->child;
    if (child->next) child->next->previous = child;
    parent->child = child;
    return parent;
}

static weft__timer *meld_siblings(weft__timer *first) {
    weft__timer *pairs = NULL, *all = NULL;
    while (first) {
        weft__timer *second = first->next, *rest = second ? second->next : NULL;
        weft__timer *pair = meld(first, second);
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    while (pairs) {
        weft__timer *rest = pairs->next;
        all = meld(all, pairs);
        pairs = rest;
    }
    return all;
}

/* Checks a timer that is in the heap. The root has no siblings, so its `next` and `previous` are
 * stale. */
static void timer_verify(const weft__timer *timer) {
    const weft__timer *child = timer->child, *earliest = timer->heap->earliest;
    weft__check(earliest && earliest->deadline <= timer->deadline);
    weft__check(!child || (child->previous == timer && child->deadline >= timer->deadline));
    if (timer == earliest) return;
    weft__check(timer->previous->child == timer || timer->previous->next == timer);
    weft__check(!timer->next || timer->next->previous == timer);
}

static void unlink_timer(weft__timer *timer) {
    timer_verify(timer);
    weft__timer **earliest = &timer->heap->earliest;
    if (timer == *earliest) {
        *earliest = NULL;
    } else {
        weft__timer *previous = timer->previous;
        *(previous->child == timer ? &previous->child : &previous->next) = timer->next;
        if (timer->next) timer->next->previous = previous;
    }
    *earliest = meld(*earliest, meld_siblings(timer->child));
    timer->task = NULL;
}

/* `due` is stored before the alarm is read, and the service thread clears the alarm before it reads
 * `due`. So the alarm is set for this deadline by one of the two. */
void weft__timer_add(weft__timer *timer, weft_task *task, uint64_t deadline) {
    heap *own = &heaps[task->thread->number % HEAPS];
    *timer = (weft__timer){deadline, task, own};
    weft__spin_lock(&own->lock);
    own->earliest = meld(own->earliest, timer);
    bool is_sooner = own->due == 0 || deadline < own->due;
    if (is_sooner) own->due = deadline;
    weft__spin_unlock(&own->lock);
    weft__chaos();
    if (is_sooner) weft__alarm_advance(&heap_alarm, deadline);
}

void weft__timer_remove(weft__timer *timer) {
    weft__spin_lock(&timer->heap->lock);
    if (timer->task) unlink_timer(timer);
    weft__spin_unlock(&timer->heap->lock);
}

static void fire_some(heap *from, uint64_t now) {
    weft_task *tasks[FIRED_AT_ONCE];
    int count = 0;
    weft__spin_lock(&from->lock);
    while (count < FIRED_AT_ONCE && from->earliest && from->earliest->deadline <= now) {
        tasks[count++] = from->earliest->task;
        unlink_timer(from->earliest);
    }
    from->due = from->earliest ? from->earliest->deadline : 0;
    weft__spin_unlock(&from->lock);
    for (int index = 0; index < count; index++) weft__wake(tasks[index]);
}

static void fire_due(void) {
    uint64_t now = weft_now();
    for (heap *each = heaps; each < heaps + HEAPS; each++) {
        if (each->due != 0 && each->due <= now) fire_some(each, now);
        uint64_t due = each->due;
        if (due != 0) weft__alarm_advance(&heap_alarm, due);
    }
}

WEFT__REGISTER static void register_alarm(void) { weft__alarm_register(&heap_alarm); }

static void forget_timers(void) { memset(heaps, 0, sizeof heaps); }

WEFT__ATFORK(.child = forget_timers)
