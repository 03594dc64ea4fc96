/* Calls on descriptors. What uses errno is kept out of line: its caller may have changed thread. */
#include "base/os/thread.h"
#include "base/util/hash.h"
#include "base/util/sanitizer.h"
#include "sched/io/descriptor.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>
#include <weft/error.h>

#define LINK_FORMAT "/proc/self/fd/%d"

__attribute__((noinline)) static ptrdiff_t checked(ptrdiff_t result) {
    return result < 0 ? -errno : result;
}

/* The masters of all pseudo-terminals are one file, /dev/ptmx. */
static uint64_t terminal_behind(int descriptor, const struct statx *status) {
    unsigned terminal = 0;
    if (S_ISCHR(status->stx_mode) && status->stx_rdev_major == TTYAUX_MAJOR)
        ioctl(descriptor, TIOCGPTN, &terminal);
    return terminal;
}

/* Unlike fstat, this does not ask a network file system's server. */
int weft__descriptor_identify(int descriptor, weft__identity *identity) {
    if (descriptor < 0) return -EBADF;
    struct statx status;
    int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
    int result = (int)checked(statx(descriptor, "", flags, STATX_TYPE | STATX_INO, &status));
    if (result < 0) return result;
    unsigned mode = status.stx_mode;
    bool is_file = S_ISREG(mode) || S_ISBLK(mode) || S_ISDIR(mode);
    /* An eventfd, a timerfd or the like has no type. All of them have the same inode. */
    bool is_like_pipe = S_ISFIFO(mode) || (mode & S_IFMT) == 0;
    identity->kind = is_file ? WEFT__FILE : is_like_pipe ? WEFT__PIPE : WEFT__DEVICE;
    uint64_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
    identity->number =
        status.stx_ino + weft__mix(device ^ terminal_behind(descriptor, &status) << 32);
    return 0;
}

int weft__descriptor_ready(int descriptor, unsigned events) {
    WEFT__DEFER_PTHREAD_CANCEL;
    struct pollfd entry = {descriptor};
    if (events & WEFT_READABLE) entry.events |= POLLIN | POLLRDHUP;
    if (events & WEFT_WRITABLE) entry.events |= POLLOUT;
    int result;
    do result = (int)checked(poll(&entry, 1, 0));
    while (result == -EINTR);
    if (result < 0) return result;
    if (descriptor < 0 || entry.revents & POLLNVAL) return -EBADF;
    return (entry.revents & POLLIN ? WEFT_READABLE : 0) |
           (entry.revents & POLLOUT ? WEFT_WRITABLE : 0) |
           (entry.revents & (POLLHUP | POLLRDHUP | POLLERR) ? WEFT_HUNG_UP : 0);
}

ptrdiff_t weft__descriptor_try_socket(const weft__transfer *transfer) {
    WEFT__DEFER_PTHREAD_CANCEL;
    int descriptor = transfer->descriptor;
    if (transfer->direction == WEFT_READABLE)
        return checked(recv(descriptor, transfer->data, transfer->size, MSG_DONTWAIT));
    return checked(send(descriptor, transfer->data, transfer->size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

/* SIGPIPE goes to the thread that writes, which blocks it meanwhile and then takes it. A write that
 * is cut short may have raised it too. */
static ptrdiff_t write_unsignalled(int descriptor, const struct iovec *bytes, int flags) {
    sigset_t broken, before;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, &before);
    ptrdiff_t result = checked(pwritev2(descriptor, bytes, 1, -1, flags));
    if (result == -EPIPE || (result > 0 && (size_t)result < bytes->iov_len))
        sigtimedwait(&broken, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

/* ThreadSanitizer does not know these calls, so it is told that a read follows the writes. */
static ptrdiff_t move(const weft__transfer *transfer, size_t size, int flags) {
    static char order;
    struct iovec bytes = {transfer->data, size};
    if (transfer->direction == WEFT_WRITABLE) {
        if (WEFT__TSAN) __tsan_release(&order);
        return write_unsignalled(transfer->descriptor, &bytes, flags);
    }
    ptrdiff_t result = checked(preadv2(transfer->descriptor, &bytes, 1, -1, flags));
    if (WEFT__TSAN) __tsan_acquire(&order);
    return result;
}

/* Where the system lacks the call, its refusal would hide that this is the wrong end of the pipe,
 * which never becomes ready. */
ptrdiff_t weft__descriptor_try_pipe(const weft__transfer *transfer) {
    WEFT__DEFER_PTHREAD_CANCEL;
    ptrdiff_t result = move(transfer, transfer->size, RWF_NOWAIT);
    return result == -EOPNOTSUPP && move(transfer, 0, 0) == -EBADF ? -EBADF : result;
}

/* A terminal that is writable may have room for only one byte, and a write waits for room for all.
 * Its flags are shared with other processes, such as the shell, so it is opened again without
 * blocking. -1 if it cannot be, as a pseudo-terminal's master cannot. */
static int reopen_terminal(int descriptor) {
    int flags = fcntl(descriptor, F_GETFL);
    bool blocks_writers = (flags & O_ACCMODE) != O_RDONLY && !(flags & O_NONBLOCK);
    if (!blocks_writers || !isatty(descriptor) || ioctl(descriptor, TIOCGPTN, &(unsigned){0}) == 0)
        return -1;
    char link[32];
    snprintf(link, sizeof link, LINK_FORMAT, descriptor);
    return open(link, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* A pipe that is writable is only known to have room for PIPE_BUF bytes. */
ptrdiff_t weft__descriptor_move(void *transfer) {
    weft__transfer asked = *(weft__transfer *)transfer;
    if (asked.direction == WEFT_READABLE) return move(&asked, asked.size, 0);
    int terminal = reopen_terminal(asked.descriptor);
    if (terminal >= 0) asked.descriptor = terminal;
    ptrdiff_t result = move(&asked, asked.size < PIPE_BUF ? asked.size : PIPE_BUF, 0);
    if (terminal >= 0) close(terminal);
    return result;
}

ptrdiff_t weft__descriptor_accept(void *transfer) {
    int listener = ((weft__transfer *)transfer)->descriptor;
    ptrdiff_t result = checked(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    return result == -ECONNABORTED ? -EAGAIN : result;
}

/* connect has no flag of its own for this, but nobody else is using an unconnected socket. */
int weft__descriptor_connect(int descriptor, const void *address, size_t size) {
    WEFT__DEFER_PTHREAD_CANCEL;
    if (size > sizeof(struct sockaddr_storage)) return -EINVAL;
    int flags = (int)checked(fcntl(descriptor, F_GETFL));
    if (flags < 0) return flags;
    fcntl(descriptor, F_SETFL, flags | O_NONBLOCK);
    int result = (int)checked(connect(descriptor, address, (socklen_t)size));
    fcntl(descriptor, F_SETFL, flags);
    return result;
}

/* All epoll sets look alike to fstat. So the mark is a choice of signal for O_ASYNC, which is off.
 */
enum { MARK = 61 };

void weft__descriptor_mark(int descriptor) { fcntl(descriptor, F_SETSIG, MARK); }
bool weft__descriptor_is_marked(int descriptor) { return fcntl(descriptor, F_GETSIG) == MARK; }

static int socket_option(int descriptor, int option) {
    int value = 0;
    socklen_t size = sizeof value;
    int result = (int)checked(getsockopt(descriptor, SOL_SOCKET, option, &value, &size));
    return result < 0 ? result : value;
}

int weft__descriptor_listens(int descriptor) { return socket_option(descriptor, SO_ACCEPTCONN); }

int weft__descriptor_connect_result(int descriptor) {
    int result = socket_option(descriptor, SO_ERROR);
    return result > 0 ? -result : result;
}

/* libuv's close is a bare system call, which ThreadSanitizer would miss, and then report the next
 * use of the number as a race. An interrupted close has closed. */
int weft__descriptor_close(int descriptor) {
    int result = (int)checked(close(descriptor));
    return result == -EINTR ? 0 : result;
}

/* The placeholders refuse reads and writes, just as closed descriptors do. */
int weft__descriptors_with_room(int (*open_more)(void)) {
    enum { STANDARD = 3, HEADROOM = 8 };
    int placeholders[STANDARD + HEADROOM], count = 0, standard = 0, error = 0;
    while (count < standard + HEADROOM) {
        int descriptor = (int)checked(open("/", O_PATH | O_CLOEXEC));
        if (descriptor < 0) {
            error = descriptor;
            break;
        }
        placeholders[count++] = descriptor;
        if (descriptor < STANDARD && standard < STANDARD) standard++;
    }
    while (count > standard) close(placeholders[--count]);
    if (!error) error = open_more();
    while (count > 0) close(placeholders[--count]);
    return error;
}

static const char *reason(int error) {
    if (error == WEFT_ECLOSED) return "it was closed meanwhile";
    if (error == WEFT_ECANCELED) return "canceled";
    if (error == WEFT_ETIMEDOUT) return "the deadline passed";
    return weft_errno_of(error) ? strerror(weft_errno_of(error)) : weft_last_error();
}

int weft__path_fail(int error, const char *verb, const char *path) {
    return error ? weft_fail(error, "cannot %s \"%s\": %s", verb, path, reason(error)) : 0;
}

/* Deadlines pass often, so only the system's refusals are worth looking up a path for. */
__attribute__((noinline)) int weft__descriptor_fail(int error, const char *verb, int descriptor) {
    if (!error) return 0;
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, LINK_FORMAT, descriptor);
    int length = weft_errno_of(error) ? (int)readlink(link, path, sizeof path) : 0;
    if (length <= 0)
        return weft_fail(error, "cannot %s descriptor %d: %s", verb, descriptor, reason(error));
    return weft_fail(error, "cannot %s \"%.*s\" (descriptor %d): %s", verb, length, path,
                     descriptor, reason(error));
}
