/* Writes crash reports. Any thread may get here, even in a signal handler or while the world is
 * stopped, so nothing here takes a lock, calls malloc or maps memory. */
#include "base/runtime/crash.h"
#include "atomics/platform.h"
#include "base/os/fault.h"
#include "base/os/file.h"
#include "base/os/symbol.h"
#include "base/os/thread.h"
#include "base/runtime/log.h"
#include "base/runtime/subsystem.h"
#include "base/unwind/backtrace.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void (*_Atomic weft__before_crash)(void);
static bool (*_Atomic identify_culprit)(weft__culprit *culprit);
static _Atomic int reporter; /* the id of the thread that writes the report, or 0 */

/* Returns only on the first thread to call it, which must then end the process. */
static void become_reporter(void) {
    weft__pthread_cancel_defer();
    int first = 0;
    if (atomic_compare_exchange_strong(&reporter, &first, weft__os_thread_id())) return;
    if (first == weft__os_thread_id()) abort(); /* the report itself has crashed */
    for (;;) weft__futex_sleep(UINT64_MAX);
}

static void reset_in_child(void) { reporter = 0; }

WEFT__ATFORK(.child = reset_in_child)

WEFT_PRINTF(1, 2) static void print_line(const char *format, ...) {
    va_list args;
    va_start(args, format);
    weft__log_line(format, args);
    va_end(args);
}

static void print_frame(weft__probe *probe, uintptr_t code) {
    weft__symbol symbol;
    char line[sizeof symbol + 32] = "    ...\n";
    if (code != WEFT__FRAMES_UNSEEN) {
        weft__symbol_find(probe, code, &symbol);
        snprintf(line, sizeof line, "    %s (%s%s%#zx)\n", *symbol.name ? symbol.name : "?",
                 symbol.file, *symbol.file ? "+" : "", (size_t)symbol.offset);
    }
    weft__write_standard_error(line, strlen(line));
}

/* Starts at `fault`, or at this function's caller if `fault` is NULL. */
__attribute__((noinline)) static void print_backtrace(const weft__culprit *culprit,
                                                      const weft__frame *fault) {
    weft__probe probe;
    weft__probe_open_in_crash(&probe);
    weft__backtrace backtrace = {0};
    weft__frame first =
        fault ? *fault : weft__frame_calling(&probe, (uintptr_t)weft__frame_record());
    if (fault && !weft__probe_read(&probe, first.pc, &(char){0}, 1)) {
        /* A call through a bad pointer: there is no code at pc, and so no frame yet. */
        weft__backtrace_add(&backtrace, first.pc);
        first = weft__frame_before_call(&probe, first);
    }
    weft__backtrace_walk_uncached(&backtrace, &probe, first);
    for (size_t index = 0; index < backtrace.count; index++)
        print_frame(&probe, backtrace.code[index]);
    if (!culprit->spawned_at) return;
    print_line("the task was spawned at");
    print_frame(&probe, culprit->spawned_at);
}

static void print_own_backtrace(void) {
    weft__culprit culprit = {0};
    if (identify_culprit) identify_culprit(&culprit);
    print_backtrace(&culprit, NULL);
}

void weft__crash(const char *format, ...) {
    become_reporter();
    va_list args;
    va_start(args, format);
    weft__log_line(format, args);
    va_end(args);
    print_own_backtrace();
    if (weft__before_crash) weft__before_crash();
    abort();
}

/* ---- Faults. ---- */

static void report_fault(const char *name, const void *address, weft__frame frame) {
    become_reporter();
    weft__culprit culprit = {0};
    if (identify_culprit(&culprit)) {
        print_line("%s at address %#zx in %s", name, (size_t)address, culprit.text);
        print_backtrace(&culprit, &frame);
    }
    if (weft__before_crash) weft__before_crash();
}

void weft__crash_watch_faults(void (*claim)(const char *address, const char *stack_pointer),
                              bool (*identify)(weft__culprit *culprit)) {
    identify_culprit = identify;
    weft__os_watch_faults((weft__fault_handlers){claim, report_fault});
}

/* ---- Exceptions. ---- */

void weft__crash_report_escape(const char *what, weft__escape how) {
    weft__culprit culprit = {0};
    if (!what && identify_culprit(&culprit)) what = culprit.stack_user;
    if (how == WEFT__BY_LONGJMP) weft__crash("a longjmp has escaped from %s", what);
    if (how == WEFT__BY_THREAD_EXIT)
        weft__crash("pthread_exit or pthread_cancel has ended a thread inside %s", what);
    become_reporter();
    print_line("an exception has left %s; catch it there", what);
    print_own_backtrace();
}
