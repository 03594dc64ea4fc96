/* libc_linux.h on glibc. */
#include "base/os/libc_linux.h"
#include "base/os/system.h"
#include <gnu/libc-version.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the first stack pointer, and another name for clone */
extern char *__libc_stack_end;
int __clone(int (*fn)(void *), void *stack, int flags, void *arg, ...);
/* NOLINTEND(bugprone-reserved-identifier) */

const size_t weft__libc_thread_stack = 0;
const int weft__libc_cancel_signal = 32;

const char *weft__libc_version(void) { return gnu_get_libc_version(); }
const char *weft__errno_text(int number) { return strerrordesc_np(number); }
char *weft__libc_stack_end(void) { return __libc_stack_end; }

bool weft__libc_knows_stack_limit(const char *high) {
    (void)high;
    return true;
}

int weft__libc_clone(int (*fn)(void *), void *stack, int flags, void *arg, int *pidfd) {
    return __clone(fn, stack, flags, arg, pidfd);
}
