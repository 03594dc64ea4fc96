/* The device, from the first call that needs it until a shutdown. Each such span is a generation,
 * and whatever was made in another one is stale. */
#pragma once
#include "base/list.h"
#include "cuda_ctx/driver.h"
#include <stdatomic.h>
#include <weft/gpu.h>

typedef struct weft__gpu_device {
    _Atomic uint64_t generation; /* 0 while closed; set after the fields below */
    int handle;
    weft__cu_context context;
    weft_gpu_info info;
} weft__gpu_device;
extern weft__gpu_device weft__device;

typedef struct weft__gpu_counters {
    _Atomic int64_t bytes, streams, compilations, cache_hits;
} weft__gpu_counters;
extern weft__gpu_counters weft__gpu_counts;

/* Opens the device if need be, and refuses shutdowns until it is dropped. The caller has entered.
 * May wait. */
int weft__device_hold(void);

/* The same, but it opens nothing: false, and nothing to drop, if that generation has ended. */
bool weft__device_hold_generation(uint64_t generation);

void weft__device_drop(void);

/* An error unless the generation is the present one. what is "the array" or the like. */
int weft__device_check(uint64_t generation, const char *what);

/* Every driver call is made inside one of these two, which bind the device's context to the thread
 * and keep collections from waiting for it. They return fn's result. The first is for calls that
 * only queue work, and has the rules of weft__run_safe. The second is a weft_blocking region. */
int weft__device_run(int (*fn)(void *arg), void *arg);
int weft__device_run_blocking(int (*fn)(void *arg), void *arg);

/* Something of the driver's that a shutdown must give back, since the host may keep the context. */
typedef struct weft__resource {
    weft__link link;
    uint64_t generation;
    void (*destroy)(struct weft__resource *resource); /* by a shutdown, with the device idle */
} weft__resource;

/* The caller holds the device. */
void weft__resource_add(weft__resource *resource, void (*destroy)(weft__resource *resource));
void weft__resource_remove(weft__resource *resource);
