/* Suspending threads, for the *_windows files only. */
#pragma once
#include <stdbool.h>
#include <windows.h>

/* Suspends another thread of this process, and reads the registers that context->ContextFlags
 * names. Returns a handle for weft__os_thread_resume, or NULL if the thread is left running.
 *
 * The thread may hold any lock of the system's or of the C library's, such as that of the heap, but
 * none that the functions of futex.h need. */
HANDLE weft__os_thread_suspend(int id, CONTEXT *context);
void weft__os_thread_resume(HANDLE thread);

/* Makes all later suspensions fail. Call it when the system is about to end the process for a
 * fault. Under Wine the faulting thread kills the others first, so if one of those had just
 * suspended it, nothing would resume it. */
void weft__os_thread_suspend_no_more(void);

/* Whether a suspended thread is in the kernel. */
bool weft__os_thread_is_in_kernel(const CONTEXT *context);
