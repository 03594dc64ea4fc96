/* Opening and closing the device, and binding its primary context to threads.
 *
 * Lock order in this layer: a memory or the stream for frees, then a stream's event. No other
 * weft__lock is held together with another. */
#include "cuda_ctx/device.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/part.h"
#include "cuda_ctx/cache.h"
#include "cuda_ctx/memory.h"
#include "cuda_ctx/stream.h"
#include "sched/call.h"
#include <pthread.h>
#include <stdio.h>
#include <weft/error.h>
#include <weft/sync.h>

weft__gpu_device weft__device;
weft__gpu_counters weft__gpu_counts;

static weft__part part;
static atomic_size_t holders;
static atomic_bool forked; /* this is the child of a process that had started the driver */

static weft_mutex opening; /* over these two; a shutdown has them to itself */
static uint64_t generations;
static char refusal[512]; /* why there is no device, so that asking again is quick */

static weft__lock resources_lock;
static weft__list resources;

/* ---- Calling the driver. ---- */

typedef struct driver_call {
    int (*fn)(void *arg);
    void *arg;
    int error;
} driver_call;

/* The host may have made another context current, so the driver is asked each time, and the host
 * gets its own back. A thread that had none keeps this one. */
static int run_bound(int (*fn)(void *), void *arg) {
    weft__cu_context before = NULL, context = weft__device.context;
    weft__cu.cuCtxGetCurrent(&before);
    if (before == context) return fn(arg);
    int error = weft__cu_check(weft__cu.cuCtxSetCurrent(context), "binding the GPU's context");
    if (!error) error = fn(arg);
    if (before) weft__cu.cuCtxSetCurrent(before);
    return error;
}

static void make_call(void *arg) {
    driver_call *call = arg;
    call->error = run_bound(call->fn, call->arg);
}

int weft__device_run(int (*fn)(void *), void *arg) {
    driver_call call = {fn, arg};
    weft__run_safe(make_call, &call);
    return call.error;
}

int weft__device_run_blocking(int (*fn)(void *), void *arg) {
    driver_call call = {fn, arg};
    weft__blocking(make_call, &call);
    return call.error;
}

/* ---- Resources. ---- */

void weft__resource_add(weft__resource *resource, void (*destroy)(weft__resource *)) {
    resource->generation = weft__device.generation;
    resource->destroy = destroy;
    weft__lock_acquire(&resources_lock);
    weft__list_append(&resources, &resource->link);
    weft__lock_release(&resources_lock);
}

void weft__resource_remove(weft__resource *resource) {
    weft__lock_acquire(&resources_lock);
    weft__list_remove(&resources, &resource->link);
    weft__lock_release(&resources_lock);
}

/* ---- Opening and closing. ---- */

static int attribute(unsigned which) {
    int value = 0;
    weft__cu.cuDeviceGetAttribute(&value, which, weft__device.handle);
    return value;
}

static int find_device(void) {
    weft__cu_result result = weft__cu.cuInit(0);
    if (result == WEFT__CU_NO_DEVICE)
        return weft_fail(WEFT_ENOGPU, "the NVIDIA driver finds no GPU");
    weft_gpu_info *info = &weft__device.info;
    if (!result) result = weft__cu.cuDeviceGet(&weft__device.handle, 0);
    if (!result)
        result = weft__cu.cuDeviceGetName(info->name, sizeof info->name, weft__device.handle);
    if (!result) result = weft__cu.cuDeviceTotalMem(&info->memory, weft__device.handle);
    if (result) return weft__cu_check(result, "starting the NVIDIA driver");
    info->block_shared_memory = (size_t)attribute(WEFT__CU_DEVICE_BLOCK_SHARED_MEMORY);
    info->multiprocessors = attribute(WEFT__CU_DEVICE_MULTIPROCESSORS);
    info->capability = 10 * attribute(WEFT__CU_DEVICE_MAJOR) + attribute(WEFT__CU_DEVICE_MINOR);
    return weft__cu_check(
        weft__cu.cuDevicePrimaryCtxRetain(&weft__device.context, weft__device.handle),
        "making a context on the GPU");
}

/* Errors are passed over: after a kernel's fault every call fails, and there is no more to do. */
static int close_device(void *unused) {
    (void)unused;
    weft__streams_drain();
    for (weft__link *link; (link = weft__list_take(&resources));) {
        weft__resource *resource = weft__container(link, weft__resource, link);
        resource->destroy(resource);
    }
    weft__memory_close();
    weft__streams_close();
    weft__cu.cuDevicePrimaryCtxRelease(weft__device.handle);
    return 0;
}

static int furnish(void *unused) {
    int error = weft__streams_open();
    if (!error) error = weft__memory_open();
    if (error) close_device(unused);
    return error;
}

static void note_fork(void) { forked = true; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

static void set_up(void *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    *(int *)error = find_device();
    if (!*(int *)error) *(int *)error = run_bound(furnish, NULL);
}

static void open_device(void) {
    int error = weft__cu_require(WEFT__CU_CORE);
    if (!error) weft__blocking(set_up, &error);
    if (error) {
        snprintf(refusal, sizeof refusal, "%s", weft_last_error());
        return;
    }
    weft__log(WEFT__LOG_INFO, "opened the GPU: %s", weft__device.info.name);
    weft__device.generation = ++generations;
}

static int open_once(void) {
    weft_mutex_lock(&opening);
    if (!weft__device.generation && !*refusal) open_device();
    int error = *refusal ? weft_fail(WEFT_ENOGPU, "%s", refusal) : 0;
    weft_mutex_unlock(&opening);
    return error;
}

int weft__device_hold(void) {
    if (forked) return weft_fail(WEFT_ENOGPU, "CUDA cannot be used in a forked child");
    holders++;
    int error = weft__part_start(&part);
    if (!error && !weft__device.generation) error = open_once();
    if (error) holders--;
    return error;
}

bool weft__device_hold_generation(uint64_t generation) {
    if (forked) return false;
    holders++;
    if (!part.running) { /* a shutdown may be under way: see how it ends */
        weft__parts_lock();
        weft__parts_unlock();
    }
    if (generation == weft__device.generation) return true;
    holders--;
    return false;
}

void weft__device_drop(void) { holders--; }

int weft__device_check(uint64_t generation, const char *what) {
    if (generation == weft__device.generation) return 0;
    return weft_fail(WEFT_ECLOSED, "%s was made before a shutdown", what);
}

static int busy(void) {
    return holders && !forked ? weft_fail(WEFT_EBUSY, "a call to the GPU is unfinished") : 0;
}

static void stop(void) {
    *refusal = '\0';
    if (atomic_exchange(&weft__device.generation, 0) && !forked)
        weft__device_run(close_device, NULL);
}

WEFT__REGISTER static void register_part(void) {
    static weft__setting *const settings[] = {&weft__cache_setting, NULL};
    static const weft__counter counters[] = {{"gpu.bytes", &weft__gpu_counts.bytes},
                                             {"gpu.streams", &weft__gpu_counts.streams},
                                             {"gpu.compilations", &weft__gpu_counts.compilations},
                                             {"gpu.cache_hits", &weft__gpu_counts.cache_hits},
                                             {0}};
    part = (weft__part){"GPU", settings, counters, .busy = busy, .stop = stop};
    weft__part_register(&part);
}
