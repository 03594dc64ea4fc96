/* Weft's own declarations of CUDA, against the toolkit's headers. */
#include "cuda_ctx/driver/driver.h"
#include "tests/test.h"
#include <cublas_v2.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>

/* The toolkit names a type for each version of a driver's entry point. */
#define DRIVER(name, version)                                                                      \
    { #name, version, _Generic(weft__cu.name, PFN_##name##_v##version : true, default : false) }
#define LIBRARY(name)                                                                              \
    { #name, 0, _Generic(weft__cu.name, __typeof__(&(name)) : true, default : false) }

/* cuda.h renames some entry points to their later versions. */
#undef cuCtxCreate
#undef cuCtxDestroy
#undef cuCtxPopCurrent
#undef cuCtxPushCurrent
#undef cuDeviceTotalMem
#undef cuDevicePrimaryCtxRelease
#undef cuEventDestroy
#undef cuEventElapsedTime
#undef cuMemHostGetDevicePointer
#undef cuMemHostRegister
#undef cuMemcpyDtoHAsync
#undef cuMemcpyHtoDAsync
#undef cuStreamBeginCapture
#undef cuStreamDestroy
#undef cuStreamWriteValue64

static const struct {
    const char *name;
    int version;
    bool same_type;
} declared[] = {
    DRIVER(cuInit, 2000),
    DRIVER(cuDriverGetVersion, 2020),
    DRIVER(cuGetErrorString, 6000),
    DRIVER(cuDeviceGetCount, 2000),
    DRIVER(cuDeviceGet, 2000),
    DRIVER(cuDeviceGetName, 2000),
    DRIVER(cuDeviceTotalMem, 3020),
    DRIVER(cuDeviceGetAttribute, 2000),
    DRIVER(cuDevicePrimaryCtxRetain, 7000),
    DRIVER(cuDevicePrimaryCtxRelease, 11000),
    DRIVER(cuCtxGetCurrent, 4000),
    DRIVER(cuCtxSetCurrent, 4000),
    DRIVER(cuCtxPushCurrent, 4000),
    DRIVER(cuCtxPopCurrent, 4000),
    DRIVER(cuCtxCreate, 3020),
    DRIVER(cuCtxDestroy, 4000),
    DRIVER(cuStreamCreate, 2000),
    DRIVER(cuStreamDestroy, 4000),
    DRIVER(cuStreamGetCtx, 9020),
    DRIVER(cuStreamQuery, 2000),
    DRIVER(cuStreamSynchronize, 2000),
    DRIVER(cuStreamWaitEvent, 3020),
    DRIVER(cuStreamWriteValue64, 11070),
    DRIVER(cuLaunchHostFunc, 10000),
    DRIVER(cuEventCreate, 2000),
    DRIVER(cuEventDestroy, 4000),
    DRIVER(cuEventElapsedTime, 2000),
    DRIVER(cuEventRecord, 2000),
    DRIVER(cuEventQuery, 2000),
    DRIVER(cuEventSynchronize, 2000),
    DRIVER(cuMemPoolCreate, 11020),
    DRIVER(cuMemPoolDestroy, 11020),
    DRIVER(cuMemPoolSetAttribute, 11020),
    DRIVER(cuMemPoolGetAttribute, 11020),
    DRIVER(cuMemPoolTrimTo, 11020),
    DRIVER(cuMemAllocFromPoolAsync, 11020),
    DRIVER(cuMemFreeAsync, 11020),
    DRIVER(cuMemHostAlloc, 2020),
    DRIVER(cuMemFreeHost, 2000),
    DRIVER(cuMemHostRegister, 6050),
    DRIVER(cuMemHostUnregister, 4000),
    DRIVER(cuMemHostGetDevicePointer, 3020),
    DRIVER(cuMemcpyHtoDAsync, 3020),
    DRIVER(cuMemcpyDtoHAsync, 3020),
    DRIVER(cuMemcpyAsync, 4000),
    DRIVER(cuMemcpyPeerAsync, 4000),
    DRIVER(cuMemsetD8Async, 3020),
    DRIVER(cuMemsetD16Async, 3020),
    DRIVER(cuMemsetD32Async, 3020),
    DRIVER(cuModuleLoadDataEx, 2010),
    DRIVER(cuModuleUnload, 2000),
    DRIVER(cuModuleGetFunction, 2000),
    DRIVER(cuFuncGetAttribute, 2020),
    DRIVER(cuFuncSetAttribute, 9000),
    DRIVER(cuLaunchKernel, 4000),
    DRIVER(cuFuncGetParamInfo, 12040),
    DRIVER(cuLaunchKernelEx, 11060),
    DRIVER(cuOccupancyMaxPotentialBlockSize, 6050),
    DRIVER(cuStreamBeginCapture, 10010),
    DRIVER(cuStreamIsCapturing, 10000),
    DRIVER(cuThreadExchangeStreamCaptureMode, 10010),
    DRIVER(cuStreamEndCapture, 10000),
    DRIVER(cuGraphInstantiateWithFlags, 11040),
    DRIVER(cuGraphDestroy, 10000),
    DRIVER(cuGraphLaunch, 10000),
    DRIVER(cuGraphExecDestroy, 10000),
    LIBRARY(cublasCreate_v2),
    LIBRARY(cublasDestroy_v2),
    LIBRARY(cublasSetStream_v2),
    LIBRARY(cublasSetWorkspace_v2),
    LIBRARY(cublasGetStatusString),
    LIBRARY(cublasGemmEx),
    LIBRARY(cublasGemmStridedBatchedEx),
    LIBRARY(nvrtcVersion),
    LIBRARY(nvrtcGetNumSupportedArchs),
    LIBRARY(nvrtcGetSupportedArchs),
    LIBRARY(nvrtcGetErrorString),
    LIBRARY(nvrtcCreateProgram),
    LIBRARY(nvrtcDestroyProgram),
    LIBRARY(nvrtcCompileProgram),
    LIBRARY(nvrtcGetProgramLogSize),
    LIBRARY(nvrtcGetProgramLog),
    LIBRARY(nvrtcGetCUBINSize),
    LIBRARY(nvrtcGetCUBIN),
    LIBRARY(nvrtcGetPTXSize),
    LIBRARY(nvrtcGetPTX),
};

static void every_entry_has_the_type_of_its_version(void **state) {
    (void)state;
    size_t count = sizeof declared / sizeof *declared;
    assert_int_equal(count, sizeof weft__cu / sizeof weft__cu.cuInit);
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(weft__cu_symbols[i].name, declared[i].name);
        assert_int_equal(weft__cu_symbols[i].version, declared[i].version);
        if (!declared[i].same_type) fail_msg("%s has another type", declared[i].name);
    }
    assert_null(weft__cu_symbols[count].name);
}

static void constants_and_layouts_agree(void **state) {
    (void)state;
    assert_int_equal(WEFT__CU_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(WEFT__CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(WEFT__CU_DEINITIALIZED, CUDA_ERROR_DEINITIALIZED);
    assert_int_equal(WEFT__CU_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY);
    assert_int_equal(WEFT__CU_NO_DEVICE, CUDA_ERROR_NO_DEVICE);
    assert_int_equal(WEFT__CU_INVALID_IMAGE, CUDA_ERROR_INVALID_IMAGE);
    assert_int_equal(WEFT__CU_NO_BINARY_FOR_GPU, CUDA_ERROR_NO_BINARY_FOR_GPU);
    assert_int_equal(WEFT__CU_INVALID_PTX, CUDA_ERROR_INVALID_PTX);
    assert_int_equal(WEFT__CU_UNSUPPORTED_PTX_VERSION, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    assert_int_equal(WEFT__CU_INVALID_SOURCE, CUDA_ERROR_INVALID_SOURCE);
    assert_int_equal(WEFT__CU_NOT_FOUND, CUDA_ERROR_NOT_FOUND);
    assert_int_equal(WEFT__CU_NOT_READY, CUDA_ERROR_NOT_READY);
    assert_int_equal(WEFT__CU_DEVICE_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    assert_int_equal(WEFT__CU_DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    assert_int_equal(WEFT__CU_DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    assert_int_equal(WEFT__CU_DEVICE_BLOCK_SHARED_MEMORY,
                     CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    assert_int_equal(WEFT__CU_FUNCTION_MAX_THREADS, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    assert_int_equal(WEFT__CU_FUNCTION_STATIC_SHARED, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    assert_int_equal(WEFT__CU_FUNCTION_MAX_DYNAMIC_SHARED,
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    assert_int_equal(WEFT__CU_LEGACY_STREAM, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    assert_int_equal(WEFT__CU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
    assert_int_equal(WEFT__CU_EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING);
    assert_int_equal(WEFT__CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
    assert_int_equal(WEFT__CU_JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER);
    assert_int_equal(WEFT__CU_JIT_ERROR_LOG_SIZE, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    assert_int_equal(WEFT__CU_STREAM_PER_THREAD, (uintptr_t)CU_STREAM_PER_THREAD);
    assert_int_equal(WEFT__CU_HOST_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE);
    assert_int_equal(WEFT__CU_HOST_MAPPED, CU_MEMHOSTREGISTER_DEVICEMAP);
    assert_int_equal(WEFT__CU_HOST_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP);
    assert_int_equal(WEFT__CU_ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED);
    assert_int_equal(WEFT__CU_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
    assert_int_equal(WEFT__CU_POOL_RELEASE_THRESHOLD, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
    assert_int_equal(WEFT__CU_BLAS_ALLOC_FAILED, CUBLAS_STATUS_ALLOC_FAILED);
    assert_int_equal(WEFT__CU_BLAS_FLOAT, CUDA_R_32F);
    assert_int_equal(WEFT__CU_BLAS_COMPUTE_FLOAT, CUBLAS_COMPUTE_32F);
    assert_int_equal(WEFT__CU_BLAS_COMPUTE_TF32, CUBLAS_COMPUTE_32F_FAST_TF32);
    assert_int_equal(WEFT__CU_BLAS_ANY_ALGORITHM, CUBLAS_GEMM_DEFAULT);
    assert_int_equal(WEFT__CU_CAPTURE_IMPLICIT, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    assert_int_equal(WEFT__CU_POOL_RESERVED, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    assert_int_equal(WEFT__CU_COOPERATIVE_TOO_LARGE, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
    assert_int_equal(WEFT__CU_INVALID_CLUSTER_SIZE, CUDA_ERROR_INVALID_CLUSTER_SIZE);
    assert_int_equal(WEFT__CU_FUNCTION_LARGE_CLUSTERS,
                     CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
    assert_int_equal(WEFT__CU_LAUNCH_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
    assert_int_equal(WEFT__CU_LAUNCH_CLUSTER, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    assert_int_equal(WEFT__CU_BLAS_NOT_SUPPORTED, CUBLAS_STATUS_NOT_SUPPORTED);
    assert_int_equal(WEFT__CU_BLAS_DOUBLE, CUDA_R_64F);
    assert_int_equal(WEFT__CU_BLAS_HALF, CUDA_R_16F);
    assert_int_equal(WEFT__CU_BLAS_BFLOAT, CUDA_R_16BF);
    assert_int_equal(WEFT__CU_BLAS_COMPUTE_DOUBLE, CUBLAS_COMPUTE_64F);
    assert_int_equal(sizeof(weft__cu_launch_attribute), sizeof(CUlaunchAttribute));
    assert_int_equal(offsetof(weft__cu_launch_attribute, values),
                     offsetof(CUlaunchAttribute, value));
    assert_int_equal(sizeof(weft__cu_launch_config), sizeof(CUlaunchConfig));
    assert_int_equal(offsetof(weft__cu_launch_config, attribute_count),
                     offsetof(CUlaunchConfig, numAttrs));
    assert_int_equal(false, CUBLAS_OP_N);
    assert_int_equal(true, CUBLAS_OP_T);
    assert_int_equal(sizeof(weft__cu_pool_properties), sizeof(CUmemPoolProps));
    assert_int_equal(offsetof(weft__cu_pool_properties, location_type),
                     offsetof(CUmemPoolProps, location.type));
    assert_int_equal(offsetof(weft__cu_pool_properties, device),
                     offsetof(CUmemPoolProps, location.id));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_entry_has_the_type_of_its_version),
        cmocka_unit_test(constants_and_layouts_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
