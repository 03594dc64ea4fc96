/* System calls on the host's descriptors. None suspends the task, so errno is safe inside them, and
 * they give it back negated, as libuv does. */
#pragma once
#include <stddef.h>
#include <weft/io.h>

typedef struct weft__identity {
    enum { WEFT__FILE, WEFT__PIPE, WEFT__DEVICE } kind; /* a socket counts as a device */
    uint64_t number; /* the same for every descriptor of one file */
} weft__identity;

int weft__descriptor_identify(int descriptor, weft__identity *identity);

/* Which of the events, and WEFT_HUNG_UP, hold now. */
int weft__descriptor_ready(int descriptor, unsigned events);

/* One read or write. */
typedef struct weft__transfer {
    int descriptor;
    unsigned direction; /* WEFT_READABLE or WEFT_WRITABLE */
    char *data;
    size_t size;
    int64_t offset; /* -1 for the descriptor's own position */
} weft__transfer;

/* These give -EAGAIN rather than block: for a socket (else -ENOTSOCK), and for a pipe, where the
 * kernel can (else -EOPNOTSUPP). */
ptrdiff_t weft__descriptor_try_socket(const weft__transfer *transfer);
ptrdiff_t weft__descriptor_try_pipe(const weft__transfer *transfer);

/* Given a weft__transfer, these may block, though hardly when the descriptor is ready. */
ptrdiff_t weft__descriptor_move(void *transfer);
ptrdiff_t weft__descriptor_accept(void *transfer);

/* Starts to connect, without blocking. */
int weft__descriptor_connect(int descriptor, const void *address, size_t size);

/* 1 if the socket listens, and 0 if not. */
int weft__descriptor_listens(int descriptor);

/* How the socket's latest connect has ended. */
int weft__descriptor_connect_result(int descriptor);

int weft__descriptor_close(int descriptor);

/* Calls `open_more` and returns its result, while descriptors 0, 1 and 2 are all taken. If the
 * process cannot open a few more descriptors, it fails instead. */
int weft__descriptors_with_room(int (*open_more)(void));

/* A daemon may close every descriptor, and open files of its own under the same numbers. So Weft
 * marks an epoll set that it opens, and looks for the mark before it trusts the number. */
void weft__descriptor_mark(int descriptor);
bool weft__descriptor_is_marked(int descriptor);

/* Sets the cause of an error, "cannot <verb> <the descriptor and its path>: <why>", and returns it.
 * 0 is passed through. */
int weft__descriptor_fail(int error, const char *verb, int descriptor);

/* The same for a path. */
int weft__path_fail(int error, const char *verb, const char *path);

/* Weft's code for one of these results. */
static inline int weft__error_of(ptrdiff_t result) {
    return result < 0 ? WEFT_ERRNO((int)-result) : 0;
}
