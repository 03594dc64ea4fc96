/* disposition.h on Windows, where the only signals from outside are the events of a console. The
 * system runs their handlers on a new thread, the latest first, until one claims the event. */
#include "base/os/once.h"
#include "sched/io/disposition.h"
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <windows.h>

static _Atomic uint64_t watched;
static void (*_Atomic on_caught)(int number);
static void (*replaced[NSIG])(int number); /* the host's handlers in the C library */

const char *weft__disposition_refusal(int number) {
    if (number == SIGINT || number == SIGBREAK || number == SIGTERM) return NULL;
    return "Windows has only SIGINT, SIGBREAK and SIGTERM";
}

/* After any other event than the two keys, the system ends the process once this returns, or after
 * a few seconds. So the handler stays, to give the watching task that time. */
static BOOL WINAPI on_event(DWORD event) {
    int number = event == CTRL_C_EVENT ? SIGINT : event == CTRL_BREAK_EVENT ? SIGBREAK : SIGTERM;
    if (!(watched & weft__signal_bit(number))) return false;
    on_caught(number);
    if (number == SIGTERM) Sleep(INFINITE);
    return true;
}

/* raise() reaches only the C library's handlers, and resets a handler before calling it. */
static void on_raise(int number) {
    signal(number, on_raise);
    on_caught(number);
}

/* on_event is never removed, since removal would wait for a call that sleeps after SIGTERM. The
 * call of signal() makes the C library install its console handler first, so that on_event runs
 * before it. That handler would take the closing of the console for SIGBREAK. */
static void install(void) {
    signal(SIGBREAK, signal(SIGBREAK, SIG_DFL));
    SetConsoleCtrlHandler(on_event, true);
}

/* A process in a new group starts with Ctrl-C ignored, and a NULL handler changes that. */
void weft__disposition_catch(int number, void (*caught)(int number)) {
    static weft__once once;
    on_caught = caught;
    watched |= weft__signal_bit(number);
    weft__once_run(&once, install);
    if (number == SIGINT) SetConsoleCtrlHandler(NULL, false);
    replaced[number] = signal(number, on_raise);
}

void weft__disposition_restore(int number) {
    signal(number, replaced[number]);
    watched &= ~weft__signal_bit(number);
}

void weft__disposition_receive_only(uint64_t signals) { (void)signals; }
