/* Error codes, and the messages that weft_last_error returns. */
#include "base/runtime/error.h"
#include "atomics/platform.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "base/runtime/memory.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

WEFT__THREAD_LOCAL(weft__cause, threads_cause, 0)
WEFT__THREAD_LOCAL(weft__cause *, tasks_cause, NULL) /* NULL while the thread's own is current */

int weft_errno_of(int code) { return code < WEFT_ERRNO(0) ? WEFT_ERRNO(0) - code : 0; }

const char *weft_strerror(int code) {
    const char *of_system = weft_errno_of(code) ? weft__errno_text(weft_errno_of(code)) : NULL;
    if (of_system) return of_system;
    switch (code) {
    case 0: return "success";
    case WEFT_EINVAL: return "invalid argument";
    case WEFT_ENOMEM: return "out of memory";
    case WEFT_EBUSY: return "busy";
    case WEFT_ETIMEDOUT: return "timed out";
    case WEFT_ECANCELED: return "canceled";
    case WEFT_ECLOSED: return "closed";
    case WEFT_EIO: return "input or output failed";
    case WEFT_ENOTSUP: return "not supported";
    case WEFT_ENOGPU: return "no usable GPU";
    case WEFT_EGPU: return "the GPU failed";
    case WEFT_ENONAME: return "no such host or service";
    default: return "unknown error";
    }
}

/* Functions that touch a thread-local are never inlined. The task may have moved to another thread
 * since the caller computed the variable's address. */
__attribute__((noinline)) void weft__cause_use(weft__cause *cause) { *tasks_cause() = cause; }

void weft__cause_clear(weft__cause *cause) {
    weft__free(cause->allocated);
    *cause = (weft__cause){0};
}

static void clear_at_exit(void *cause) { weft__cause_clear(cause); }

/* Whether the current cause will be cleared when its task or its thread ends. */
__attribute__((noinline)) static bool ensure_clearing(void) {
    static weft__exit_hook at_exit = {clear_at_exit};
    return *tasks_cause() || weft__exit_hook_arm(&at_exit, threads_cause());
}

__attribute__((noinline)) static void swap_current(weft__cause *other) {
    weft__cause *current = *tasks_cause() ? *tasks_cause() : threads_cause();
    weft__cause before = *current;
    *current = *other;
    *other = before;
}

void weft__cause_swap(weft__cause *other) {
    ensure_clearing();
    swap_current(other);
}

__attribute__((noinline)) const char *weft_last_error(void) {
    const weft__cause *cause = *tasks_cause() ? *tasks_cause() : threads_cause();
    return cause->text ? cause->text : "";
}

int weft__fail_literal(int code, const char *literal) {
    weft__cause cause = {literal};
    weft__cause_swap(&cause);
    if (cause.allocated) weft__cause_clear(&cause);
    return code;
}

__attribute__((noinline)) int weft_fail(int code, const char *format, ...) {
    int saved = errno;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 || !ensure_clearing() ? NULL : weft__alloc_no_error((size_t)length + 1);
    if (text) {
        errno = saved;
        va_start(args, format);
        vsnprintf(text, (size_t)length + 1, format, args);
        va_end(args);
    }
    const char *brief =
        code == WEFT_ENOMEM ? "out of memory or address space" : weft_strerror(code);
    weft__cause cause = {text ? text : brief, text};
    swap_current(&cause);
    weft__cause_clear(&cause);
    errno = saved;
    return code;
}
