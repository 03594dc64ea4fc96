/* Descriptors on Windows, for the *_windows files only. Those below WEFT__FIRST_SOCKET are the C
 * library's, which has at most that many. The others stand for sockets, which are non-blocking. */
#pragma once
#include <winsock2.h>

#include "base/os/error_windows.h"
#include "base/os/path_windows.h"
#include "sched/io/descriptor.h"
#include <errno.h>

enum { WEFT__FIRST_SOCKET = 8192 };

static inline bool weft__is_socket(int descriptor) { return descriptor >= WEFT__FIRST_SOCKET; }

/* The handle of a descriptor of either kind, or NULL. */
static inline HANDLE weft__any_handle_of(int descriptor) {
    return weft__is_socket(descriptor) ? (HANDLE)weft_socket_of_descriptor(descriptor)
                                       : weft__handle_of(descriptor);
}

/* The negated errno of the latest call on a descriptor's socket. Winsock says of a closed one that
 * it is not a socket. */
static inline int weft__socket_failure(void) {
    return WSAGetLastError() == WSAENOTSOCK ? -EBADF : -weft__last_errno();
}

/* ---- From device_windows.c, for pipes and consoles. ---- */

/* Whether a task waits in a transfer on it. Windows would make most other calls on it wait too. */
bool weft__device_has_relay(int descriptor);

/* As weft__descriptor_ready. */
int weft__device_ready(int descriptor, unsigned events);

/* Closes a descriptor of the C library's. Transfers on it end with WEFT_ECLOSED. */
int weft__device_close(int descriptor);
