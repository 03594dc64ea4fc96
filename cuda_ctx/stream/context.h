/* A context of the driver's, and how calls are made under it. It lasts for its generation. */
#pragma once
#include "base/runtime/list.h"
#include "cuda_ctx/driver/driver.h"
#include <stdatomic.h>
#include <weft/gpu.h>
#include <weft/sync.h>

typedef struct weft__context weft__context;

typedef struct weft__device {
    weft_mutex opening; /* over making its contexts; the rest is fixed once the first is listed */
    int handle;
    weft_gpu_info info;
    weft__context *primary;
    struct weft__device_pool *pool;
} weft__device;

struct weft__context {
    weft__context *next;
    weft__device *device;
    weft__cu_context handle;
    int slot; /* which workers it serves; 0 for the device's primary context */

    /* stream.c */
    struct weft__batch *_Atomic batches; /* only grows */
    weft_mutex growing;
    weft__list idle;          /* taken from the end, where those with a warm cuBLAS handle are */
    weft__list idle_unstaged; /* idle too, but without staging */
    struct weft__stream *service_stream; /* never lent to a task */
    weft__cu_stream empty_stream;        /* never has work, so synchronizing with it never waits */
    atomic_bool prints;                  /* a module in it may call printf */
    atomic_bool has_dependents; /* work in another context has waited for work in this one */
};

/* Of all devices, newest first. It only grows during a generation. */
extern weft__context *_Atomic weft__contexts;

/* Every driver call is made inside one of these two, which bind the context to the thread, keep the
 * call from disturbing a capture of the host's, and keep collections from waiting for it. They
 * return fn's result. The first is for calls that only queue work, and has the rules of
 * weft__run_safe. The second is a weft_blocking region. */
int weft__context_run(weft__context *context, int (*fn)(void *arg), void *arg);
int weft__context_run_blocking(weft__context *context, int (*fn)(void *arg), void *arg);

/* Only the binding, for a thread that collections already do not wait for. It nests. */
int weft__context_bind(weft__context *context, int (*fn)(void *arg), void *arg);
