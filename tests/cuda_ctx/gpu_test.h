/* What the GPU's tests share. Helpers that return int may be used in tasks. */
#pragma once
#include "tests/support.h"
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline weft_gpu_info device_info(void) {
    weft_gpu_info info = {sizeof info};
    assert_ok(weft_gpu_describe(&info));
    return info;
}

static inline bool on_stand_in(void) { return strstr(device_info().name, "stand-in"); }

/* An entry point of the driver as it was in that version of CUDA, found as a host would. */
static inline void *driver_of(int version, const char *name) {
    int (*find)(const char *, void **, int, uint64_t, int *) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuGetProcAddress_v2");
    void *address = NULL;
    if (!find || find(name, &address, version, 0, NULL) || !address) abort();
    return address;
}

static inline void *driver(const char *name) { return driver_of(11030, name); }

static inline bool in_worker_contexts(void) { return getenv("WEFT_GPU_CONTEXTS"); }

/* Runs a group of tests on four threads, or says why it cannot. The stand-in aborts at the shutdown
 * if anything has been left in its context. */
#define run_gpu_tests(tests)                                                                       \
    (can_start() ? cmocka_run_group_tests(tests, NULL, NULL) || weft_shutdown() : 77)

static inline bool can_start(void) {
    if (weft_configure("threads", "4") == 0 && weft_gpu_available()) return true;
    printf("skipped: %s\n", weft_last_error());
    if (getenv("STAND_IN_MEGABYTES")) exit(1); /* it should have been found */
    return false;
}

static inline int make_floats(weft_gpu_array **array, size_t count, float value) {
    int error = weft_gpu_array_new(array, count * sizeof value);
    return error ? error : weft_gpu_fill(*array, &value, sizeof value);
}

static inline weft_gpu_array *floats(size_t count, float value) {
    weft_gpu_array *array = NULL;
    assert_ok(make_floats(&array, count, value));
    return array;
}

/* INT_MIN if Weft refuses to say. */
static inline int device_of(const weft_gpu_array *array) {
    int device;
    return weft_gpu_array_device(array, &device) ? INT_MIN : device;
}

static inline int check_floats(weft_gpu_array *array, float expected) {
    size_t size = weft_gpu_array_size(array);
    float *values = weft_gc_alloc_data(size);
    int error = weft_gpu_download(values, array, size);
    for (size_t i = 0; !error && i < size / sizeof *values; i++)
        if (values[i] != expected)
            return weft_fail(WEFT_EGPU, "element %zu is %g, not %g", i, values[i], expected);
    return error;
}

static inline int launch_named(const char *source, const char *name, weft_gpu_shape shape,
                               const weft_gpu_arg *args, size_t count) {
    const weft_gpu_kernel *kernel;
    int error = weft_gpu_kernel_get(&kernel, source, name);
    return error ? error : weft_gpu_launch(kernel, &shape, args, count);
}

/* to += from */
static inline int add(weft_gpu_array *to, weft_gpu_array *from) {
    static const char source[] =
        "extern \"C\" __global__ void add(float *to, const float *from, int count) {\n"
        "    for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] += from[i];\n"
        "}\n";
    int count = (int)(weft_gpu_array_size(to) / sizeof(float));
    weft_gpu_arg args[] = {{.write = to}, {.read = from}, {.value = &count}};
    return launch_named(source, "add", (weft_gpu_shape){.block = {32}}, args, COUNT(args));
}

/* Holds up this task's stream for 10 to 20 ms, so that what is not ordered overtakes it. */
static inline int hold_up(void) {
    static const char source[] =
        "extern \"C\" __global__ void idle() {\n"
        "    for (long long end = clock64() + 20000000; clock64() < end;) __nanosleep(100000);\n"
        "}\n";
    return launch_named(source, "idle", (weft_gpu_shape){0}, NULL, 0);
}

typedef struct errand {
    int (*fn)(void *arg);
    void *arg;
    weft_task *task;
    int error;
    char cause[256];
} errand;

static inline void *run_errand(void *arg) {
    errand *self = arg;
    self->error = self->fn(self->arg);
    snprintf(self->cause, sizeof self->cause, "%s", weft_last_error());
    return NULL;
}

static inline int start_errand(errand *self) { return weft_spawn(&self->task, run_errand, self); }

static inline int finish_errand(errand *self) {
    int error = weft_wait(self->task, NULL);
    return error ? error : self->error ? weft_fail(self->error, "%s", self->cause) : 0;
}

/* Runs fn on another task, and so on another stream, without waiting for what it queues. */
static inline int elsewhere(int (*fn)(void *arg), void *arg) {
    errand other = {fn, arg};
    int error = start_errand(&other);
    return error ? error : finish_errand(&other);
}
