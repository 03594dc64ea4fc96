/* The personality routine of frames that no exception may leave, in the Itanium C++ ABI. Each such
 * frame keeps `what`, or NULL, at its stack pointer. */
#include "base/runtime/crash.h"
#include <unwind.h>

_Unwind_Reason_Code weft__no_throw_personality(int version, _Unwind_Action actions,
                                               uint64_t language,
                                               struct _Unwind_Exception *exception,
                                               struct _Unwind_Context *frame);

/* Failing the search for a handler makes C++ call std::terminate, which names the exception. */
_Unwind_Reason_Code weft__no_throw_personality(int version, _Unwind_Action actions,
                                               uint64_t language,
                                               struct _Unwind_Exception *exception,
                                               struct _Unwind_Context *frame) {
    (void)version, (void)language, (void)exception;
    weft__crash_report_escape(*(const char **)_Unwind_GetCFA(frame), actions & _UA_FORCE_UNWIND
                                                                         ? WEFT__BY_THREAD_EXIT
                                                                         : WEFT__BY_EXCEPTION);
    return _URC_FATAL_PHASE1_ERROR;
}
