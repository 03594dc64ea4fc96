/* Where glibc and musl differ, for the *_linux files only. libc_glibc.c and libc_musl.c each define
 * these functions, and weft__errno_text of system.h. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

const char *weft__libc_version(void); /* musl does not tell its own, and gives its name */

/* The size of a thread's stack when Weft names none, or 0 for the C library's own default. */
extern const size_t weft__libc_thread_stack;

/* The signal by which pthread_cancel works. */
extern const int weft__libc_cancel_signal;

/* Whether pthread_getattr_np, which has reported a stack that ends at `high`, includes the part
 * into which that stack may yet grow. */
bool weft__libc_knows_stack_limit(const char *high);

/* An address on the main thread's stack, above all of its frames. */
char *weft__libc_stack_end(void);

/* clone, unseen by the sanitizers, which would take it for a fork(). */
int weft__libc_clone(int (*fn)(void *), void *stack, int flags, void *arg, int *pidfd);
