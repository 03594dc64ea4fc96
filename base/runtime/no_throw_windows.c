/* The exception handlers of frames that no C++ exception may leave. Windows calls them as it
 * searches the stack for a handler, for faults too. A longjmp unwinds the stack in the same way. */
#include "base/runtime/crash.h"
#include <windows.h>

/* For the frame of weft__call_no_throw, and for the outermost frame of a pooled stack. */
EXCEPTION_ROUTINE weft__no_throw_personality, weft__outermost_personality;

/* The codes with which gcc's and Microsoft's libraries throw. */
enum { THROWN_BY_GCC = 0x20474343 };
static const DWORD THROWN_BY_MSVC = 0xe06d7363;

/* Does what the first frame of every thread does. When the filter lets gcc's exception go on, its
 * library calls std::terminate, which names the exception. */
static EXCEPTION_DISPOSITION treat_as_unhandled(EXCEPTION_RECORD *record, CONTEXT *context) {
    if (record->ExceptionCode == THROWN_BY_GCC) return ExceptionContinueExecution;
    LONG outcome = UnhandledExceptionFilter(&(EXCEPTION_POINTERS){record, context});
    if (outcome == EXCEPTION_EXECUTE_HANDLER)
        TerminateProcess(GetCurrentProcess(), record->ExceptionCode);
    return outcome == EXCEPTION_CONTINUE_EXECUTION ? ExceptionContinueExecution
                                                   : ExceptionContinueSearch;
}

static bool is_thrown(const EXCEPTION_RECORD *record) {
    return record->ExceptionCode == THROWN_BY_GCC || record->ExceptionCode == THROWN_BY_MSVC;
}

/* The frame keeps `what` just above the space that it leaves for its callee's four arguments. */
EXCEPTION_DISPOSITION weft__no_throw_personality(EXCEPTION_RECORD *record, void *frame,
                                                 CONTEXT *context, void *dispatcher) {
    (void)dispatcher;
    if (!is_thrown(record)) return ExceptionContinueSearch;
    weft__crash_report_escape(((const char **)frame)[4], WEFT__BY_EXCEPTION);
    return treat_as_unhandled(record, context);
}

EXCEPTION_DISPOSITION weft__outermost_personality(EXCEPTION_RECORD *record, void *frame,
                                                  CONTEXT *context, void *dispatcher) {
    (void)frame, (void)dispatcher;
    if (record->ExceptionFlags & EXCEPTION_UNWINDING)
        weft__crash_report_escape(NULL, WEFT__BY_LONGJMP);
    if (is_thrown(record)) weft__crash_report_escape(NULL, WEFT__BY_EXCEPTION);
    return treat_as_unhandled(record, context);
}
