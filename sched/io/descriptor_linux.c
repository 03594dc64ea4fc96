/* descriptor.h on Linux.
 *
 * A descriptor's O_NONBLOCK flag is shared with every process that has the same open file, so reads
 * and writes leave it alone. They ask for non-blocking behaviour call by call, with MSG_DONTWAIT or
 * RWF_NOWAIT.
 *
 * A task may change threads whenever it waits, and a compiler may keep the address of errno across
 * that. So the functions that read errno are out of line. */
#include "sched/io/descriptor_linux.h"
#include "base/os/race.h"
#include "base/os/thread.h"
#include "base/util/hash.h"
#include "base/util/sanitizer.h"
#include <assert.h>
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
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>
#include <weft/error.h>

/* What musl declares only from 1.2.5 on. */
#ifndef STATX_TYPE
#include <linux/stat.h>
#endif
#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif

#define LINK_FORMAT "/proc/self/fd/%d"

__attribute__((noinline)) static ptrdiff_t or_negated_errno(ptrdiff_t result) {
    return result < 0 ? -errno : result;
}

/* The result of the call, which is made again for as long as signals interrupt it. */
#define AFTER_SIGNALS(call)                                                                        \
    ({                                                                                             \
        ptrdiff_t outcome;                                                                         \
        do outcome = or_negated_errno(call);                                                       \
        while (outcome == -EINTR);                                                                 \
        outcome;                                                                                   \
    })

/* The masters of all pseudo-terminals are one file, /dev/ptmx, so this number is needed to tell
 * them apart. It is 0 for other files. */
static uint64_t pseudo_terminal_number(int descriptor, const struct statx *status) {
    unsigned terminal = 0;
    if (S_ISCHR(status->stx_mode) && status->stx_rdev_major == TTYAUX_MAJOR)
        syscall(SYS_ioctl, descriptor, TIOCGPTN, &terminal);
    return terminal;
}

/* Unlike fstat, statx with these flags never waits for a network file system's server. */
int weft__descriptor_identify(int descriptor, weft__identity *identity) {
    if (descriptor < 0) return -EBADF;
    struct statx status;
    int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
    int result = (int)or_negated_errno(
        syscall(SYS_statx, descriptor, "", flags, STATX_TYPE | STATX_INO, &status));
    if (result < 0) return result;
    unsigned mode = status.stx_mode;
    bool is_file = S_ISREG(mode) || S_ISBLK(mode) || S_ISDIR(mode);
    /* An eventfd, a timerfd or the like has no file type, and all of them share one inode. Treating
     * them as pipes tries a non-blocking transfer first, which needs no descriptor lock. */
    bool is_like_pipe = S_ISFIFO(mode) || (mode & S_IFMT) == 0;
    identity->kind = is_file ? WEFT__FILE : is_like_pipe ? WEFT__PIPE : WEFT__DEVICE;
    uint64_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
    identity->number =
        status.stx_ino + weft__mix(device ^ pseudo_terminal_number(descriptor, &status) << 32);
    return 0;
}

int weft__descriptor_ready(int descriptor, unsigned events) {
    WEFT__DEFER_PTHREAD_CANCEL;
    struct pollfd entry = {descriptor};
    if (events & WEFT_READABLE) entry.events |= POLLIN | POLLRDHUP;
    if (events & WEFT_WRITABLE) entry.events |= POLLOUT;
    int result = (int)AFTER_SIGNALS(poll(&entry, 1, 0));
    if (result < 0) return result;
    if (descriptor < 0 || entry.revents & POLLNVAL) return -EBADF;
    return (entry.revents & POLLIN ? WEFT_READABLE : 0) |
           (entry.revents & POLLOUT ? WEFT_WRITABLE : 0) |
           (entry.revents & (POLLHUP | POLLRDHUP | POLLERR) ? WEFT_HUNG_UP : 0);
}

static_assert(sizeof(weft_piece) == sizeof(struct iovec) &&
                  offsetof(weft_piece, size) == offsetof(struct iovec, iov_len),
              "the kernel reads the host's pieces in place");

static struct iovec *vector_of(const weft__transfer *transfer) {
    return (struct iovec *)transfer->pieces;
}

static int pieces_in_one_call(const weft__transfer *transfer) {
    return transfer->piece_count < IOV_MAX ? (int)transfer->piece_count : IOV_MAX;
}

static int socket_option(int descriptor, int option) {
    int value = 0;
    socklen_t size = sizeof value;
    int result = (int)or_negated_errno(getsockopt(descriptor, SOL_SOCKET, option, &value, &size));
    return result < 0 ? result : value;
}

/* Only a stream may be sent in several calls. A datagram would arrive as several. */
static ptrdiff_t send_pieces(const weft__transfer *transfer) {
    if (transfer->piece_count > IOV_MAX) {
        int type = socket_option(transfer->descriptor, SO_TYPE);
        if (type != SOCK_STREAM) return type < 0 ? type : -EMSGSIZE;
    }
    struct msghdr message = {.msg_iov = vector_of(transfer),
                             .msg_iovlen = (size_t)pieces_in_one_call(transfer)};
    return or_negated_errno(sendmsg(transfer->descriptor, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

ptrdiff_t weft__descriptor_open(const char *path, int flags, int mode) {
    return AFTER_SIGNALS(open(path, flags | O_CLOEXEC, mode));
}

static ssize_t transfer_file(const weft__transfer *given) {
    int file = given->descriptor;
    if (given->pieces) return writev(file, vector_of(given), pieces_in_one_call(given));
    if (given->direction == WEFT_READABLE)
        return given->offset < 0 ? read(file, given->data, given->size)
                                 : pread(file, given->data, given->size, given->offset);
    return given->offset < 0 ? write(file, given->data, given->size)
                             : pwrite(file, given->data, given->size, given->offset);
}

ptrdiff_t weft__descriptor_transfer_file(const weft__transfer *transfer) {
    return AFTER_SIGNALS(transfer_file(transfer));
}

ptrdiff_t weft__descriptor_sync(int descriptor) { return AFTER_SIGNALS(fsync(descriptor)); }

ptrdiff_t weft__descriptor_try_socket(const weft__transfer *transfer) {
    WEFT__DEFER_PTHREAD_CANCEL;
    int descriptor = transfer->descriptor;
    if (transfer->pieces) return send_pieces(transfer);
    if (transfer->direction == WEFT_READABLE)
        return or_negated_errno(recv(descriptor, transfer->data, transfer->size, MSG_DONTWAIT));
    return or_negated_errno(
        send(descriptor, transfer->data, transfer->size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

/* These are raw system calls, since musl has neither preadv2 nor pwritev2. Nor has QEMU. */
static ptrdiff_t transfer_vector(bool writes, int descriptor, const struct iovec *vector, int count,
                                 int flags) {
    long plain = writes ? SYS_writev : SYS_readv, with_flags = writes ? SYS_pwritev2 : SYS_preadv2;
    ptrdiff_t result = or_negated_errno(
        syscall(flags ? with_flags : plain, descriptor, vector, count, -1L, 0L, flags));
    return result == -ENOSYS ? -EOPNOTSUPP : result;
}

/* SIGPIPE is sent to the writing thread. So the thread blocks the signal during the write, and
 * consumes it afterwards. A partial write may have raised it too. */
static ptrdiff_t write_without_sigpipe(int descriptor, const struct iovec *vector, int count,
                                       int flags) {
    size_t size = 0;
    for (int index = 0; index < count; index++) size += vector[index].iov_len;
    sigset_t sigpipe, before;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
    ptrdiff_t result = transfer_vector(true, descriptor, vector, count, flags);
    if (result == -EPIPE || (result > 0 && (size_t)result < size))
        sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

/* How many whole pieces have at most `limit` bytes together. */
static int pieces_within(const weft__transfer *transfer, size_t limit) {
    int count = 0, most = pieces_in_one_call(transfer);
    while (count < most && transfer->pieces[count].size <= limit)
        limit -= transfer->pieces[count++].size;
    return count;
}

/* ThreadSanitizer does not see raw system calls, so it is told that a read comes after
 * the earlier writes to the same pipe. Both ends of a pipe have one inode number. */
static void *sanitizer_key(int descriptor) {
    static char keys[1024];
    struct stat status = {0};
    fstat(descriptor, &status);
    return &keys[status.st_ino % sizeof keys];
}

/* The other end may use plain read or write, for which the sanitizer has a key of its own. An empty
 * transfer reaches that key, and does nothing to a pipe. */
static void order_with_plain_calls(const weft__transfer *transfer) {
    struct stat status;
    if (fstat(transfer->descriptor, &status) != 0 || !S_ISFIFO(status.st_mode)) return;
    char none = 0;
    (void)!(transfer->direction == WEFT_WRITABLE ? write(transfer->descriptor, &none, 0)
                                                 : read(transfer->descriptor, &none, 0));
}

/* Transfers at most `limit` bytes. */
static ptrdiff_t read_or_write(const weft__transfer *transfer, size_t limit, int flags) {
    struct iovec bytes = {transfer->data, transfer->size};
    if (transfer->pieces)
        bytes = (struct iovec){(void *)transfer->pieces->data, transfer->pieces->size};
    if (bytes.iov_len > limit) bytes.iov_len = limit;
    if (transfer->direction == WEFT_WRITABLE) {
        if (weft__has_tsan()) __tsan_release(sanitizer_key(transfer->descriptor));
        if (weft__finds_races()) order_with_plain_calls(transfer);
        int count = transfer->pieces ? pieces_within(transfer, limit) : 0;
        if (count == 0) return write_without_sigpipe(transfer->descriptor, &bytes, 1, flags);
        return write_without_sigpipe(transfer->descriptor, vector_of(transfer), count, flags);
    }
    ptrdiff_t result = transfer_vector(false, transfer->descriptor, &bytes, 1, flags);
    if (weft__has_tsan() && result >= 0) __tsan_acquire(sanitizer_key(transfer->descriptor));
    if (weft__finds_races() && result >= 0) order_with_plain_calls(transfer);
    return result;
}

/* -EOPNOTSUPP could hide that this is the wrong end of the pipe, and the caller would then wait for
 * ever for it to become ready. A transfer of zero bytes finds that out. */
ptrdiff_t weft__descriptor_try_pipe(const weft__transfer *transfer) {
    WEFT__DEFER_PTHREAD_CANCEL;
    ptrdiff_t result = read_or_write(transfer, SIZE_MAX, RWF_NOWAIT);
    return result == -EOPNOTSUPP && read_or_write(transfer, 0, 0) == -EBADF ? -EBADF : result;
}

/* A writable terminal may have room for only one byte, and a blocking write waits until all bytes
 * fit. Its flags are shared with other processes, such as the shell, so this opens it again with
 * O_NONBLOCK. Returns -1 if that is needless or impossible, as for a pseudo-terminal's master. */
static int reopen_terminal(int descriptor) {
    int flags = fcntl(descriptor, F_GETFL);
    bool blocks_writers = (flags & O_ACCMODE) != O_RDONLY && !(flags & O_NONBLOCK);
    if (!blocks_writers || !isatty(descriptor) ||
        syscall(SYS_ioctl, descriptor, TIOCGPTN, &(unsigned){0}) == 0)
        return -1;
    char link[32];
    snprintf(link, sizeof link, LINK_FORMAT, descriptor);
    return open(link, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* A pipe that is writable is only known to have room for PIPE_BUF bytes. */
ptrdiff_t weft__descriptor_transfer(void *transfer) {
    weft__transfer request = *(weft__transfer *)transfer;
    if (request.direction == WEFT_READABLE) return read_or_write(&request, SIZE_MAX, 0);
    int terminal = reopen_terminal(request.descriptor);
    if (terminal >= 0) request.descriptor = terminal;
    ptrdiff_t result = read_or_write(&request, PIPE_BUF, 0);
    if (terminal >= 0) close(terminal);
    return result;
}

ptrdiff_t weft__descriptor_accept(void *transfer) {
    int listener = ((weft__transfer *)transfer)->descriptor;
    ptrdiff_t result = or_negated_errno(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    return result == -ECONNABORTED ? -EAGAIN : result;
}

ptrdiff_t weft__descriptor_try_accept(weft__transfer *transfer) {
    WEFT__DEFER_PTHREAD_CANCEL;
    int flags = fcntl(transfer->descriptor, F_GETFL);
    return flags >= 0 && flags & O_NONBLOCK ? weft__descriptor_accept(transfer) : -EOPNOTSUPP;
}

/* connect has no flag like MSG_DONTWAIT. Setting O_NONBLOCK briefly is safe, since nobody else uses
 * a socket that is not connected. */
int weft__descriptor_connect(int descriptor, const void *address, size_t size) {
    WEFT__DEFER_PTHREAD_CANCEL;
    if (size > sizeof(struct sockaddr_storage)) return -EINVAL;
    int flags = (int)or_negated_errno(fcntl(descriptor, F_GETFL));
    if (flags < 0) return flags;
    fcntl(descriptor, F_SETFL, flags | O_NONBLOCK);
    int result = (int)or_negated_errno(connect(descriptor, address, (socklen_t)size));
    fcntl(descriptor, F_SETFL, flags);
    return result;
}

/* All epoll sets look alike to fstat. So the mark is an unusual F_SETSIG signal, which has no
 * effect while O_ASYNC is off. */
enum { MARK = 61 };

void weft__descriptor_mark(int descriptor) { fcntl(descriptor, F_SETSIG, MARK); }
bool weft__descriptor_is_marked(int descriptor) { return fcntl(descriptor, F_GETSIG) == MARK; }

int weft__descriptor_listens(int descriptor) { return socket_option(descriptor, SO_ACCEPTCONN); }

int weft__descriptor_connect_result(int descriptor) {
    int result = socket_option(descriptor, SO_ERROR);
    return result > 0 ? -result : result;
}

/* libuv's close is a bare system call. ThreadSanitizer would miss it, and report the next use of
 * the number as a race. On Linux, a close that fails with EINTR has closed the descriptor. */
int weft__descriptor_close(int descriptor) {
    WEFT__DEFER_PTHREAD_CANCEL;
    WEFT__RACE_IGNORE; /* weft_close is how a host ends another task's wait */
    int result = (int)or_negated_errno(close(descriptor));
    return result == -EINTR ? 0 : result;
}

bool weft__descriptor_close_may_block(int descriptor) {
    struct linger linger;
    socklen_t size = sizeof linger;
    return getsockopt(descriptor, SOL_SOCKET, SO_LINGER, &linger, &size) != 0 ||
           (linger.l_onoff && linger.l_linger != 0);
}

/* Opening HEADROOM placeholders shows that there is room. Any that land on 0, 1 or 2 stay open
 * during the call. They are O_PATH descriptors, which refuse reads and writes just as closed ones
 * do. */
int weft__descriptors_with_room(int (*open_more)(void)) {
    enum { STANDARD = 3, HEADROOM = 8 };
    int placeholders[STANDARD + HEADROOM], count = 0, standard = 0, error = 0;
    while (count < standard + HEADROOM) {
        int descriptor = (int)or_negated_errno(open("/", O_PATH | O_CLOEXEC));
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

bool weft__descriptor_path(int descriptor, char path[WEFT__PATH_SIZE]) {
    char link[32];
    snprintf(link, sizeof link, LINK_FORMAT, descriptor);
    ssize_t length = readlink(link, path, WEFT__PATH_SIZE - 1);
    if (length > 0) path[length] = '\0';
    return length > 0;
}

int weft_descriptor_of_socket(uintptr_t socket) { return (int)socket; }
uintptr_t weft_socket_of_descriptor(int descriptor) { return (uintptr_t)descriptor; }
