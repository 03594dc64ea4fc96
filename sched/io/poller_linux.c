/* The poller: an epoll set, and a thread that waits for it. A waiter arms its descriptor for one
 * event, from its own thread. Nothing is kept once its waiters have left, so the host may close the
 * descriptor in any way; an event that was left armed wakes someone in vain at worst.
 *
 * The set is opened by the first wait, and again if the host has closed it. While there is no
 * descriptor or thread to spare for it, waiters wake every few milliseconds to try again. */
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "sched/io/descriptor.h"
#include "sched/io/poller.h"
#include "sched/io/wait.h"
#include "sched/run/call.h"
#include "sched/run/suspend.h"
#include "sched/thread/topology.h"
#include "sched/thread/world.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>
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

static weft__lock opening; /* over changing these */
static _Atomic int set = -1;
static int ending; /* an eventfd in the set, which tells the thread to end */
static weft__os_thread handle;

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

/* ---- The set and its thread. ---- */

enum { ENDING = -1 }; /* in place of a descriptor, in an event */

static void serve(void *own_set) {
    weft__topology_unbind();
    struct epoll_event batch[BATCH];
    for (int count = 0; count >= 0 || weft__descriptor_is_marked((int)(intptr_t)own_set);) {
        count = epoll_wait((int)(intptr_t)own_set, batch, BATCH, -1);
        for (int index = 0; index < count; index++) {
            uint32_t events = batch[index].events;
            if (batch[index].data.fd == ENDING) return;
            if (events & (EPOLLHUP | EPOLLERR)) events = EPOLLIN | EPOLLOUT;
            deliver(batch[index].data.fd, events, 0);
        }
    }
}

/* If the host has closed 0, 1 or 2, its next write there must not reach a descriptor of Weft's. */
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
    ending = above_standard(eventfd(0, EFD_CLOEXEC));
    struct epoll_event event = {EPOLLIN, {.fd = ENDING}};
    if (ending >= 0 && epoll_ctl(made, EPOLL_CTL_ADD, ending, &event) == 0 &&
        weft__os_thread_start(&handle, serve, (void *)(intptr_t)made,
                              (weft__os_thread_options){"weft poller"}) == 0) {
        set = made;
        return;
    }
    if (ending >= 0) close(ending);
    close(made);
}

static bool is_open(void) {
    int descriptor = set;
    return descriptor >= 0 && weft__descriptor_is_marked(descriptor);
}

/* The host has closed the set. Its thread may sleep in it for good, and its watchers start again.
 */
static void abandon_set(void) {
    set = -1;
    weft__os_thread_detach(handle);
    for (bucket *each = buckets; each < buckets + BUCKETS; each++) {
        weft__list claimed = {0};
        weft__critical_lock(weft__thread_self(), &each->lock);
        while (each->watchers.first)
            weft__waiter_claim(weft__waiter_of(each->watchers.first), &each->watchers, &claimed);
        weft__critical_unlock(weft__thread_self(), &each->lock);
        weft__waiters_release(&claimed);
    }
}

static void await_end(void *unused) {
    (void)unused;
    eventfd_write(ending, 1);
    weft__os_thread_join(handle);
}

static void close_set(void) {
    close(ending);
    close(set);
}

static void stop(void) {
    if (is_open()) {
        weft__run_safe(await_end, NULL);
        close_set();
    } else if (set >= 0) {
        abandon_set();
    }
    set = -1;
}

static weft__subsystem part = {"poller", .stop = stop};

WEFT__REGISTER static void register_subsystem(void) { weft__subsystem_register(&part); }

__attribute__((noinline)) static bool try_to_open(void) {
    if (is_open()) return true;
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__lock_acquire(&opening);
    if (set >= 0 && !is_open()) abandon_set();
    if (set < 0) open_set();
    bool opened = set >= 0;
    weft__lock_release(&opening);
    return opened;
}

/* ---- Waiting. ---- */

static bool withdraw(weft__waiter *waiter, void *arg) {
    bucket *home = arg;
    weft__spin_lock(&home->lock);
    bool is_queued = !weft__waiter_is_claimed(waiter);
    if (is_queued) weft__list_remove(&home->watchers, &waiter->link);
    weft__spin_unlock(&home->lock);
    return is_queued;
}

static int watch(weft_task *self, int descriptor, uint32_t events, uint64_t deadline) {
    bool has_set = try_to_open();
    uint64_t retry = has_set ? WEFT_FOREVER : weft_now() + RETRY_NS;
    bucket *home = bucket_of(descriptor);
    watcher own = {{.task = self}, descriptor, .events = events};
    weft__critical_lock(self->thread, &home->lock);
    weft__link *latest = home->watchers.last;
    while (latest && ((watcher *)latest)->descriptor != descriptor) latest = latest->previous;
    own.armed = events | (latest ? ((watcher *)latest)->armed : 0);
    int refusal = has_set ? arm(descriptor, own.armed) : 0;
    if (!refusal) weft__list_append(&home->watchers, &own.waiter.link);
    weft__critical_unlock(self->thread, &home->lock);
    if (refusal) return refusal == EPERM ? 0 : WEFT_ERRNO(refusal);
    weft__chaos();
    int error = weft__waiter_wait(&own.waiter, "descriptor", home, withdraw,
                                  retry < deadline ? retry : deadline);
    if (error == WEFT_ETIMEDOUT && retry < deadline) return 0;
    return error ? error : own.result;
}

int weft__poller_wait(int descriptor, unsigned events, uint64_t deadline) {
    int error;
    weft_task *self = weft__io_enter(&error);
    if (!self) return error;
    uint32_t in = events & WEFT_READABLE ? EPOLLIN : 0, out = events & WEFT_WRITABLE ? EPOLLOUT : 0;
    error = weft__subsystem_start(&part);
    if (!error) error = watch(self, descriptor, in | out, deadline);
    weft__io_leave(self);
    return error;
}

/* Only buckets in use are written, so that the other pages are not copied. */
static void forget_watchers(void) {
    if (is_open()) close_set();
    set = -1;
    for (bucket *each = buckets; each < buckets + BUCKETS; each++)
        if (each->watchers.first || weft__spin_is_held(&each->lock)) *each = (bucket){0};
}

WEFT__ATFORK(.lock = &opening, .child = forget_watchers)
