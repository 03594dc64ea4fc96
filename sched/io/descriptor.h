/* System calls on the host's descriptors: the platform's half of io/, together with poller.h.
 *
 * None of these suspends the task, so errno cannot change threads inside them. Unless a comment
 * says otherwise, they return a negated errno on failure. */
#pragma once
#include "base/os/file.h"
#include <stddef.h>
#include <weft/io.h>

/* Which file a descriptor refers to, and of what kind. */
typedef struct weft__identity {
    enum { WEFT__FILE, WEFT__PIPE, WEFT__DEVICE } kind; /* a socket counts as a device */
    uint64_t number; /* the same for every descriptor of one file */
} weft__identity;

int weft__descriptor_identify(int descriptor, weft__identity *identity);

/* Returns the `events` that are ready now, plus WEFT_HUNG_UP if that applies. It does not block. */
int weft__descriptor_ready(int descriptor, unsigned events);

/* One read or write. */
typedef struct weft__transfer {
    int descriptor;
    unsigned direction; /* WEFT_READABLE or WEFT_WRITABLE */
    char *data;
    size_t size;
    int64_t offset; /* -1 for the descriptor's own position */
    /* A vectored write has these in place of `data` and `size`. Its first piece is not empty. */
    const weft_piece *pieces;
    size_t piece_count;
} weft__transfer;

/* Returns the number of bytes transferred, -EAGAIN instead of blocking, or -ENOTSOCK for anything
 * but a socket. */
ptrdiff_t weft__descriptor_try_socket(const weft__transfer *transfer);

/* For weft__file_run; the argument is a weft__transfer. It may block, but rarely does when the
 * listener is ready. */
ptrdiff_t weft__descriptor_accept(void *transfer);

/* These block, and go on after a signal. The descriptor that the first opens is closed on exec. The
 * second is for a regular file. */
ptrdiff_t weft__descriptor_open(const char *path, int flags, int mode);
ptrdiff_t weft__descriptor_transfer_file(const weft__transfer *transfer);
ptrdiff_t weft__descriptor_sync(int descriptor);

/* Accepts a connection if the listener is non-blocking, and otherwise returns -EOPNOTSUPP. */
ptrdiff_t weft__descriptor_try_accept(weft__transfer *transfer);

/* Starts to connect, without blocking. */
int weft__descriptor_connect(int descriptor, const void *address, size_t size);

/* 1 if the socket listens, and 0 if not. */
int weft__descriptor_listens(int descriptor);

/* The outcome of the socket's latest connect: 0, or a negated errno. */
int weft__descriptor_connect_result(int descriptor);

int weft__descriptor_close(int descriptor);

/* False only for a socket whose close does not wait for its data to be sent. */
bool weft__descriptor_close_may_block(int descriptor);

/* Calls `open_more` and returns its result. Meanwhile descriptors 0, 1 and 2 are all occupied, so
 * `open_more` cannot be given one of them. If the process cannot open several more descriptors,
 * this fails without the call. */
int weft__descriptors_with_room(int (*open_more)(void));

/* A daemon may close every descriptor, and open files of its own under the same numbers. So on
 * Linux Weft marks each epoll set that it opens, and checks for the mark before it trusts the
 * number. */
void weft__descriptor_mark(int descriptor);
bool weft__descriptor_is_marked(int descriptor);

/* What the descriptor is open on, for a message. False if that is unknown. */
bool weft__descriptor_path(int descriptor, char path[WEFT__PATH_SIZE]);

/* ---- Messages, from failure.c. ---- */

/* The words for one of Weft's error codes. For a code that says little, such as WEFT_EINVAL, they
 * are weft_last_error. */
const char *weft__reason(int error);

/* Takes one of Weft's error codes and returns it. Unless it is 0, weft_last_error becomes "cannot
 * <verb> <the descriptor and its path>: <reason>". */
int weft__descriptor_fail(int error, const char *verb, int descriptor);

/* The same for a path. */
int weft__path_fail(int error, const char *verb, const char *path);

/* Converts a count or a negated errno to 0 or Weft's error code. */
static inline int weft__error_of(ptrdiff_t result) {
    return result < 0 ? WEFT_ERRNO((int)-result) : 0;
}
