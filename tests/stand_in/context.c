/* The stand-in's devices, their contexts, and how its entry points are found. */
#include "tests/stand_in/kernel.h"
#include "tests/stand_in/stand_in.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

pthread_mutex_t stand_in_lock = PTHREAD_MUTEX_INITIALIZER;

enum { STACK_DEPTH = 8 };

static struct CUctx_st primaries[MOST_DEVICES];
static weft__cu_context _Atomic created; /* kept, so that a use after the destruction shows */
static _Thread_local struct {
    weft__cu_context contexts[STACK_DEPTH];
    int depth;
} stack TLS_MODEL;
static atomic_bool initialized, ended;
static atomic_long objects;

static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER; /* over these two */
static int living;
static bool faulted;

static long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

size_t stand_in_memory_size(void) { return (size_t)setting("STAND_IN_MEGABYTES", 2048) << 20; }

static weft__cu_context top(void) {
    return stack.depth && !ended ? stack.contexts[stack.depth - 1] : NULL;
}

weft__cu_context stand_in_current(void) { return top() && top()->retained ? top() : NULL; }

result stand_in_check(void) { return stand_in_current() ? 0 : INVALID_CONTEXT; }

result stand_in_check_in(weft__cu_context context) {
    return context && stand_in_current() == context ? 0 : INVALID_CONTEXT;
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
    void *self = dlopen(DRIVER_FILE, RTLD_NOW | RTLD_NOLOAD);
    *address = missing && strcmp(missing, name) == 0 ? NULL : dlsym(self, name);
    if (status) *status = !*address;
    return 0;
}

static void end(void) {
    if (!atomic_exchange(&ended, true) && living) stand_in_stop_engines();
}

result cuInit(unsigned flags) {
    if (getenv("STAND_IN_ENDS_AT_EXIT")) atexit(end);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    result answer = flags ? INVALID_VALUE : (result)setting("STAND_IN_INIT_RESULT", 0);
    if (visible && !*visible) answer = NO_DEVICE;
    initialized = !answer;
    return answer;
}

result cuDriverGetVersion(int *version) {
    *version = (int)setting("STAND_IN_VERSION", 13000);
    return *version ? 0 : STUB_LIBRARY;
}

result cuGetErrorString(result error, const char **text) {
    switch (error) {
    case OUT_OF_MEMORY: *text = "out of memory"; break;
    case INVALID_CONTEXT: *text = "the wrong context is current"; break;
    case ILLEGAL_ADDRESS: *text = "work touched memory that was not valid"; break;
    case LAUNCH_FAILED: *text = "a kernel trapped, or its threads deadlocked"; break;
    case NOT_SUPPORTED: *text = "not supported"; break;
    default: *text = "refused by the stand-in driver";
    }
    return 0;
}

/* ---- Devices. Those after the first are of an older kind. ---- */

result cuDeviceGetCount(int *count) {
    *count = (int)setting("STAND_IN_DEVICES", 1);
    if (*count > MOST_DEVICES) *count = MOST_DEVICES;
    return initialized ? 0 : NOT_INITIALIZED;
}

static result check_device(int device) {
    int count;
    result error = cuDeviceGetCount(&count);
    return error ? error : device >= 0 && device < count ? 0 : INVALID_VALUE;
}

result cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return check_device(ordinal);
}

result cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, (size_t)size, "stand-in GPU");
    return check_device(device);
}

result cuDeviceTotalMem(size_t *size, int device) {
    *size = stand_in_memory_size();
    return check_device(device);
}

result cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    int capability = device ? 80 : (int)setting("STAND_IN_CAPABILITY", 90);
    switch (attribute) {
    case WEFT__CU_DEVICE_MULTIPROCESSORS: *value = MULTIPROCESSORS; break;
    case WEFT__CU_DEVICE_MAJOR: *value = capability / 10; break;
    case WEFT__CU_DEVICE_MINOR: *value = capability % 10; break;
    case WEFT__CU_DEVICE_BLOCK_SHARED_MEMORY: *value = BLOCK_SHARED_MEMORY; break;
    default: return INVALID_VALUE;
    }
    return check_device(device);
}

/* ---- Contexts. ---- */

static void retain(weft__cu_context context, int device) {
    pthread_mutex_lock(&life_lock);
    if (context->retained == 0) {
        context->device = device;
        context->fault = 0;
        context->default_stream.context = context;
        if (living++ == 0) stand_in_start_engines();
    }
    context->retained++;
    pthread_mutex_unlock(&life_lock);
}

static void end_last_context(void) {
    stand_in_stop_engines();
    if (objects && !faulted) {
        fprintf(stderr, "stand-in: the last context was released with %ld objects left\n", objects);
        abort();
    }
    objects = faulted = 0;
}

static result release(weft__cu_context context) {
    if (ended) return DEINITIALIZED;
    if (!context || !context->retained) return INVALID_CONTEXT;
    pthread_mutex_lock(&life_lock);
    if (--context->retained == 0) {
        pthread_mutex_lock(&stand_in_lock);
        faulted |= context->fault != 0;
        pthread_mutex_unlock(&stand_in_lock);
        if (--living == 0) end_last_context();
    }
    pthread_mutex_unlock(&life_lock);
    return 0;
}

result cuDevicePrimaryCtxRetain(weft__cu_context *context, int device) {
    result error = check_device(device);
    if (!error) retain(*context = &primaries[device], device);
    return error;
}

result cuDevicePrimaryCtxRelease(int device) {
    result error = check_device(device);
    return error ? error : release(&primaries[device]);
}

result cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    result error = check_device(device);
    *flags = 0;
    *active = !error && primaries[device].retained > 0;
    return error;
}

result cuCtxPushCurrent(weft__cu_context context) {
    if (ended) return DEINITIALIZED;
    if (!context || !context->retained || stack.depth == STACK_DEPTH) return INVALID_CONTEXT;
    stack.contexts[stack.depth++] = context;
    return 0;
}

result cuCtxPopCurrent(weft__cu_context *context) {
    if (context) *context = top();
    if (!stack.depth) return INVALID_CONTEXT;
    stack.depth--;
    return 0;
}

result cuCtxGetCurrent(weft__cu_context *context) {
    if (ended) return DEINITIALIZED;
    *context = top();
    return 0;
}

result cuCtxSetCurrent(weft__cu_context context) {
    if (stack.depth) stack.depth--;
    return context ? cuCtxPushCurrent(context) : 0;
}

result cuCtxCreate(weft__cu_context *context, unsigned flags, int device) {
    if (flags || check_device(device)) return INVALID_VALUE;
    if (!(*context = calloc(1, sizeof **context))) abort();
    (*context)->next = atomic_exchange(&created, *context);
    retain(*context, device);
    return cuCtxPushCurrent(*context);
}

result cuCtxDestroy(weft__cu_context context) {
    if (top() == context) cuCtxPopCurrent(NULL);
    return release(context);
}
