/* Running the handlers of a fork, on the thread that forks. */
#include "base/os/system.h"
#include "base/runtime/subsystem.h"
#include <stdlib.h>
#include <weft/runtime.h>

enum { FIRST_PATIENCE_NS = 200000 };

unsigned weft__process_generation;

static weft__atfork_handlers *registered; /* complete before main */
static weft__lock forking;
static weft__lock *outermost; /* under that: the lock that last had to be waited for */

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

/* No file knows the order of all the locks. The holder of one that is slow to come may be waiting
 * for one that is already taken, so then all are let go, and that one is taken first. */
static bool try_to_take_all(uint64_t patience) {
    if (outermost) weft__lock_acquire(outermost);
    for (const weft__atfork_handlers *each = registered; each; each = each->next) {
        if (!has_inner_lock(each) || weft__lock_try(each->lock) ||
            weft__lock_acquire_until(each->lock, weft_now() + patience))
            continue;
        release_until(each);
        outermost = each->lock;
        return false;
    }
    return true;
}

static void prepare(void) {
    weft__lock_acquire(&forking);
    for (uint64_t patience = FIRST_PATIENCE_NS; !try_to_take_all(patience);) patience *= 2;
    for (const weft__atfork_handlers *each = registered; each; each = each->next)
        if (each->before) each->before();
}

static void resume(void) {
    for (const weft__atfork_handlers *each = registered; each; each = each->next)
        if (each->after) each->after();
    release_until(NULL);
    weft__lock_release(&forking);
}

static void resume_in_child(void) {
    weft__process_generation++;
    resume();
    for (const weft__atfork_handlers *each = registered; each; each = each->next)
        if (each->child) each->child();
}

/* A lock's holder may be about to allocate, so Weft must prepare before jemalloc does, which means
 * registering after it. The first allocation makes it register. */
WEFT__REGISTER static void watch_forks(void) {
    void *volatile first = malloc(1);
    free(first);
    weft__process_atfork(prepare, resume, resume_in_child);
}
