/* The poller: an epoll set that is itself one descriptor of the event loop. A waiter arms its
 * descriptor for one event, from its own thread. Nothing is kept once its waiters have left, so the
 * host may close it in any way; an event that was left armed wakes someone in vain at worst. */
#include "base/checked.h"
#include "sched/call.h"
#include "sched/event_loop.h"
#include "sched/poller.h"
#include "sched/suspend.h"
#include "sched/world.h"
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <weft/io.h>
#include <weft/runtime.h>

enum { BUCKETS = 4096, BATCH = 128, RETRY_NS = 10000000 };

/* Under its bucket's lock. */
typedef struct watcher {
    weft__waiter waiter;
    int descriptor, result;
    uint32_t events;
    uint32_t armed; /* covers the events of the descriptor's earlier watchers too */
} watcher;

typedef struct bucket {
    weft__spin lock;
    weft__list watchers;
} bucket;

static bucket buckets[BUCKETS];
static int set = -1;
static uv_poll_t set_poll;

static bucket *bucket_of(int descriptor) { return &buckets[(unsigned)descriptor % BUCKETS]; }

/* Returns an errno. Out of line, since its caller may change thread. */
__attribute__((noinline)) static int arm(int descriptor, uint32_t events) {
    struct epoll_event event = {events | EPOLLONESHOT, {.fd = descriptor}};
    if (epoll_ctl(set, EPOLL_CTL_MOD, descriptor, &event) == 0) return 0;
    return errno == ENOENT && epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event) == 0 ? 0 : errno;
}

/* Claims the descriptor's watchers of any of the events, and returns what the others watch. */
static uint32_t claim(int descriptor, uint32_t events, int result, weft__list *claimed) {
    weft__list *watchers = &bucket_of(descriptor)->watchers;
    uint32_t left = 0;
    for (weft__link *link = watchers->first, *next; link; link = next) {
        next = link->next;
        watcher *other = (watcher *)link;
        if (other->descriptor != descriptor) continue;
        if (other->events & events) {
            other->result = result;
            weft__waiter_claim(&other->waiter, watchers, claimed);
        } else {
            other->armed = left |= other->events;
        }
    }
    return left;
}

static void deliver(int descriptor, uint32_t events, int result) {
    weft__thread *thread = weft__thread_self();
    weft__list claimed = {0};
    weft__critical_lock(thread, &bucket_of(descriptor)->lock);
    uint32_t left = claim(descriptor, events, result, &claimed);
    if (left && arm(descriptor, left) != 0) claim(descriptor, left, result, &claimed);
    weft__critical_unlock(thread, &bucket_of(descriptor)->lock);
    weft__waiters_release(&claimed);
}

void weft__poller_dismiss(int descriptor, int result) {
    deliver(descriptor, EPOLLIN | EPOLLOUT, result);
}

/* One batch at a time, so that libuv's requests are served in between. */
static void on_events(uv_poll_t *poll, int status, int readable) {
    (void)poll, (void)status, (void)readable;
    struct epoll_event batch[BATCH];
    int count = epoll_wait(set, batch, BATCH, 0);
    for (int index = 0; index < count; index++) {
        uint32_t events = batch[index].events;
        if (events & (EPOLLHUP | EPOLLERR)) events = EPOLLIN | EPOLLOUT;
        deliver(batch[index].data.fd, events, 0);
    }
}

static bool withdraw(weft__waiter *waiter, void *arg) {
    bucket *home = arg;
    weft__spin_lock(&home->lock);
    bool is_queued = !weft__waiter_is_claimed(waiter);
    if (is_queued) weft__list_remove(&home->watchers, &waiter->link);
    weft__spin_unlock(&home->lock);
    return is_queued;
}

static int watch(weft_task *self, int descriptor, uint32_t events, uint64_t deadline) {
    bucket *home = bucket_of(descriptor);
    watcher own = {{.task = self}, descriptor, .events = events};
    weft__critical_lock(self->thread, &home->lock);
    weft__link *latest = home->watchers.last;
    while (latest && ((watcher *)latest)->descriptor != descriptor) latest = latest->previous;
    own.armed = events | (latest ? ((watcher *)latest)->armed : 0);
    int refusal = arm(descriptor, own.armed);
    if (!refusal) weft__list_append(&home->watchers, &own.waiter.link);
    weft__critical_unlock(self->thread, &home->lock);
    if (refusal == EPERM) return 0;
    if (refusal) {
        weft__event_loop_verify();
        return WEFT_ERRNO(refusal);
    }
    weft__chaos();
    int error = weft__waiter_wait(&own.waiter, "descriptor", home, withdraw, deadline);
    return error ? error : own.result;
}

/* A server that has run out of descriptors must still be able to serve those that it has. */
static int wait_without_loop(uint64_t deadline) {
    uint64_t retry = weft_now() + RETRY_NS;
    return weft_sleep_until(retry < deadline ? retry : deadline);
}

int weft__poller_wait(int descriptor, unsigned events, uint64_t deadline) {
    int error;
    weft_task *self = weft__event_loop_enter(&error);
    if (!self) return error == WEFT_ENOMEM ? wait_without_loop(deadline) : error;
    uint32_t in = events & WEFT_READABLE ? EPOLLIN : 0, out = events & WEFT_WRITABLE ? EPOLLOUT : 0;
    error = watch(self, descriptor, in | out, deadline);
    weft__event_loop_leave(self);
    return error;
}

int weft__poller_open(uv_loop_t *loop) {
    set = epoll_create1(EPOLL_CLOEXEC);
    if (set < 0) return uv_translate_sys_error(errno);
    int error = uv_poll_init(loop, &set_poll, set);
    return error ? error : uv_poll_start(&set_poll, UV_READABLE, on_events);
}

void weft__poller_close(void) {
    if (set >= 0) close(set);
    set = -1;
}

/* Only buckets in use are written, so that the other pages are not copied. */
static void forget_watchers(void) {
    for (bucket *each = buckets; each < buckets + BUCKETS; each++)
        if (each->watchers.first || weft__spin_is_held(&each->lock)) *each = (bucket){0};
}

WEFT__AT_FORK(.child = forget_watchers)
