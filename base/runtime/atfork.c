/* Runs the handlers that files register with WEFT__ATFORK, on the thread that calls fork(). Before
 * the fork() it takes every registered lock, so that the child process inherits consistent state.
 *
 * No file knows the order of all those locks. So each is awaited only until a timeout, since its
 * holder may be waiting for a lock that this thread has already taken. After a timeout, all are
 * released and the attempt restarts with that lock first and twice the timeout. */
#include "base/os/system.h"
#include "base/runtime/subsystem.h"
#include <stdlib.h>
#include <weft/runtime.h>

enum { FIRST_TIMEOUT_NS = 200000 };

unsigned weft__process_generation;

static weft__atfork_handlers *registered; /* complete before main */
static weft__lock atfork_lock;            /* one fork() at a time; guards `outermost` */
static weft__lock *outermost;             /* the lock that last timed out, which is taken first */

void weft__atfork_register(weft__atfork_handlers *handlers) {
    handlers->next = registered;
    registered = handlers;
}

static bool has_inner_lock(const weft__atfork_handlers *each) {
    return each->lock && each->lock != outermost;
}

static void release_until(const weft__atfork_handlers *end) {
    for (const weft__atfork_handlers *each = registered; each != end; each = each->next)
        if (has_inner_lock(each)) weft__lock_release(each->lock);
    if (outermost) weft__lock_release(outermost);
}

/* Returns false, with no lock held, after a timeout. */
static bool try_to_take_all(uint64_t timeout) {
    if (outermost) weft__lock_acquire(outermost);
    for (const weft__atfork_handlers *each = registered; each; each = each->next) {
        if (!has_inner_lock(each) || weft__lock_try(each->lock) ||
            weft__lock_acquire_until(each->lock, weft_now() + timeout))
            continue;
        release_until(each);
        outermost = each->lock;
        return false;
    }
    return true;
}

static void prepare(void) {
    weft__lock_acquire(&atfork_lock);
    for (uint64_t timeout = FIRST_TIMEOUT_NS; !try_to_take_all(timeout);) timeout *= 2;
    for (const weft__atfork_handlers *each = registered; each; each = each->next)
        if (each->before) each->before();
}

static void finish(void) {
    for (const weft__atfork_handlers *each = registered; each; each = each->next)
        if (each->after) each->after();
    release_until(NULL);
    weft__lock_release(&atfork_lock);
}

static void finish_in_child(void) {
    weft__process_generation++;
    finish();
    for (const weft__atfork_handlers *each = registered; each; each = each->next)
        if (each->child) each->child();
}

/* The holder of one of Weft's locks may be about to allocate, so Weft must take its locks before
 * jemalloc's atfork handler takes jemalloc's. Prepare handlers run in reverse order of
 * registration, so this first makes jemalloc register, by allocating. */
WEFT__REGISTER static void register_with_system(void) {
    void *volatile first = malloc(1);
    free(first);
    weft__process_atfork(prepare, finish, finish_in_child);
}
