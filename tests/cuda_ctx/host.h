/* What a host with CUDA code of its own does, for the tests of living with one. */
#pragma once
#include "cuda_ctx/interop/dlpack.h"
#include "tests/cuda_ctx/gpu_test.h"
#include <stdatomic.h>

enum { LENGTH = 64, SIZE = LENGTH * sizeof(float) };

static inline int host_fill(void *address, float value, void *stream) {
    int (*fill)(void *, uint32_t, size_t, void *) = driver("cuMemsetD32Async");
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int result = fill(address, bits, LENGTH, stream);
    return result ? weft_fail(WEFT_EGPU, "the host's fill gave %d", result) : 0;
}

static inline int call_with(const char *name, void *handle) {
    return ((int (*)(void *))driver(name))(handle);
}

/* The host's part runs on the test's thread, which has the primary context. */
static inline void *host_stream(void) {
    void *stream;
    assert_int_equal(((int (*)(void **, unsigned))driver("cuStreamCreate"))(&stream, 1), 0);
    return stream;
}

static inline void hold_up_on(void *stream) {
    assert_ok(weft_gpu_stream_adopt(stream));
    assert_ok(hold_up());
    assert_ok(weft_gpu_stream_disown());
}

static inline int double_late(void *array) {
    int error = hold_up();
    return error ? error : add(array, array);
}

static inline weft_gpu_layout matrix(void) {
    static const int64_t shape[] = {4, LENGTH / 4};
    return (weft_gpu_layout){sizeof(weft_gpu_layout), WEFT_GPU_TYPE_FLOAT, 32, 2, shape};
}

static atomic_int deletions;
static float last_values[LENGTH];

/* Like a library's, it would let the memory be used again at once. */
static inline void delete_own(weft__tensor *tensor) {
    void *context;
    ((int (*)(void **, int))driver("cuDevicePrimaryCtxRetain"))(&context, 0);
    call_with("cuCtxPushCurrent", context);
    ((int (*)(void *, void *, size_t, void *))driver("cuMemcpyDtoHAsync"))(
        last_values, tensor->data, SIZE, NULL);
    call_with("cuMemFree", tensor->data);
    call_with("cuCtxPopCurrent", &context);
    ((int (*)(int))driver("cuDevicePrimaryCtxRelease"))(0);
    deletions++;
}

static inline weft__tensor own_tensor(void) {
    static int64_t length = LENGTH;
    weft__tensor tensor = {1,  1, NULL,   delete_own, 0, NULL, 2, 0, 1, WEFT_GPU_TYPE_FLOAT,
                           32, 1, &length};
    assert_int_equal(((int (*)(void **, size_t))driver("cuMemAlloc"))(&tensor.data, SIZE), 0);
    deletions = 0;
    return tensor;
}
