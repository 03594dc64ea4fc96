/* descriptor.h on Windows. */
#include "sched/io/descriptor_windows.h"
#include "base/util/hash.h"
#include <errno.h>
#include <fcntl.h>
#include <io.h>

enum { LARGEST_TRANSFER = 1 << 30, MOST_PIECES = 1024 };

/* A socket's handle is a multiple of 4, below 2 to the 26th. */
int weft_descriptor_of_socket(uintptr_t socket) {
    if (socket >= 1 << 30) return -1;
    ioctlsocket(socket, FIONBIO, &(u_long){true});
    return WEFT__FIRST_SOCKET + (int)(socket / 4);
}

uintptr_t weft_socket_of_descriptor(int descriptor) {
    return weft__is_socket(descriptor) ? (uintptr_t)(descriptor - WEFT__FIRST_SOCKET) * 4
                                       : INVALID_SOCKET;
}

static int socket_option(int descriptor, int option) {
    if (!weft__is_socket(descriptor)) return weft__handle_of(descriptor) ? -ENOTSOCK : -EBADF;
    int value = 0;
    return getsockopt(weft_socket_of_descriptor(descriptor), SOL_SOCKET, option, (char *)&value,
                      &(int){sizeof value}) == 0
               ? value
               : weft__socket_failure();
}

/* Only a file has a number of its own. Anything else is known by its handle. */
int weft__descriptor_identify(int descriptor, weft__identity *identity) {
    HANDLE handle = weft__any_handle_of(descriptor);
    if (!handle) return -EBADF;
    *identity = (weft__identity){WEFT__DEVICE, (uintptr_t)handle};
    if (weft__is_socket(descriptor)) return socket_option(descriptor, SO_TYPE) < 0 ? -EBADF : 0;
    if (weft__device_has_relay(descriptor) || GetFileType(handle) != FILE_TYPE_DISK) return 0;
    BY_HANDLE_FILE_INFORMATION info;
    identity->kind = WEFT__FILE;
    if (GetFileInformationByHandle(handle, &info))
        identity->number = ((uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow) +
                           weft__mix(info.dwVolumeSerialNumber);
    return 0;
}

int weft__descriptor_ready(int descriptor, unsigned events) {
    if (!weft__is_socket(descriptor)) return weft__device_ready(descriptor, events);
    WSAPOLLFD entry = {weft_socket_of_descriptor(descriptor)};
    if (events & WEFT_READABLE) entry.events |= POLLRDNORM;
    if (events & WEFT_WRITABLE) entry.events |= POLLWRNORM;
    if (WSAPoll(&entry, 1, 0) < 0) return weft__socket_failure();
    if (entry.revents & POLLNVAL) return -EBADF;
    return (entry.revents & (POLLRDNORM | POLLHUP) ? (int)events & WEFT_READABLE : 0) |
           (entry.revents & POLLWRNORM ? WEFT_WRITABLE : 0) |
           (entry.revents & (POLLHUP | POLLERR) ? WEFT_HUNG_UP : 0);
}

bool weft__descriptor_path(int descriptor, char path[WEFT__PATH_SIZE]) {
    weft__identity identity;
    return weft__descriptor_identify(descriptor, &identity) == 0 && identity.kind == WEFT__FILE &&
           weft__handle_path(path, weft__handle_of(descriptor));
}

int weft__descriptor_close(int descriptor) {
    if (!weft__any_handle_of(descriptor)) return -EBADF;
    if (!weft__is_socket(descriptor)) return weft__device_close(descriptor);
    SOCKET socket = weft_socket_of_descriptor(descriptor);
    if (closesocket(socket) == 0) return 0;
    if (WSAGetLastError() != WSAEWOULDBLOCK) return weft__socket_failure();
    ioctlsocket(socket, FIONBIO, &(u_long){false}); /* the host has told it to linger */
    return closesocket(socket) == 0 ? 0 : weft__socket_failure();
}

bool weft__descriptor_close_may_block(int descriptor) {
    struct linger linger;
    return !weft__is_socket(descriptor) ||
           getsockopt(weft_socket_of_descriptor(descriptor), SOL_SOCKET, SO_LINGER, (char *)&linger,
                      &(int){sizeof linger}) != 0 ||
           (linger.l_onoff && linger.l_linger != 0);
}

/* Weft's and libuv's own handles are no descriptors, so a program cannot close them unawares. */
int weft__descriptors_with_room(int (*open_more)(void)) { return open_more(); }
void weft__descriptor_mark(int descriptor) { (void)descriptor; }

bool weft__descriptor_is_marked(int descriptor) {
    (void)descriptor;
    return true;
}

/* ---- Files. ---- */

static DWORD disposition_for(int flags) {
    if (!(flags & O_CREAT)) return flags & O_TRUNC ? TRUNCATE_EXISTING : OPEN_EXISTING;
    return flags & O_EXCL ? CREATE_NEW : flags & O_TRUNC ? CREATE_ALWAYS : OPEN_ALWAYS;
}

/* _wopen is not used, since its files can be neither removed nor renamed while they are open. With
 * only the right to append, the system itself makes each write atomic. */
ptrdiff_t weft__descriptor_open(const char *path, int flags, int mode) {
    enum { OWNER_WRITES = 0200 };
    DWORD access = flags & O_WRONLY ? FILE_GENERIC_WRITE | FILE_READ_ATTRIBUTES
                   : flags & O_RDWR ? FILE_GENERIC_WRITE | FILE_GENERIC_READ
                                    : FILE_GENERIC_READ;
    if (flags & O_APPEND && !(flags & O_TRUNC)) access &= ~FILE_WRITE_DATA;
    DWORD attributes = flags & O_CREAT && !(mode & OWNER_WRITES) ? FILE_ATTRIBUTE_READONLY : 0;
    if (flags & O_TEMPORARY) attributes |= FILE_FLAG_DELETE_ON_CLOSE;
    return weft__handle_adopt(weft__handle_open(path, access, disposition_for(flags), attributes),
                              flags);
}

/* A transfer at an offset moves the position too, which is then put back. */
static ptrdiff_t transfer_at(const weft__transfer *given, DWORD size) {
    HANDLE file = weft__handle_of(given->descriptor);
    LARGE_INTEGER position;
    if (!SetFilePointerEx(file, (LARGE_INTEGER){0}, &position, FILE_CURRENT))
        return -weft__last_errno();
    OVERLAPPED at = {.Offset = (DWORD)given->offset, .OffsetHigh = (DWORD)(given->offset >> 32)};
    DWORD count = 0;
    bool is_done = given->direction == WEFT_READABLE
                       ? ReadFile(file, given->data, size, &count, &at)
                       : WriteFile(file, given->data, size, &count, &at);
    DWORD error = is_done ? 0 : GetLastError();
    SetFilePointerEx(file, position, NULL, FILE_BEGIN);
    if (error == ERROR_ACCESS_DENIED) return -EBADF; /* it is not open in that direction */
    return error && error != ERROR_HANDLE_EOF ? -weft__errno_from_windows(error) : (ptrdiff_t)count;
}

/* Only the C library knows whether the host opened a descriptor for appending. The locks keep other
 * transfers from seeing the position that transfer_at moves. */
__attribute__((noinline)) ptrdiff_t weft__descriptor_transfer_file(const weft__transfer *transfer) {
    static SRWLOCK locks[64];
    int file = transfer->descriptor;
    weft__identity identity;
    if (weft__descriptor_identify(file, &identity) != 0) return -EBADF;
    if (identity.kind != WEFT__FILE) return -ESPIPE;
    weft_piece first =
        transfer->pieces ? *transfer->pieces : (weft_piece){transfer->data, transfer->size};
    DWORD size = first.size < LARGEST_TRANSFER ? (DWORD)first.size : LARGEST_TRANSFER;
    SRWLOCK *lock = &locks[identity.number % ARRAYSIZE(locks)];
    AcquireSRWLockExclusive(lock);
    ptrdiff_t result = transfer->offset >= 0                  ? transfer_at(transfer, size)
                       : transfer->direction == WEFT_READABLE ? _read(file, transfer->data, size)
                                                              : _write(file, first.data, size);
    ReleaseSRWLockExclusive(lock);
    return result < 0 && transfer->offset < 0 ? -errno : result;
}

/* Unlike fsync, the system's call refuses a file that is open only for reading. */
ptrdiff_t weft__descriptor_sync(int descriptor) {
    weft__identity identity;
    if (weft__descriptor_identify(descriptor, &identity) != 0) return -EBADF;
    if (identity.kind != WEFT__FILE) return -EINVAL;
    return FlushFileBuffers(weft__handle_of(descriptor)) ? 0 : -weft__last_errno();
}

/* ---- Sockets. ---- */

static ULONG at_most_largest(size_t size) {
    return size < LARGEST_TRANSFER ? (ULONG)size : LARGEST_TRANSFER;
}

/* Only a stream may be sent in several calls. A datagram would arrive as several. */
__attribute__((noinline)) static ptrdiff_t send_pieces(const weft__transfer *transfer) {
    if (transfer->piece_count > MOST_PIECES) {
        int type = socket_option(transfer->descriptor, SO_TYPE);
        if (type != SOCK_STREAM) return type < 0 ? type : -EMSGSIZE;
    }
    WSABUF buffers[MOST_PIECES];
    DWORD count = 0, sent;
    for (size_t total = 0;
         count < MOST_PIECES && count < transfer->piece_count && total < LARGEST_TRANSFER;
         total += transfer->pieces[count++].size)
        buffers[count] = (WSABUF){at_most_largest(transfer->pieces[count].size),
                                  (char *)transfer->pieces[count].data};
    return WSASend(weft_socket_of_descriptor(transfer->descriptor), buffers, count, &sent, 0, NULL,
                   NULL) == 0
               ? (ptrdiff_t)sent
               : weft__socket_failure();
}

/* Reading part of a datagram fills the buffer, and is no failure. */
ptrdiff_t weft__descriptor_try_socket(const weft__transfer *transfer) {
    if (!weft__is_socket(transfer->descriptor)) return -ENOTSOCK;
    if (transfer->pieces) return send_pieces(transfer);
    SOCKET socket = weft_socket_of_descriptor(transfer->descriptor);
    int size = (int)at_most_largest(transfer->size);
    bool reads = transfer->direction == WEFT_READABLE;
    int count =
        reads ? recv(socket, transfer->data, size, 0) : send(socket, transfer->data, size, 0);
    if (count >= 0) return count;
    return reads && WSAGetLastError() == WSAEMSGSIZE ? size : weft__socket_failure();
}

ptrdiff_t weft__descriptor_accept(void *transfer) { return weft__descriptor_try_accept(transfer); }

ptrdiff_t weft__descriptor_try_accept(weft__transfer *transfer) {
    SOCKET connection = accept(weft_socket_of_descriptor(transfer->descriptor), NULL, NULL);
    if (connection == INVALID_SOCKET)
        return WSAGetLastError() == WSAECONNRESET ? -EAGAIN : weft__socket_failure();
    SetHandleInformation((HANDLE)connection, HANDLE_FLAG_INHERIT, 0);
    return weft_descriptor_of_socket(connection);
}

int weft__descriptor_connect(int descriptor, const void *address, size_t size) {
    if (size > sizeof(struct sockaddr_storage)) return -EINVAL;
    if (!weft__is_socket(descriptor)) return socket_option(descriptor, SO_TYPE);
    if (connect(weft_socket_of_descriptor(descriptor), address, (int)size) == 0) return 0;
    return WSAGetLastError() == WSAEWOULDBLOCK ? -EINPROGRESS : weft__socket_failure();
}

int weft__descriptor_listens(int descriptor) { return socket_option(descriptor, SO_ACCEPTCONN); }

int weft__descriptor_connect_result(int descriptor) {
    int result = socket_option(descriptor, SO_ERROR);
    return result > 0 ? -weft__errno_from_windows((DWORD)result) : result;
}
