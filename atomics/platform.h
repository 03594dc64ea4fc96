/* What the runtime needs from the system and its C library at compile time. platform_glibc.h,
 * platform_musl.h and platform_windows.h each define all of these macros.
 *
 * WEFT__THREAD_LOCAL(type, name, initializer...) defines a thread-local variable for one file, and
 * `type *name(void)`, which gives the calling thread's. Using it takes no lock and allocates
 * nothing. The compiler may keep the result across a call during which the task moves to another
 * thread, so a function that uses one is either out of line or never waits.
 *
 * WEFT__CURRENT(type, name) defines a thread-local pointer that has no such rule.
 * weft__current_read(result, name) reads that of the thread that is running at this instant, from
 * any file, and weft__current_write(name, value) stores in it.
 *
 * weft__frame_record() is the address where the calling function has saved its caller's frame
 * pointer, just below its return address.
 *
 * weft__jump_with_six(fn, a, b, c, d, e, f) calls an assembly function with six words, in such a
 * way that the compiler can make it a tail call.
 *
 * WEFT__LOWEST_FREE_SIGNAL is the first real-time signal that programs may use, and above 64 if
 * there is none.
 *
 * WEFT__PTHREAD_ONCE_SURVIVES_FORK is 1 if the child of a fork() that has interrupted a
 * pthread_once runs its function again, and 0 if the child waits for ever.
 *
 * WEFT__BINDS_WEAKLY is 1 if a weak reference finds a function in another module of the process.
 *
 * WEFT__AT_EXIT(fn) runs fn as the process exits, after the host's own exit handlers, and while the
 * other threads still exist. It needs base/os/system.h. */
#pragma once
#include "atomics/cpu.h"

#if defined(_WIN32)
#include "atomics/platform_windows.h"
#elif defined(__GLIBC__)
#include "atomics/platform_glibc.h"
#else
#include "atomics/platform_musl.h"
#endif
