/* The stand-in's device, its contexts, and how its entry points are found. */
#include "tests/stand_in/kernel.h"
#include "tests/stand_in/stand_in.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

pthread_mutex_t stand_in_lock = PTHREAD_MUTEX_INITIALIZER;
result stand_in_fault;

static struct CUctx_st { atomic_int retained; } primary, foreign;
static _Thread_local weft__cu_context current __attribute__((tls_model("initial-exec")));
static atomic_bool initialized;
static atomic_long objects;

static long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

size_t stand_in_memory_size(void) { return (size_t)setting("STAND_IN_MEGABYTES", 2048) << 20; }

result stand_in_check(void) {
    return current == &primary && primary.retained ? 0 : INVALID_CONTEXT;
}

void *stand_in_new(size_t size) {
    void *object = calloc(1, size);
    if (!object) abort();
    objects++;
    return object;
}

void stand_in_delete(void *object) {
    objects--;
    free(object);
}

result cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags,
                           unsigned *status) {
    (void)version, (void)flags;
    const char *missing = getenv("STAND_IN_MISSING");
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *address = missing && strcmp(missing, name) == 0 ? NULL : dlsym(self, name);
    if (status) *status = !*address;
    return 0;
}

result cuInit(unsigned flags) {
    result answer = flags ? INVALID_VALUE : (result)setting("STAND_IN_INIT_RESULT", 0);
    initialized = !answer;
    return answer;
}

result cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

result cuGetErrorString(result error, const char **text) {
    switch (error) {
    case OUT_OF_MEMORY: *text = "out of memory"; break;
    case INVALID_CONTEXT: *text = "the wrong context is current"; break;
    case ILLEGAL_ADDRESS: *text = "work touched memory that was not valid"; break;
    case LAUNCH_FAILED: *text = "a kernel trapped, or its threads deadlocked"; break;
    default: *text = "refused by the stand-in driver";
    }
    return 0;
}

result cuDeviceGet(int *device, int ordinal) {
    *device = 0;
    return !initialized ? NOT_INITIALIZED : ordinal ? INVALID_VALUE : 0;
}

result cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, (size_t)size, "stand-in GPU");
    return device ? INVALID_VALUE : 0;
}

result cuDeviceTotalMem(size_t *size, int device) {
    *size = stand_in_memory_size();
    return device ? INVALID_VALUE : 0;
}

result cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    switch (attribute) {
    case WEFT__CU_DEVICE_MULTIPROCESSORS: *value = 4; break;
    case WEFT__CU_DEVICE_MAJOR: *value = 9; break;
    case WEFT__CU_DEVICE_MINOR: *value = 0; break;
    case WEFT__CU_DEVICE_BLOCK_SHARED_MEMORY: *value = BLOCK_SHARED_MEMORY; break;
    default: return INVALID_VALUE;
    }
    return device ? INVALID_VALUE : 0;
}

result cuDevicePrimaryCtxRetain(weft__cu_context *context, int device) {
    if (!initialized || device) return NOT_INITIALIZED;
    if (primary.retained++ == 0) stand_in_start_engines();
    *context = &primary;
    return 0;
}

result cuDevicePrimaryCtxRelease(int device) {
    if (device || !primary.retained) return INVALID_CONTEXT;
    if (--primary.retained) return 0;
    stand_in_stop_engines();
    if (objects && !stand_in_fault) {
        fprintf(stderr, "stand-in: the context was released with %ld objects in it\n", objects);
        abort();
    }
    objects = 0;
    stand_in_fault = 0;
    return 0;
}

result cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = 0;
    *active = primary.retained > 0;
    return device ? INVALID_VALUE : 0;
}

/* Nothing works under this context: it is what a host might leave current. */
result cuCtxCreate_v2(weft__cu_context *context, unsigned flags, int device) {
    *context = current = &foreign;
    return flags || device ? INVALID_VALUE : 0;
}

result cuCtxDestroy_v2(weft__cu_context context) {
    if (current == context) current = NULL;
    return context == &foreign ? 0 : INVALID_CONTEXT;
}

result cuCtxGetCurrent(weft__cu_context *context) {
    *context = current;
    return 0;
}

result cuCtxSetCurrent(weft__cu_context context) {
    current = context;
    return 0;
}
