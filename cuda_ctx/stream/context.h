/* The records of devices and CUDA contexts, and the functions through which driver calls are made.
 * queue/device.c creates the records, which last until their generation ends. */
#pragma once
#include "base/runtime/list.h"
#include "cuda_ctx/driver/driver.h"
#include <stdatomic.h>
#include <weft/gpu.h>
#include <weft/sync.h>

typedef struct weft__context weft__context;

enum { WEFT__HOPPER = 90 }; /* a compute capability */

typedef struct weft__device {
    /* Held while one of the device's contexts is created. The other fields are constant once the
     * primary context is in weft__contexts. */
    weft_mutex opening;
    int handle;
    weft_gpu_info info;
    size_t workspace_size; /* for cuBLAS */
    weft__context *primary;
    struct weft__device_pool *pool;
} weft__device;

struct weft__context {
    weft__context *next;
    weft__device *device;
    weft__cu_context handle;
    int slot; /* 0 for the primary context; others are for gpu_contexts=worker */

    /* The context's streams, which stream.c manages. */
    struct weft__batch *_Atomic batches; /* only grows, under `growing` */
    weft_mutex growing;
    /* Idle streams that have a staging buffer. The last one returned is taken first, because it is
     * the most likely to have a cuBLAS handle already. */
    weft__list idle;
    weft__list idle_unstaged; /* idle streams that have no staging buffer */
    /* Never given to a task. Frees that must wait for several streams are queued here, and it is
     * queried to detect a fault in the context. */
    struct weft__stream *service_stream;
    weft__cu_stream empty_stream; /* never has work, so synchronizing with it never waits */
    atomic_bool prints;           /* a module that is loaded in the context may call printf */
    /* Work in another context has been ordered after work in this context. */
    atomic_bool has_dependents;
};

/* The contexts of all devices, newest first. The list only grows during a generation, so it is read
 * with no lock. */
extern weft__context *_Atomic weft__contexts;

/* Calls fn with the context current on the thread, and returns its result. During fn the thread is
 * in relaxed capture mode, and collections do not wait for it.
 *
 * weft__context_run is for driver calls that only queue work, and fn must follow the rules of
 * weft__run_safe. weft__context_run_blocking is for calls that may block, and runs fn in a blocking
 * region. */
int weft__context_run(weft__context *context, int (*fn)(void *arg), void *arg);
int weft__context_run_blocking(weft__context *context, int (*fn)(void *arg), void *arg);

/* Makes the context current and relaxes the capture mode, as above, but does nothing about
 * collections. The caller is inside one of the two functions above, inside weft__run_safe or a
 * blocking region, or on an unattached thread. Calls nest. */
int weft__context_bind(weft__context *context, int (*fn)(void *arg), void *arg);
