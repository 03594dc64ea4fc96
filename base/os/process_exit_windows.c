/* weft__process_atexit on Windows.
 *
 * The C library holds a lock while it runs exit handlers, so a thread that adds one meanwhile waits
 * for ever, and a handler of the host's may be waiting for that thread. So Weft keeps its handlers
 * in a list of its own, and a thread that nothing waits for tells the C library to run them. */
#include "atomics/platform.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include <stdatomic.h>

enum { MOST_HANDLERS = 8 };

static void (*_Atomic handlers[MOST_HANDLERS])(void);
static atomic_int count;

/* The C library may call this several times, and each handler runs once. */
static void run_handlers(void) {
    for (int index = MOST_HANDLERS - 1; index >= 0; index--) {
        void (*fn)(void) = atomic_exchange(&handlers[index], NULL);
        if (fn) fn();
    }
}

static void tell_libc(void *unused) {
    (void)unused;
    weft__libc_atexit(run_handlers);
}

bool weft__process_atexit(void (*fn)(void)) {
    int index = count++;
    if (index >= MOST_HANDLERS) return false;
    handlers[index] = fn;
    const weft__os_thread_options options = {"weft atexit", .is_unawaited = true};
    weft__os_thread thread;
    if (weft__os_thread_start(&thread, tell_libc, NULL, options) == 0)
        weft__os_thread_detach(thread);
    return true;
}

/* If the "weft atexit" thread is late or cannot start, the handlers still run: after the host's,
 * and before those of WEFT__AT_EXIT, whose constructors run before this one. */
__attribute__((constructor(102))) static void tell_libc_at_load(void) { tell_libc(NULL); }
