/* Timers, in one pairing heap (Fredman, Sedgewick, Sleator and Tarjan, 1986), which allocates
 * nothing. A first child's `previous` is its parent. One alarm of the service thread is set for the
 * earliest deadline. */
#include "sched/run/timer.h"
#include "base/runtime/check.h"
#include "base/runtime/subsystem.h"
#include "sched/run/service.h"
#include "sched/run/suspend.h"
#include <weft/runtime.h>

static void fire_due(void);

static weft__spin lock; /* guards the heap and alarm_time */
static weft__timer *earliest;
static uint64_t alarm_time = WEFT_FOREVER;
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
    const weft__timer *child = timer->child;
    weft__check(earliest && earliest->deadline <= timer->deadline);
    weft__check(!child || (child->previous == timer && child->deadline >= timer->deadline));
    if (timer == earliest) return;
    weft__check(timer->previous->child == timer || timer->previous->next == timer);
    weft__check(!timer->next || timer->next->previous == timer);
}

static void unlink_timer(weft__timer *timer) {
    timer_verify(timer);
    if (timer == earliest) {
        earliest = NULL;
    } else {
        weft__timer *previous = timer->previous;
        *(previous->child == timer ? &previous->child : &previous->next) = timer->next;
        if (timer->next) timer->next->previous = previous;
    }
    earliest = meld(earliest, meld_siblings(timer->child));
    timer->task = NULL;
}

/* The alarm only ever moves earlier here. If its timer is removed, it fires for nothing, which
 * costs less than moving it each time. */
static void advance_alarm(void) {
    if (!earliest || earliest->deadline >= alarm_time) return;
    alarm_time = earliest->deadline;
    weft__alarm_set(&heap_alarm, alarm_time);
}

void weft__timer_add(weft__timer *timer, weft_task *task, uint64_t deadline) {
    *timer = (weft__timer){deadline, task};
    weft__spin_lock(&lock);
    earliest = meld(earliest, timer);
    advance_alarm();
    weft__spin_unlock(&lock);
}

void weft__timer_remove(weft__timer *timer) {
    weft__spin_lock(&lock);
    if (timer->task) unlink_timer(timer);
    weft__spin_unlock(&lock);
}

static void fire_due(void) {
    uint64_t now = weft_now();
    weft__spin_lock(&lock);
    while (earliest && earliest->deadline <= now) {
        weft_task *task = earliest->task;
        unlink_timer(earliest);
        weft__spin_unlock(&lock);
        weft__wake(task);
        weft__spin_lock(&lock);
    }
    alarm_time = WEFT_FOREVER;
    advance_alarm();
    weft__spin_unlock(&lock);
}

WEFT__REGISTER static void register_alarm(void) { weft__alarm_register(&heap_alarm); }

static void forget_timers(void) {
    earliest = NULL;
    alarm_time = WEFT_FOREVER;
    weft__spin_unlock(&lock);
}

WEFT__ATFORK(.child = forget_timers)
