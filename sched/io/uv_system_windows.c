/* uv_system.h on Windows, where libuv has error numbers of its own. */
#include "sched/io/uv_system.h"
#include <errno.h>

int weft__errno_of_libuv(int status) {
#define BOTH(name)                                                                                 \
    { UV_##name, name }
    static const int pairs[][2] = {
        BOTH(E2BIG),        BOTH(EACCES),      BOTH(EADDRINUSE),   BOTH(EADDRNOTAVAIL),
        BOTH(EAFNOSUPPORT), BOTH(EAGAIN),      BOTH(EALREADY),     BOTH(EBADF),
        BOTH(EBUSY),        BOTH(ECANCELED),   BOTH(ECONNABORTED), BOTH(ECONNREFUSED),
        BOTH(ECONNRESET),   BOTH(EEXIST),      BOTH(EFAULT),       BOTH(EFBIG),
        BOTH(EHOSTUNREACH), BOTH(EINVAL),      BOTH(EIO),          BOTH(EISCONN),
        BOTH(EISDIR),       BOTH(ELOOP),       BOTH(EMFILE),       BOTH(EMSGSIZE),
        BOTH(ENAMETOOLONG), BOTH(ENETUNREACH), BOTH(ENOBUFS),      BOTH(ENOENT),
        BOTH(ENOMEM),       BOTH(ENOSPC),      BOTH(ENOSYS),       BOTH(ENOTCONN),
        BOTH(ENOTDIR),      BOTH(ENOTEMPTY),   BOTH(ENOTSOCK),     BOTH(ENOTSUP),
        BOTH(EPERM),        BOTH(EPIPE),       BOTH(EROFS),        BOTH(ESRCH),
        BOTH(ETIMEDOUT),    BOTH(EXDEV)};
    for (size_t index = 0; index < ARRAYSIZE(pairs); index++)
        if (pairs[index][0] == status) return pairs[index][1];
    return -status;
}

void weft__uv_loop_will_close(const uv_loop_t *loop) { (void)loop; }
