/* What runs when a thread exits on Windows.
 *
 * Exit hooks run from a callback in the module's TLS directory. Fiber-local storage has callbacks
 * too, but those also run when the host deletes a fiber, and while the process exits. A thread that
 * needs a hook after that callback gets a successor instead: a thread that waits for it to end. */
#include "atomics/platform.h"
#include "base/os/thread.h"
#include "base/os/thread_windows.h"
#include <stdlib.h>

atomic_bool weft__os_main_has_exited;

enum { MOST_HOOKS = 8, MOST_ROUNDS = 4 };

typedef struct armed_hooks {
    weft__exit_hook *hooks[MOST_HOOKS];
    void *values[MOST_HOOKS];
    bool have_run, has_successor;
} armed_hooks;

WEFT__THREAD_LOCAL(armed_hooks, armed, 0)

bool weft__exit_hook_arm(weft__exit_hook *hook, void *value) {
    armed_hooks *own = armed();
    int index = 0;
    while (index < MOST_HOOKS && own->hooks[index] && own->hooks[index] != hook) index++;
    if (index == MOST_HOOKS || own->have_run) return false;
    own->hooks[index] = hook;
    own->values[index] = value;
    return true;
}

/* A hook may arm others, or itself again. */
static void NTAPI on_thread_event(void *module, DWORD event, void *unused) {
    (void)module, (void)unused;
    if (event != DLL_THREAD_DETACH) return;
    if (weft__os_thread_is_main()) weft__os_main_has_exited = true;
    armed_hooks *own = armed();
    for (int step = 0; step < MOST_ROUNDS * MOST_HOOKS; step++) {
        void *value = own->values[step % MOST_HOOKS];
        own->values[step % MOST_HOOKS] = NULL;
        if (value) own->hooks[step % MOST_HOOKS]->fn(value);
    }
    own->have_run = true;
}

typedef struct succession {
    HANDLE thread; /* while this is open, no other thread gets the id */
    void (*fn)(int ended_id);
} succession;

static void succeed(void *allocated) {
    succession *own = allocated;
    WaitForSingleObject(own->thread, INFINITE);
    own->fn((int)GetThreadId(own->thread));
    CloseHandle(own->thread);
    free(own);
}

bool weft__os_after_thread_exit(void (*fn)(int ended_id)) {
    if (armed()->has_successor) return true;
    succession *own = malloc(sizeof *own);
    if (!own) return false;
    *own = (succession){
        OpenThread(SYNCHRONIZE | THREAD_QUERY_INFORMATION, false, GetCurrentThreadId()), fn};
    const weft__os_thread_options options = {"weft successor", .is_unawaited = true};
    weft__os_thread successor;
    if (own->thread && weft__os_thread_start(&successor, succeed, own, options) == 0) {
        weft__os_thread_detach(successor);
        return armed()->has_successor = true;
    }
    CloseHandle(own->thread);
    free(own);
    return false;
}

/* The linker sorts these sections by name. A late letter puts this after the destructors of the
 * thread-locals of a host that is in the same module. */
__attribute__((used, section(".CRT$XLY"))) static const PIMAGE_TLS_CALLBACK callback =
    on_thread_event;
