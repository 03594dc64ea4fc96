/* Suspending threads, for the *_windows files only. */
#pragma once
#include <stdbool.h>
#include <windows.h>

/* Suspends another thread of this process, and reads the registers that context->ContextFlags
 * names. Returns a handle for weft__os_thread_resume, or NULL if the thread is left running.
 *
 * A thread is never left suspended in ntdll's own code, where it may hold a lock that the caller
 * needs, such as one of WakeByAddress. So this may fail for a thread that is there very often. */
HANDLE weft__os_thread_suspend(int id, CONTEXT *context);
void weft__os_thread_resume(HANDLE thread);

/* Whether a suspended thread is in the kernel. */
bool weft__os_thread_is_in_kernel(const CONTEXT *context);
