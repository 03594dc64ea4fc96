/* Descriptors whose opening ThreadSanitizer does not see, for the *_linux files only. */
#pragma once
#include "base/util/sanitizer.h"
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The sanitizer would take the use of a pidfd, a memfd or a copy for a race with the number's
 * previous owner. So this moves it to a number that the sanitizer has seen opened. */
static inline int weft__show_to_sanitizer(int descriptor) {
    int seen = weft__has_tsan() && descriptor >= 0 ? eventfd(0, EFD_CLOEXEC) : -1;
    if (seen < 0) return descriptor;
    if (seen <= STDERR_FILENO) {
        close(seen);
        return descriptor;
    }
    syscall(SYS_dup3, descriptor, seen, O_CLOEXEC);
    syscall(SYS_close, descriptor);
    return seen;
}
