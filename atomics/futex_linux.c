/* Futexes on Linux. */
#include "atomics/futex.h"
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Never inlined, so that no caller keeps errno's address across a change of thread. */
__attribute__((noinline)) static int futex(_Atomic uint32_t *word, int operation, uint32_t value,
                                           const struct timespec *until) {
    int saved = errno;
    long result = syscall(SYS_futex, word, operation, value, until, NULL, FUTEX_BITSET_MATCH_ANY);
    int error = result < 0 ? errno : 0;
    errno = saved;
    return error;
}

bool weft__futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline) {
    struct timespec until = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    return futex(word, FUTEX_WAIT_BITSET_PRIVATE, expected,
                 deadline == UINT64_MAX ? NULL : &until) != ETIMEDOUT;
}

void weft__futex_wake(_Atomic uint32_t *word, int count) {
    futex(word, FUTEX_WAKE_PRIVATE, (uint32_t)count, NULL);
}

void weft__futex_yield(void) { sched_yield(); }
