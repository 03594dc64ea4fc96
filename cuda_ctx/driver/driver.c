/* Resolving the entry points of NVIDIA's libraries.
 *
 * weft__cu_symbols lists each entry point with its feature. The first weft__cu_require of a feature
 * fills in those entries of weft__cu under `mutex`, and then sets ready[feature], so callers read
 * the entries with no lock. The driver's entries come from cuGetProcAddress, which takes the
 * version of the signature that is wanted. Those of cuBLAS and NVRTC are looked up by name. */
#include "cuda_ctx/driver/driver.h"
#include "cuda_ctx/driver/discovery.h"
#include "sched/mutator.h"
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>
#include <weft/sync.h>

#define ENTRY(name) #name, offsetof(weft__cu_entries, name)

const weft__cu_symbol weft__cu_symbols[] = {
    {ENTRY(cuInit), WEFT__CU_CORE, 2000},
    {ENTRY(cuDriverGetVersion), WEFT__CU_CORE, 2020},
    {ENTRY(cuGetErrorString), WEFT__CU_CORE, 6000},
    {ENTRY(cuDeviceGetCount), WEFT__CU_CORE, 2000},
    {ENTRY(cuDeviceGet), WEFT__CU_CORE, 2000},
    {ENTRY(cuDeviceGetName), WEFT__CU_CORE, 2000},
    {ENTRY(cuDeviceTotalMem), WEFT__CU_CORE, 3020},
    {ENTRY(cuDeviceGetAttribute), WEFT__CU_CORE, 2000},
    {ENTRY(cuDevicePrimaryCtxRetain), WEFT__CU_CORE, 7000},
    {ENTRY(cuDevicePrimaryCtxRelease), WEFT__CU_CORE, 11000},
    {ENTRY(cuCtxGetCurrent), WEFT__CU_CORE, 4000},
    {ENTRY(cuCtxSetCurrent), WEFT__CU_CORE, 4000},
    {ENTRY(cuCtxPushCurrent), WEFT__CU_CORE, 4000},
    {ENTRY(cuCtxPopCurrent), WEFT__CU_CORE, 4000},
    {ENTRY(cuCtxCreate), WEFT__CU_CONTEXTS, 3020},
    {ENTRY(cuCtxDestroy), WEFT__CU_CONTEXTS, 4000},
    {ENTRY(cuStreamCreate), WEFT__CU_CORE, 2000},
    {ENTRY(cuStreamDestroy), WEFT__CU_CORE, 4000},
    {ENTRY(cuStreamGetCtx), WEFT__CU_FOREIGN_STREAMS, 9020},
    {ENTRY(cuStreamQuery), WEFT__CU_CORE, 2000},
    {ENTRY(cuStreamSynchronize), WEFT__CU_CORE, 2000},
    {ENTRY(cuStreamWaitEvent), WEFT__CU_CORE, 3020},
    {ENTRY(cuStreamWriteValue64), WEFT__CU_CORE, 11070},
    {ENTRY(cuLaunchHostFunc), WEFT__CU_CORE, 10000},
    {ENTRY(cuEventCreate), WEFT__CU_CORE, 2000},
    {ENTRY(cuEventDestroy), WEFT__CU_CORE, 4000},
    {ENTRY(cuEventElapsedTime), WEFT__CU_EXTRA, 2000},
    {ENTRY(cuEventRecord), WEFT__CU_CORE, 2000},
    {ENTRY(cuEventQuery), WEFT__CU_CORE, 2000},
    {ENTRY(cuEventSynchronize), WEFT__CU_CORE, 2000},
    {ENTRY(cuMemPoolCreate), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemPoolDestroy), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemPoolSetAttribute), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemPoolGetAttribute), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemPoolTrimTo), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemAllocFromPoolAsync), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemFreeAsync), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemHostAlloc), WEFT__CU_CORE, 2020},
    {ENTRY(cuMemFreeHost), WEFT__CU_CORE, 2000},
    {ENTRY(cuMemHostRegister), WEFT__CU_CORE, 6050},
    {ENTRY(cuMemHostUnregister), WEFT__CU_CORE, 4000},
    {ENTRY(cuMemHostGetDevicePointer), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemcpyHtoDAsync), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemcpyDtoHAsync), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemcpyAsync), WEFT__CU_COPIES, 4000},
    {ENTRY(cuMemcpyPeerAsync), WEFT__CU_COPIES, 4000},
    {ENTRY(cuMemsetD8Async), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemsetD16Async), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemsetD32Async), WEFT__CU_CORE, 3020},
    {ENTRY(cuModuleLoadDataEx), WEFT__CU_CORE, 2010},
    {ENTRY(cuModuleUnload), WEFT__CU_CORE, 2000},
    {ENTRY(cuModuleGetFunction), WEFT__CU_CORE, 2000},
    {ENTRY(cuFuncGetAttribute), WEFT__CU_CORE, 2020},
    {ENTRY(cuFuncSetAttribute), WEFT__CU_CORE, 9000},
    {ENTRY(cuLaunchKernel), WEFT__CU_CORE, 4000},
    {ENTRY(cuFuncGetParamInfo), WEFT__CU_EXTRA, 12040},
    {ENTRY(cuLaunchKernelEx), WEFT__CU_LAUNCH_OPTIONS, 11060},
    {ENTRY(cuOccupancyMaxPotentialBlockSize), WEFT__CU_OCCUPANCY, 6050},
    {ENTRY(cuStreamBeginCapture), WEFT__CU_GRAPHS, 10010},
    {ENTRY(cuStreamIsCapturing), WEFT__CU_CORE, 10000},
    {ENTRY(cuThreadExchangeStreamCaptureMode), WEFT__CU_CORE, 10010},
    {ENTRY(cuStreamEndCapture), WEFT__CU_GRAPHS, 10000},
    {ENTRY(cuGraphInstantiateWithFlags), WEFT__CU_GRAPHS, 11040},
    {ENTRY(cuGraphDestroy), WEFT__CU_GRAPHS, 10000},
    {ENTRY(cuGraphLaunch), WEFT__CU_GRAPHS, 10000},
    {ENTRY(cuGraphExecDestroy), WEFT__CU_GRAPHS, 10000},
    {ENTRY(cublasCreate_v2), WEFT__CU_BLAS},
    {ENTRY(cublasDestroy_v2), WEFT__CU_BLAS},
    {ENTRY(cublasSetStream_v2), WEFT__CU_BLAS},
    {ENTRY(cublasSetWorkspace_v2), WEFT__CU_BLAS},
    {ENTRY(cublasGetStatusString), WEFT__CU_BLAS},
    {ENTRY(cublasGemmEx), WEFT__CU_BLAS},
    {ENTRY(cublasGemmStridedBatchedEx), WEFT__CU_BLAS},
    {ENTRY(nvrtcVersion), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetNumSupportedArchs), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetSupportedArchs), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetErrorString), WEFT__CU_COMPILER},
    {ENTRY(nvrtcCreateProgram), WEFT__CU_COMPILER},
    {ENTRY(nvrtcDestroyProgram), WEFT__CU_COMPILER},
    {ENTRY(nvrtcCompileProgram), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetProgramLogSize), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetProgramLog), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetCUBINSize), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetCUBIN), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetPTXSize), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetPTX), WEFT__CU_COMPILER},
    {0},
};

weft__cu_entries weft__cu;

weft__cu_blas_mode weft__cu_blas_modes[WEFT__CU_BLAS_MODES] = {
    {"MathMode"},
    {"PointerMode_v2"},
    {"AtomicsMode"},
    {"SmCountTarget"},
    {"EmulationStrategy"},
    {"EmulationSpecialValuesSupport"},
    {"FixedPointEmulationMantissaControl"},
    {"FixedPointEmulationMaxMantissaBitCount"},
    {"FixedPointEmulationMantissaBitOffset"},
};
weft__cu_result (*weft__cu_blas_set_bit_count_pointer)(weft__cu_blas, int *);

static atomic_bool ready[WEFT__CU_EXTRA];
static weft_mutex mutex;
static int driver_version;
static weft__cu_result (*get_address)(const char *name, void **address, int version, uint64_t flags,
                                      unsigned *status);

/* Fills in a feature's entries from the library, or from the driver if `library` is NULL. Returns
 * the name of a missing entry point, or NULL if all were found. */
static const char *resolve(weft__cu_feature feature, weft__library *library) {
    const char *missing = NULL;
    for (const weft__cu_symbol *symbol = weft__cu_symbols; symbol->name; symbol++) {
        if (symbol->feature != feature) continue;
        void *address = NULL;
        unsigned status;
        if (library)
            address = weft__library_function(library, symbol->name);
        else
            get_address(symbol->name, &address, symbol->version, WEFT__CU_LEGACY_STREAM, &status);
        memcpy((char *)&weft__cu + symbol->offset, &address, sizeof address);
        if (!address) missing = symbol->name;
    }
    return missing;
}

static void resolve_blas_modes(weft__library *library) {
    for (int index = 0; index < WEFT__CU_BLAS_MODES; index++) {
        weft__cu_blas_mode *mode = &weft__cu_blas_modes[index];
        char name[64];
        snprintf(name, sizeof name, "cublasGet%s", mode->name);
        mode->get = weft__library_function(library, name);
        snprintf(name, sizeof name, "cublasSet%s", mode->name);
        mode->set = mode->get ? weft__library_function(library, name) : NULL;
    }
    weft__cu_blas_set_bit_count_pointer =
        weft__library_function(library, "cublasSetFixedPointEmulationMantissaBitCountPointer");
}

static int load_driver(void) {
    weft__library *library;
    int error = weft__cu_open_driver(&library, &driver_version);
    if (error) return error;
    get_address = (__typeof__(get_address))weft__library_function(library, "cuGetProcAddress_v2");
    const char *missing = get_address ? resolve(WEFT__CU_CORE, NULL) : "cuGetProcAddress_v2";
    if (missing) return weft_fail(WEFT_ENOGPU, "the NVIDIA driver lacks %s", missing);
    resolve(WEFT__CU_EXTRA, NULL);
    return 0;
}

int weft__cu_capability(int device) {
    int major = 0, minor = 0;
    weft__cu.cuDeviceGetAttribute(&major, WEFT__CU_DEVICE_MAJOR, device);
    weft__cu.cuDeviceGetAttribute(&minor, WEFT__CU_DEVICE_MINOR, device);
    return 10 * major + minor;
}

int weft__cu_oldest_capability(void) {
    int count, oldest = 0;
    if (!ready[WEFT__CU_CORE] || weft__cu.cuDeviceGetCount(&count)) return 0;
    for (int ordinal = 0, device; ordinal < count; ordinal++) {
        int capability = weft__cu.cuDeviceGet(&device, ordinal) ? 0 : weft__cu_capability(device);
        if (capability && (!oldest || capability < oldest)) oldest = capability;
    }
    return oldest;
}

static int load(weft__cu_feature feature) {
    if (feature == WEFT__CU_CORE) return load_driver();
    weft__library *library = NULL;
    const char *title = "the NVIDIA driver";
    int error = 0;
    if (feature == WEFT__CU_BLAS) {
        title = "cuBLAS";
        error = weft__cu_open_blas(&library, driver_version, weft__cu_oldest_capability());
        if (!error) resolve_blas_modes(library);
    } else if (feature == WEFT__CU_COMPILER) {
        title = "NVRTC";
        error = weft__cu_open_compiler(&library, driver_version, weft__cu_oldest_capability());
    }
    const char *missing = error ? NULL : resolve(feature, library);
    return missing ? weft_fail(WEFT_ENOTSUP, "%s lacks %s", title, missing) : error;
}

typedef struct request {
    weft__cu_feature feature;
    int error;
} request;

static void run_request(void *arg) {
    request *wanted = arg;
    wanted->error = load(wanted->feature);
    ready[wanted->feature] = !wanted->error;
}

int weft__cu_require(weft__cu_feature feature) {
    if (ready[feature]) return 0;
    request wanted = {feature};
    weft__guard_lock(&mutex);
    if (!ready[feature]) weft__blocking(run_request, &wanted);
    weft__guard_unlock(&mutex);
    return wanted.error;
}

int weft__cu_check(weft__cu_result result, const char *doing) {
    if (!result) return 0;
    const char *text = NULL;
    weft__cu.cuGetErrorString(result, &text);
    return weft_fail(result == WEFT__CU_OUT_OF_MEMORY ? WEFT_ENOMEM : WEFT_EGPU,
                     "%s: %s (CUDA error %u)", doing, text ? text : "unknown error", result);
}
