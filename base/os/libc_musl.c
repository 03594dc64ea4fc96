/* libc_linux.h on musl. */
#include "base/os/libc_linux.h"
#include "base/os/pages.h"
#include "base/os/system.h"
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* musl's own 128 KiB is too little for the host's code that the members of a team run. */
const size_t weft__libc_thread_stack = 8 << 20;
const int weft__libc_cancel_signal = 33;

const char *weft__libc_version(void) { return "musl"; }

/* Every unknown number has the same text. */
const char *weft__errno_text(int number) {
    const char *text = strerror(number);
    return strcmp(text, strerror(-1)) != 0 ? text : NULL;
}

/* The kernel puts these bytes just above the auxiliary vector. */
char *weft__libc_stack_end(void) { return (char *)getauxval(AT_RANDOM); }

/* For the main thread, musl reports from the auxiliary vector down to the lowest mapped page. */
bool weft__libc_knows_stack_limit(const char *high) {
    return (size_t)labs(weft__libc_stack_end() - high) > 4 * weft__page_size();
}

int weft__libc_clone(int (*fn)(void *), void *stack, int flags, void *arg, int *pidfd) {
    return clone(fn, stack, flags, arg, pidfd);
}
