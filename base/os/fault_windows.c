/* fault.h on Windows. A vectored handler sees each fault before any handler of the host's, and the
 * filter for unhandled exceptions sees it after them. */
#include "base/os/fault.h"
#include "base/os/stack_windows.h"
#include "base/os/suspend_windows.h"
#include <signal.h>
#include <stdatomic.h>

static weft__fault_handlers fault_handlers;
static LPTOP_LEVEL_EXCEPTION_FILTER host_filter;

/* The system reports an overflow while a little of the stack is left, to run this on. */
static LONG WINAPI on_any_exception(EXCEPTION_POINTERS *exception) {
    const EXCEPTION_RECORD *record = exception->ExceptionRecord;
    if (record->ExceptionCode == EXCEPTION_STACK_OVERFLOW)
        fault_handlers.claim(weft__stack_reservation(), NULL);
    else if (record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION)
        fault_handlers.claim((const char *)record->ExceptionInformation[1], NULL);
    return EXCEPTION_CONTINUE_SEARCH;
}

static const char *name_of_fault(DWORD code) {
    switch (code) {
    case EXCEPTION_ACCESS_VIOLATION: return "an access violation";
    case EXCEPTION_IN_PAGE_ERROR: return "a failed read of a page";
    case EXCEPTION_ILLEGAL_INSTRUCTION:
    case EXCEPTION_PRIV_INSTRUCTION: return "an illegal instruction";
    case EXCEPTION_INT_DIVIDE_BY_ZERO:
    case EXCEPTION_INT_OVERFLOW: return "a failed division";
    default: return NULL;
    }
}

static LONG WINAPI on_unhandled(EXCEPTION_POINTERS *exception) {
    const EXCEPTION_RECORD *record = exception->ExceptionRecord;
    LONG outcome = host_filter ? host_filter(exception) : EXCEPTION_CONTINUE_SEARCH;
    const char *name = name_of_fault(record->ExceptionCode);
    if (outcome != EXCEPTION_CONTINUE_SEARCH || !name) return outcome;
    const void *address = record->NumberParameters > 1 ? (void *)record->ExceptionInformation[1]
                                                       : record->ExceptionAddress;
    fault_handlers.report(name, address, weft__frame_interrupted(exception->ContextRecord));
    weft__os_thread_suspend_no_more();
    return outcome;
}

void weft__os_watch_faults(weft__fault_handlers handlers) {
    fault_handlers = handlers;
    AddVectoredExceptionHandler(true, on_any_exception);
    host_filter = SetUnhandledExceptionFilter(on_unhandled);
}

/* ---- Aborts. ---- */

static void (*_Atomic before_abort)(void);

static void on_abort(int number) {
    (void)number;
    before_abort();
}

void weft__os_watch_aborts(void (*fn)(void)) {
    before_abort = fn;
    void (*before)(int) = signal(SIGABRT, on_abort);
    if (before != SIG_DFL) signal(SIGABRT, before);
}
