/* A listener on Windows, for Ctrl-Break. The system runs the handler of a console's event on a new
 * thread, which is not attached. So there is nothing else to start, and a dump works even while a
 * collection hangs. */
#include "base/runtime/log.h"
#include "sched/debug/listener.h"
#include "sched/thread/world.h"
#include <signal.h>
#include <weft/error.h>
#include <windows.h>

const weft__setting_word weft__listener_signals[] = {{"SIGBREAK", SIGBREAK}, {"off", 0}, {0}};

static weft__listener *_Atomic listener;
static SRWLOCK acting;

static BOOL WINAPI on_event(DWORD event) {
    if (event != CTRL_BREAK_EVENT) return false;
    AcquireSRWLockExclusive(&acting);
    if (listener->act() != 0)
        weft__log(WEFT__LOG_WARNING, "%s: %s", listener->signal->name, weft_last_error());
    ReleaseSRWLockExclusive(&acting);
    return true;
}

int weft__listener_start(weft__listener *self) {
    weft__listener *other = NULL;
    if (!self->signal->value) return 0;
    if (atomic_compare_exchange_strong(&listener, &other, self))
        SetConsoleCtrlHandler(on_event, true);
    else if (other != self)
        return weft_fail(WEFT_EINVAL, "%s and %s must not be the same signal", self->signal->name,
                         other->signal->name);
    return 0;
}

static void await_action(void *unused) {
    (void)unused;
    AcquireSRWLockExclusive(&acting);
    ReleaseSRWLockExclusive(&acting);
}

void weft__listener_await(weft__listener *self) {
    if (listener == self) weft__run_safe(await_action, NULL);
}
