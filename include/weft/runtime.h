/* The runtime. There is one per process, started by the first call that needs it. The child of a
 * fork() may use it. Only the caller of fork() exists there, and waiting for any other task gives
 * WEFT_ECANCELED. */
#pragma once
#include <weft/api.h>

/* The version of these headers. The library that a program runs with may be a later one. */
#define WEFT_VERSION_MAJOR 1
#define WEFT_VERSION_MINOR 1
#define WEFT_VERSION_PATCH 0

/* For #if: whether these headers are of that release or a later one. */
#define WEFT_VERSION_AT_LEAST(major, minor)                                                        \
    (WEFT_VERSION_MAJOR > (major) ||                                                               \
     (WEFT_VERSION_MAJOR == (major) && WEFT_VERSION_MINOR >= (minor)))

/* The library's version, as "MAJOR.MINOR.PATCH", in a string that is never freed.
 * Any thread; never waits or collects. */
WEFT_API const char *weft_version(void);

/* Changes a setting, overriding its environment variable: WEFT_THREADS for "threads",
 * WEFT_HEAP_LIMIT for "heap_limit", and so on. docs/settings.md lists them. Sizes take suffixes:
 * "512M". A setting that cannot change while running gives WEFT_EBUSY. Changing "trace" blocks the
 * thread until the earlier trace is written.
 * Any thread; never waits or collects. */
WEFT_API int weft_configure(const char *name, const char *value);

/* Changes a setting's default. The environment variable and weft_configure both override this,
 * whichever is set first.
 * Any thread; never waits or collects. */
WEFT_API int weft_configure_default(const char *name, const char *value);

/* Counters by name: "sched.threads", "gc.collections", "gc.live_bytes", "gc.heap_bytes", ...
 * Any thread; never waits or collects. */
WEFT_API int weft_stat(const char *name, int64_t *value);

/* Optional: starts the runtime. Calls nest with weft_shutdown, so that several libraries can share
 * the runtime.
 * Any thread; never waits or collects. */
WEFT_API int weft_init(void);

/* Optional. The outermost call gives WEFT_EBUSY while a task or loop is unfinished; otherwise it
 * ends Weft's threads and releases the GPU. Objects, signatures and cfunctions stay valid, and the
 * runtime can start again. Destructors of thread-locals run on the ending threads, where a call
 * that would start the runtime gives WEFT_EBUSY.
 * Any thread; may wait and collect. */
WEFT_API int weft_shutdown(void);

/* An attached thread has its stack scanned and is stopped for collections, so outside weft_blocking
 * it may see EINTR. Allocating, waiting, blocking, spawning or running a loop attaches a thread,
 * and its exit detaches it. A thread that only receives a collected pointer must attach first.
 * Attaching twice is the same as once.
 * Any thread; never waits or collects. */
WEFT_API int weft_thread_attach(void);

/* Destroys the thread's task-locals, and detaches it. WEFT_EBUSY in a task, in a loop or while
 * pinned.
 * Any thread; may wait and collect. */
WEFT_API int weft_thread_detach(void);

/* The monotonic clock in nanoseconds, in which all deadlines are given.
 * Any thread or signal handler; never waits or collects. */
WEFT_API uint64_t weft_now(void);
#define WEFT_FOREVER UINT64_MAX
