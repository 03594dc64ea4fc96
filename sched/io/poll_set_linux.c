/* poll_set.h on Linux: edge-triggered epoll sets, and an eventfd.
 *
 * The calls that workers make are bare system calls. The C library's are cancellation points, and
 * ThreadSanitizer's would report a race with a host that closes a descriptor which no task is
 * waiting for any more. */
#include "sched/io/descriptor.h"
#include "sched/io/poll_set.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns a negated errno on failure. It is out of line because its callers may have changed
 * threads. */
__attribute__((noinline)) static int call(long number, long a, long b, long c, long d) {
    int saved = errno;
    long result = syscall(number, a, b, c, d, 0L, 0L);
    if (result < 0) result = -errno;
    errno = saved;
    return (int)result;
}

/* Marks a new descriptor, after moving it above 2. If the host has closed 0, 1 or 2, its next write
 * there must not reach one of Weft's descriptors. */
static int adopt(int descriptor) {
    if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
        int low = descriptor;
        descriptor = call(SYS_fcntl, low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1, 0);
        call(SYS_close, low, 0, 0, 0);
    }
    if (descriptor < 0) return -1;
    weft__descriptor_mark(descriptor);
    return descriptor;
}

int weft__poll_set_open(void) { return adopt(call(SYS_epoll_create1, EPOLL_CLOEXEC, 0, 0, 0)); }

int weft__wake_event_open(void) {
    return adopt(call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK, 0, 0));
}

__attribute__((noinline)) bool weft__poll_descriptor_is_ours(int descriptor) {
    int saved = errno;
    bool is_ours = descriptor >= 0 && weft__descriptor_is_marked(descriptor);
    errno = saved;
    return is_ours;
}

void weft__poll_descriptor_close(int descriptor) {
    if (weft__poll_descriptor_is_ours(descriptor)) call(SYS_close, descriptor, 0, 0, 0);
}

static int control(int set, int operation, int descriptor, struct epoll_event *event) {
    return call(SYS_epoll_ctl, set, operation, descriptor, (long)event);
}

int weft__poll_set_register(int set, int descriptor, unsigned events, bool is_new) {
    if (!weft__poll_descriptor_is_ours(set)) return WEFT__SET_IS_LOST;
    struct epoll_event event = {EPOLLET, {.fd = descriptor}};
    if (events & WEFT_READABLE) event.events |= EPOLLIN;
    if (events & WEFT_WRITABLE) event.events |= EPOLLOUT;
    int result = control(set, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, descriptor, &event);
    if (result == (is_new ? -EEXIST : -ENOENT))
        result = control(set, is_new ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, descriptor, &event);
    return result == -EPERM ? WEFT__ALWAYS_READY : result;
}

void weft__poll_set_unregister(int set, int descriptor, bool is_lasting) {
    if (is_lasting && weft__poll_descriptor_is_ours(set))
        control(set, EPOLL_CTL_DEL, descriptor, NULL);
}

int weft__poll_set_read(int set, weft__readiness reports[WEFT__POLL_BATCH]) {
    if (!weft__poll_descriptor_is_ours(set)) return -1;
    struct epoll_event batch[WEFT__POLL_BATCH];
    int count = call(SYS_epoll_pwait, set, (long)batch, WEFT__POLL_BATCH, 0);
    for (int index = 0; index < count; index++) {
        uint32_t events = batch[index].events;
        if (events & (EPOLLHUP | EPOLLERR)) events = EPOLLIN | EPOLLOUT;
        reports[index] =
            (weft__readiness){batch[index].data.fd, (events & EPOLLIN ? WEFT_READABLE : 0) |
                                                        (events & EPOLLOUT ? WEFT_WRITABLE : 0)};
    }
    return count < 0 ? 0 : count;
}

void weft__wake_event_signal(int event) {
    uint64_t one = 1;
    if (weft__poll_descriptor_is_ours(event)) call(SYS_write, event, (long)&one, sizeof one, 0);
}

weft__poll_result weft__poll_sets_wait(const int *sets, int count, int event, int milliseconds) {
    if (!weft__poll_descriptor_is_ours(event)) return (weft__poll_result){.event_is_lost = true};
    struct pollfd entries[WEFT__MOST_POLL_SETS + 1];
    for (int index = 0; index < count; index++)
        entries[index] = (struct pollfd){sets[index], POLLIN};
    entries[count] = (struct pollfd){event, POLLIN};
    struct timespec timeout = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    int found = call(SYS_ppoll, (long)entries, count + 1, (long)&timeout, 0);
    weft__poll_result result = {.timed_out = found == 0};
    for (int index = 0; index < count; index++)
        if (entries[index].revents) result.ready |= 1U << index;
    uint64_t signals;
    if (entries[count].revents && weft__poll_descriptor_is_ours(event))
        call(SYS_read, event, (long)&signals, sizeof signals, 0);
    return result;
}
