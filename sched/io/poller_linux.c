/* The poller: an epoll set, and a thread that waits on it and wakes tasks.
 *
 * A waiting task puts a watcher in a hash table, and arms its descriptor with EPOLLONESHOT from its
 * own thread. When an event comes, the poller's thread wakes the watchers of that event, and arms
 * the descriptor again for the rest. Weft keeps nothing about a descriptor that has no watcher, so
 * the host may close it in any way. An event that was left armed causes a spurious wake-up at
 * worst.
 *
 * The first wait opens the set, and a later wait opens it again if the host has closed it. While no
 * descriptor or thread can be had for the set, waiters wake every RETRY_NS and try again.
 *
 * Lock order: `open_lock`, then one bucket's lock. */
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "sched/io/descriptor.h"
#include "sched/io/poller.h"
#include "sched/run/call.h"
#include "sched/run/suspend.h"
#include "sched/thread/topology.h"
#include "sched/thread/world.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <weft/error.h>
#include <weft/runtime.h>

enum { BUCKETS = 4096, BATCH = 128, RETRY_NS = 10000000 };

/* One wait, on its task's stack. Its bucket's lock guards it. */
typedef struct watcher {
    weft__waiter waiter;
    int descriptor, result;
    uint32_t events;
    uint32_t armed; /* `events`, plus those of the descriptor's earlier watchers */
} watcher;

typedef struct bucket {
    weft__spin lock;
    weft__list watchers;
} bucket;

static bucket buckets[BUCKETS];

static weft__lock open_lock; /* guards changes to the next three */
static _Atomic int set = -1; /* the epoll set */
static int stop_event;       /* an eventfd in the set, which tells the thread to end */
static weft__os_thread poller_thread;

static bucket *bucket_of(int descriptor) { return &buckets[(unsigned)descriptor % BUCKETS]; }

/* Asks for one report of any of the events. Returns 0 or an errno. It is out of line because it
 * reads errno, and its caller may have changed threads. */
__attribute__((noinline)) static int arm(int descriptor, uint32_t events) {
    struct epoll_event event = {events | EPOLLONESHOT, {.fd = descriptor}};
    if (epoll_ctl(set, EPOLL_CTL_MOD, descriptor, &event) == 0) return 0;
    return errno == ENOENT && epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event) == 0 ? 0 : errno;
}

/* Under the bucket's lock: claims the descriptor's watchers of any of `events`, and gives them
 * `result`. Returns the events that its other watchers still wait for. */
static uint32_t claim(int descriptor, uint32_t events, int result, weft__list *claimed) {
    weft__list *watchers = &bucket_of(descriptor)->watchers;
    weft__check(weft__spin_is_held(&bucket_of(descriptor)->lock));
    uint32_t remaining = 0;
    for (weft__link *link = watchers->first, *next; link; link = next) {
        next = link->next;
        watcher *each = (watcher *)link;
        weft__check(&bucket_of(each->descriptor)->watchers == watchers);
        weft__check((each->armed & each->events) == each->events);
        if (each->descriptor != descriptor) continue;
        if (each->events & events) {
            each->result = result;
            weft__waiter_claim(&each->waiter, watchers, claimed);
        } else {
            each->armed = remaining |= each->events;
        }
    }
    return remaining;
}

/* Wakes the watchers of `events`. If the descriptor cannot be armed again for the others, they are
 * woken too. */
static void deliver(int descriptor, uint32_t events, int result) {
    weft__thread *thread = weft__thread_self();
    weft__list claimed = {0};
    weft__critical_lock(thread, &bucket_of(descriptor)->lock);
    uint32_t remaining = claim(descriptor, events, result, &claimed);
    if (remaining && arm(descriptor, remaining) != 0)
        claim(descriptor, remaining, result, &claimed);
    weft__critical_unlock(thread, &bucket_of(descriptor)->lock);
    weft__waiters_release(&claimed);
}

void weft__poller_wake_all(int descriptor, int result) {
    deliver(descriptor, EPOLLIN | EPOLLOUT, result);
}

/* ---- The set and its thread. ---- */

enum { STOP_EVENT = -1 }; /* stands for stop_event in an event's data, in place of a descriptor */

/* The poller's thread. It ends on stop_event, or when epoll_wait fails because the host has closed
 * the set. */
static void run_poller(void *own_set) {
    weft__topology_unbind();
    struct epoll_event batch[BATCH];
    for (int count = 0; count >= 0 || weft__descriptor_is_marked((int)(intptr_t)own_set);) {
        count = epoll_wait((int)(intptr_t)own_set, batch, BATCH, -1);
        for (int index = 0; index < count; index++) {
            uint32_t events = batch[index].events;
            if (batch[index].data.fd == STOP_EVENT) return;
            if (events & (EPOLLHUP | EPOLLERR)) events = EPOLLIN | EPOLLOUT;
            deliver(batch[index].data.fd, events, 0);
        }
    }
}

/* Moves a new descriptor above 2. If the host has closed 0, 1 or 2, its next write there must not
 * reach one of Weft's descriptors. */
static int above_standard(int descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

static void open_set(void) {
    int made = above_standard(epoll_create1(EPOLL_CLOEXEC));
    if (made < 0) return;
    weft__descriptor_mark(made);
    stop_event = above_standard(eventfd(0, EFD_CLOEXEC));
    struct epoll_event event = {EPOLLIN, {.fd = STOP_EVENT}};
    if (stop_event >= 0 && epoll_ctl(made, EPOLL_CTL_ADD, stop_event, &event) == 0 &&
        weft__os_thread_start(&poller_thread, run_poller, (void *)(intptr_t)made,
                              (weft__os_thread_options){"weft poller"}) == 0) {
        set = made;
        return;
    }
    if (stop_event >= 0) close(stop_event);
    close(made);
}

static bool is_open(void) {
    int descriptor = set;
    return descriptor >= 0 && weft__descriptor_is_marked(descriptor);
}

/* For when the host has closed the set. The poller's thread may stay in epoll_wait for ever, so it
 * is detached. Every watcher is woken, so that its next wait uses a new set. */
static void abandon_set(void) {
    set = -1;
    weft__os_thread_detach(poller_thread);
    for (bucket *each = buckets; each < buckets + BUCKETS; each++) {
        weft__list claimed = {0};
        weft__critical_lock(weft__thread_self(), &each->lock);
        while (each->watchers.first)
            weft__waiter_claim(weft__waiter_of(each->watchers.first), &each->watchers, &claimed);
        weft__critical_unlock(weft__thread_self(), &each->lock);
        weft__waiters_release(&claimed);
    }
}

static void stop_and_join(void *unused) {
    (void)unused;
    eventfd_write(stop_event, 1);
    weft__os_thread_join(poller_thread);
}

static void close_set(void) {
    close(stop_event);
    close(set);
}

static void stop(void) {
    if (is_open()) {
        weft__run_safe(stop_and_join, NULL);
        close_set();
    } else if (set >= 0) {
        abandon_set();
    }
    set = -1;
}

/* Calls of weft__poller_wait that have not returned. A plain thread's call is not a task, so the
 * scheduler would not refuse a shutdown for it. */
static _Atomic unsigned waiting;

static int busy(void) {
    if (waiting == 0) return 0;
    return weft_fail(WEFT_EBUSY, "cannot shut down: a wait for input or output has not finished");
}

static weft__subsystem subsystem = {"poller", .busy = busy, .stop = stop};

WEFT__REGISTER static void register_subsystem(void) { weft__subsystem_register(&subsystem); }

__attribute__((noinline)) static bool try_to_open(void) {
    if (is_open()) return true;
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__lock_acquire(&open_lock);
    if (set >= 0 && !is_open()) abandon_set();
    if (set < 0) open_set();
    bool opened = set >= 0;
    weft__lock_release(&open_lock);
    return opened;
}

/* ---- Waiting. ---- */

static bool withdraw(weft__waiter *waiter, void *arg) {
    bucket *own_bucket = arg;
    weft__spin_lock(&own_bucket->lock);
    bool is_queued = !weft__waiter_is_claimed(waiter);
    if (is_queued) weft__list_remove(&own_bucket->watchers, &waiter->link);
    weft__spin_unlock(&own_bucket->lock);
    return is_queued;
}

static int watch(weft_task *self, int descriptor, uint32_t events, uint64_t deadline) {
    bool has_set = try_to_open();
    uint64_t retry = has_set ? WEFT_FOREVER : weft_now() + RETRY_NS;
    bucket *own_bucket = bucket_of(descriptor);
    watcher own = {{.task = self}, descriptor, .events = events};
    weft__critical_lock(self->thread, &own_bucket->lock);
    /* Arming replaces the descriptor's events, so it must include those of the other watchers. */
    weft__link *latest = own_bucket->watchers.last;
    while (latest && ((watcher *)latest)->descriptor != descriptor) latest = latest->previous;
    own.armed = events | (latest ? ((watcher *)latest)->armed : 0);
    int arm_errno = has_set ? arm(descriptor, own.armed) : 0;
    if (!arm_errno) weft__list_append(&own_bucket->watchers, &own.waiter.link);
    weft__critical_unlock(self->thread, &own_bucket->lock);
    /* EPERM is for a file that epoll cannot watch, because it is always ready. */
    if (arm_errno) return arm_errno == EPERM ? 0 : WEFT_ERRNO(arm_errno);
    weft__chaos();
    int error = weft__waiter_wait(&own.waiter, "descriptor", own_bucket, withdraw,
                                  retry < deadline ? retry : deadline);
    if (error == WEFT_ETIMEDOUT && retry < deadline) return 0;
    return error ? error : own.result;
}

int weft__poller_wait(int descriptor, unsigned events, uint64_t deadline) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    uint32_t in = events & WEFT_READABLE ? EPOLLIN : 0, out = events & WEFT_WRITABLE ? EPOLLOUT : 0;
    waiting++; /* before the start, so that a shutdown cannot miss this call */
    error = weft__subsystem_start(&subsystem);
    if (!error) error = watch(self, descriptor, in | out, deadline);
    waiting--;
    weft__leave(self);
    return error;
}

/* The child of a fork() has no watcher and no poller thread, and must not share its parent's set.
 * Only buckets in use are written, so that the kernel need not copy the other pages. */
static void reset_in_child(void) {
    if (is_open()) close_set();
    set = -1;
    waiting = 0;
    for (bucket *each = buckets; each < buckets + BUCKETS; each++)
        if (each->watchers.first || weft__spin_is_held(&each->lock)) *each = (bucket){0};
}

WEFT__ATFORK(.lock = &open_lock, .child = reset_in_child)
