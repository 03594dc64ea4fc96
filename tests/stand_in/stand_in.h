/* A stand-in for the CUDA driver. Work runs later, on threads of its own, in any order that streams
 * and events allow, and kernels really run. It is at least as strict as the real driver:
 *
 * - a call needs the context of its stream, event, module or handle current on its thread;
 * - memory is valid only on its device, between its allocation and its free in stream order, and
 *   starts as NaN;
 * - a fault is sticky in its context, where no host callback runs after it, and what waits for that
 *   context from another goes on regardless;
 * - what is forbidden during a capture fails, and breaks the capture. Unless the capture or the
 *   calling thread is relaxed, that includes allocating, freeing and waiting on any stream;
 * - what kernels print appears only when the host synchronizes with a stream of their context;
 * - a pool keeps freed memory until it is trimmed, after the host has synchronized with all its
 *   frees;
 * - releasing the last context with anything left over aborts.
 *
 * STAND_IN_DEVICES sets the number of devices, STAND_IN_MEGABYTES the memory of each,
 * STAND_IN_CAPABILITY the compute capability of the first, STAND_IN_VERSION the driver's version (0
 * makes it a stub), STAND_IN_INIT_RESULT what cuInit returns, and STAND_IN_MISSING an entry point
 * to withhold. STAND_IN_NO_STREAM_WRITES makes its devices too old for cuStreamWriteValue64.
 * STAND_IN_ENDS_AT_EXIT gives it an exit handler, after which no context can be used. One lock
 * covers all its state. */
#pragma once
#include "base/runtime/list.h"
#include "cuda_ctx/driver/driver.h"
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Initial-exec, as in the library itself. musl refuses that in a library that is loaded late. */
#ifdef __GLIBC__
#define TLS_MODEL __attribute__((tls_model("initial-exec")))
#else
#define TLS_MODEL
#endif

typedef weft__cu_result result;

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEINITIALIZED = 4,
    STUB_LIBRARY = 34,
    NO_DEVICE = 100,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    INVALID_PTX = 218,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    ALREADY_REGISTERED = 712,
    LAUNCH_FAILED = 719,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    CAPTURE_WRONG_THREAD = 908,
};

enum { MOST_DEVICES = 4, ANY_DEVICE = -1, OUTPUT_SIZE = 4096 };

/* ---- context.c ---- */

extern pthread_mutex_t stand_in_lock;

/* The calling thread's context, or NULL if it has none that is alive. */
weft__cu_context stand_in_current(void);

/* Whether a call may go ahead on this thread, and whether one may that is for that context. */
result stand_in_check(void);
result stand_in_check_in(weft__cu_context context);

/* Zeroed memory for something that must be destroyed before the context is released. */
void *stand_in_new(size_t size);
void stand_in_delete(void *object);

size_t stand_in_memory_size(void);

/* ---- engine.c ---- */

/* One piece of work. It is copied whole, so its data must not point into itself. */
typedef struct operation {
    result (*run)(void *data); /* without the lock */
    void *data;
    size_t size;
    bool *exclusive;       /* if any, a flag that it holds while it runs */
    weft__cu_stream after; /* if any, it waits until that stream has completed */
    uint64_t after_count;  /* this many */
} operation;

struct CUstream_st {
    weft__link link; /* among those with work, or those that have been destroyed */
    weft__cu_context context;
    weft__list queue;
    uint64_t queued, completed;
    bool running;

    weft__link strict; /* among those in a capture that is not relaxed */
    struct CUgraph_st *capture;
    bool broken, relaxed;
    pthread_t capturer;
};

struct CUctx_st {
    int device;
    _Atomic int retained;
    result fault;
    char output[OUTPUT_SIZE]; /* what kernels have printed, until a synchronization */
    struct CUstream_st default_stream;
    weft__cu_context next; /* among those that were created */
};

struct CUgraph_st {
    weft__list operations;
    int device;
};

/* The lock is held for these. */
void stand_in_append(weft__cu_stream stream, operation work);
void stand_in_replay(weft__cu_stream stream, const struct CUgraph_st *graph);
void stand_in_await(weft__cu_stream stream);

void stand_in_copy_graph(struct CUgraph_st *to, const struct CUgraph_st *from);
void stand_in_clear_graph(struct CUgraph_st *graph);
void stand_in_start_engines(void);
void stand_in_stop_engines(void);

/* Keeps a destroyed stream until the engines stop, since others may still be waiting for it. */
void stand_in_bury(weft__cu_stream stream);

/* For work as it runs: its stream. */
weft__cu_stream stand_in_running_stream(void);

/* ---- stream.c ---- */

/* Queues or captures the work. */
result stand_in_submit(weft__cu_stream stream, operation work);

/* The same for work that cannot be captured. */
result stand_in_submit_now(weft__cu_stream stream, operation work);

/* For a call that CUDA counts as potentially unsafe during a capture. It takes the lock. */
result stand_in_check_unsafe(void);

result cuStreamSynchronize(weft__cu_stream stream);

/* ---- memory.c ---- */

/* With the lock held: the host has synchronized with that much of the stream's work. */
void stand_in_observe(weft__cu_stream stream, uint64_t count);

/* Whether the range lies in memory that the running work may use at this moment. */
bool stand_in_valid(const void *begin, size_t size);
