/* disposition.h on Windows, where the only signals from outside are the events of a console. The
 * system runs their handlers on a new thread, the latest first, until one claims the event. */
#include "sched/io/disposition.h"
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <windows.h>

static _Atomic uint64_t watched;
static void (*_Atomic on_caught)(int number);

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

/* A process in a new group starts with Ctrl-C ignored, and a NULL handler changes that. */
void weft__disposition_catch(int number, void (*caught)(int number)) {
    on_caught = caught;
    if (number == SIGINT) SetConsoleCtrlHandler(NULL, false);
    if (atomic_fetch_or(&watched, weft__signal_bit(number)) == 0)
        SetConsoleCtrlHandler(on_event, true);
}

void weft__disposition_restore(int number) {
    if ((watched &= ~weft__signal_bit(number)) == 0) SetConsoleCtrlHandler(on_event, false);
}

void weft__disposition_receive_only(uint64_t signals) { (void)signals; }
