/* Files, pipes, sockets and terminals, by their ordinary descriptors. A call suspends only its
 * task, works whether or not O_NONBLOCK is set, leaves the descriptor's flags as they were, and
 * never raises SIGPIPE. In a canceled task, all calls but weft_close give WEFT_ECANCELED. Neither
 * cancellation nor a deadline interrupts a system call on a regular file or a disk; docs/io.md
 * lists the few other such cases. */
#pragma once
#include <weft/error.h>

/* flags and mode are those of open(2). O_CLOEXEC is added. The caller owns the descriptor.
 * Any thread; may wait. */
WEFT_API int weft_open(int *descriptor, const char *path, int flags, unsigned mode);

/* Closes any descriptor. The descriptor is closed even if the result is an error. Calls that are
 * waiting on it give WEFT_ECLOSED.
 * Any thread; may wait. */
WEFT_API int weft_close(int descriptor);

/* Waits for at least one byte and reads up to size. *count is 0 at the end of the input.
 * Any thread; may wait. */
WEFT_API int weft_read(int descriptor, void *data, size_t size, size_t *count);
WEFT_API int weft_read_until(int descriptor, void *data, size_t size, size_t *count,
                             uint64_t deadline);

/* Writes all size bytes. Unless count is NULL, *count is the number written, also after a failure.
 * Any thread; may wait. */
WEFT_API int weft_write(int descriptor, const void *data, size_t size, size_t *count);
WEFT_API int weft_write_until(int descriptor, const void *data, size_t size, size_t *count,
                              uint64_t deadline);

typedef struct weft_piece {
    const void *data;
    size_t size;
} weft_piece;

/* A vectored write: weft_write of the pieces joined together, in one system call where possible.
 * There may be any number of pieces, but at most 1,024 in a datagram.
 * Any thread; may wait. */
WEFT_API int weft_writev(int descriptor, const weft_piece *pieces, size_t piece_count,
                         size_t *count);
WEFT_API int weft_writev_until(int descriptor, const weft_piece *pieces, size_t piece_count,
                               size_t *count, uint64_t deadline);

/* Read and write at an offset, without moving the file's position. A read is short only at the end
 * of the file.
 * Any thread; may wait. */
WEFT_API int weft_read_at(int descriptor, void *data, size_t size, size_t *count, int64_t offset);
WEFT_API int weft_write_at(int descriptor, const void *data, size_t size, size_t *count,
                           int64_t offset);

/* Waits until what was written to the file is on its disk. Any thread; may wait. */
WEFT_API int weft_fsync(int descriptor);

/* Runs any other call on files, such as stat or rename. fn runs as in weft_blocking, but queues
 * when too many threads are blocked. If fn returns -1, the result is WEFT_ERRNO(errno), and the
 * message names path.
 * Any thread; may wait. */
WEFT_API int weft_file_call(int (*fn)(const char *path, void *arg), const char *path, void *arg);

/* Writes the formatted text and a newline. Lines printed to one file, through whatever descriptors,
 * never mix. Once part of a line is out, cancellation and the deadline no longer end the call.
 * Any thread; may wait. */
WEFT_API int weft_print(int descriptor, const char *format, ...) WEFT_PRINTF(2, 3);
WEFT_API int weft_print_until(int descriptor, uint64_t deadline, const char *format, ...)
    WEFT_PRINTF(3, 4);

/* The next connection to a listening socket, with O_CLOEXEC set. The caller owns it.
 * Any thread; may wait. */
WEFT_API int weft_accept(int *connection, int listener);
WEFT_API int weft_accept_until(int *connection, int listener, uint64_t deadline);

/* address is a struct sockaddr. After a failure the socket is good only for closing.
 * Any thread; may wait. */
WEFT_API int weft_connect(int descriptor, const void *address, size_t size);
WEFT_API int weft_connect_until(int descriptor, const void *address, size_t size,
                                uint64_t deadline);

/* Convert between a socket of the system's and its descriptor. They differ only on Windows, where
 * the first also makes the SOCKET non-blocking. The socket stays the caller's. Neither result is a
 * code: what is no socket gives -1 or INVALID_SOCKET there.
 * Any thread; never waits or collects. */
WEFT_API int weft_descriptor_of_socket(uintptr_t socket);
WEFT_API uintptr_t weft_socket_of_descriptor(int descriptor);

enum { WEFT_READABLE = 1, WEFT_WRITABLE = 2, WEFT_HUNG_UP = 4 };

/* Waits until the descriptor is readable or writable, as events asks, or has hung up or failed.
 * Unless ready is NULL, *ready says which. Any number of tasks may wait on one descriptor, and all
 * whose events are ready wake. A regular file is always ready.
 * Any thread; may wait. */
WEFT_API int weft_poll(int descriptor, unsigned events, unsigned *ready);
WEFT_API int weft_poll_until(int descriptor, unsigned events, unsigned *ready, uint64_t deadline);
