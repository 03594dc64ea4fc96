/* Finding NVIDIA's libraries and their entry points. A feature's entries are written once, under
 * the mutex, before the feature is marked ready. */
#include "cuda_ctx/driver.h"
#include "base/log.h"
#include "sched/call.h"
#include <dlfcn.h>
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
    {ENTRY(cuDeviceGet), WEFT__CU_CORE, 2000},
    {ENTRY(cuDeviceGetName), WEFT__CU_CORE, 2000},
    {ENTRY(cuDeviceTotalMem), WEFT__CU_CORE, 3020},
    {ENTRY(cuDeviceGetAttribute), WEFT__CU_CORE, 2000},
    {ENTRY(cuDevicePrimaryCtxRetain), WEFT__CU_CORE, 7000},
    {ENTRY(cuDevicePrimaryCtxRelease), WEFT__CU_CORE, 11000},
    {ENTRY(cuCtxGetCurrent), WEFT__CU_CORE, 4000},
    {ENTRY(cuCtxSetCurrent), WEFT__CU_CORE, 4000},
    {ENTRY(cuStreamCreate), WEFT__CU_CORE, 2000},
    {ENTRY(cuStreamDestroy), WEFT__CU_CORE, 4000},
    {ENTRY(cuStreamQuery), WEFT__CU_CORE, 2000},
    {ENTRY(cuStreamSynchronize), WEFT__CU_CORE, 2000},
    {ENTRY(cuStreamWaitEvent), WEFT__CU_CORE, 3020},
    {ENTRY(cuStreamWriteValue64), WEFT__CU_CORE, 11070},
    {ENTRY(cuLaunchHostFunc), WEFT__CU_CORE, 10000},
    {ENTRY(cuEventCreate), WEFT__CU_CORE, 2000},
    {ENTRY(cuEventDestroy), WEFT__CU_CORE, 4000},
    {ENTRY(cuEventRecord), WEFT__CU_CORE, 2000},
    {ENTRY(cuMemPoolCreate), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemPoolDestroy), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemPoolSetAttribute), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemPoolTrimTo), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemAllocFromPoolAsync), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemFreeAsync), WEFT__CU_CORE, 11020},
    {ENTRY(cuMemHostAlloc), WEFT__CU_CORE, 2020},
    {ENTRY(cuMemFreeHost), WEFT__CU_CORE, 2000},
    {ENTRY(cuMemcpyHtoDAsync), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemcpyDtoHAsync), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemsetD8Async), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemsetD16Async), WEFT__CU_CORE, 3020},
    {ENTRY(cuMemsetD32Async), WEFT__CU_CORE, 3020},
    {ENTRY(cuModuleLoadData), WEFT__CU_CORE, 2000},
    {ENTRY(cuModuleUnload), WEFT__CU_CORE, 2000},
    {ENTRY(cuModuleGetFunction), WEFT__CU_CORE, 2000},
    {ENTRY(cuFuncGetAttribute), WEFT__CU_CORE, 2020},
    {ENTRY(cuFuncSetAttribute), WEFT__CU_CORE, 9000},
    {ENTRY(cuLaunchKernel), WEFT__CU_CORE, 4000},
    {ENTRY(cuFuncGetParamInfo), WEFT__CU_EXTRA, 12040},
    {ENTRY(cuOccupancyMaxPotentialBlockSize), WEFT__CU_OCCUPANCY, 6050},
    {ENTRY(cuStreamBeginCapture), WEFT__CU_GRAPHS, 10010},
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
    {ENTRY(nvrtcGetErrorString), WEFT__CU_COMPILER},
    {ENTRY(nvrtcCreateProgram), WEFT__CU_COMPILER},
    {ENTRY(nvrtcDestroyProgram), WEFT__CU_COMPILER},
    {ENTRY(nvrtcCompileProgram), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetProgramLogSize), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetProgramLog), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetCUBINSize), WEFT__CU_COMPILER},
    {ENTRY(nvrtcGetCUBIN), WEFT__CU_COMPILER},
    {0},
};

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13 };

weft__cu_entries weft__cu;

static atomic_bool ready[WEFT__CU_EXTRA];
static weft_mutex mutex;
static weft__cu_result (*get_address)(const char *name, void **address, int version,
                                      unsigned long flags, unsigned *status);

/* Fills in a feature's entries, and returns the name of one that is missing, or NULL. */
static const char *resolve(weft__cu_feature feature, void *library) {
    const char *missing = NULL;
    for (const weft__cu_symbol *symbol = weft__cu_symbols; symbol->name; symbol++) {
        if (symbol->feature != feature) continue;
        void *address = NULL;
        unsigned status;
        if (library)
            address = dlsym(library, symbol->name);
        else
            get_address(symbol->name, &address, symbol->version, WEFT__CU_LEGACY_STREAM, &status);
        memcpy((char *)&weft__cu + symbol->offset, &address, sizeof address);
        if (!address) missing = symbol->name;
    }
    return missing;
}

static void *open_library(const char *name) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    weft__log(WEFT__LOG_DEBUG, "%s %s", library ? "opened" : "could not open", name);
    return library;
}

static int load_driver(void) {
    void *library = open_library("libcuda.so.1");
    if (!library) return weft_fail(WEFT_ENOGPU, "no NVIDIA driver (%s)", dlerror());
    get_address = (__typeof__(get_address))dlsym(library, "cuGetProcAddress_v2");
    if (!get_address)
        return weft_fail(WEFT_ENOGPU, "the NVIDIA driver is older than CUDA %d", OLDEST_CUDA);

    /* A stub has no entries to give, so it must be recognized first. */
    void *address;
    unsigned status;
    if (get_address("cuInit", &address, 2000, 0, &status) == WEFT__CU_STUB_LIBRARY)
        return weft_fail(WEFT_ENOGPU, "libcuda.so.1 is the CUDA toolkit's stub, not a driver");

    const char *missing = resolve(WEFT__CU_CORE, NULL);
    if (missing) return weft_fail(WEFT_ENOGPU, "the NVIDIA driver lacks %s", missing);
    resolve(WEFT__CU_EXTRA, NULL);
    return 0;
}

/* Takes the newest version that the driver can run. */
static int load_library(weft__cu_feature feature, const char *title, const char *stem) {
    int version = 0;
    weft__cu.cuDriverGetVersion(&version);
    char reasons[1000] = "";
    for (int major = NEWEST_CUDA; major >= OLDEST_CUDA; major--) {
        if (major > version / 1000) continue;
        char name[32];
        snprintf(name, sizeof name, "%s.so.%d", stem, major);
        void *library = open_library(name);
        if (library) {
            const char *missing = resolve(feature, library);
            return missing ? weft_fail(WEFT_ENOTSUP, "%s lacks %s", name, missing) : 0;
        }
        size_t used = strlen(reasons);
        snprintf(reasons + used, sizeof reasons - used, "%s%s", used ? "; " : "", dlerror());
    }
    return weft_fail(WEFT_ENOTSUP, "no %s (%s)", title, reasons);
}

static int load(weft__cu_feature feature) {
    if (feature == WEFT__CU_CORE) return load_driver();
    if (feature == WEFT__CU_BLAS) return load_library(feature, "cuBLAS", "libcublas");
    if (feature == WEFT__CU_COMPILER) return load_library(feature, "NVRTC", "libnvrtc");
    const char *missing = resolve(feature, NULL);
    return missing ? weft_fail(WEFT_ENOTSUP, "the NVIDIA driver lacks %s", missing) : 0;
}

typedef struct request {
    weft__cu_feature feature;
    int error;
} request;

static void serve(void *arg) {
    request *wanted = arg;
    wanted->error = load(wanted->feature);
    ready[wanted->feature] = !wanted->error;
}

int weft__cu_require(weft__cu_feature feature) {
    if (ready[feature]) return 0;
    request wanted = {feature};
    weft_mutex_lock(&mutex);
    if (!ready[feature]) weft__blocking(serve, &wanted);
    weft_mutex_unlock(&mutex);
    return wanted.error;
}

int weft__cu_check(weft__cu_result result, const char *doing) {
    if (!result) return 0;
    const char *text = NULL;
    weft__cu.cuGetErrorString(result, &text);
    return weft_fail(result == WEFT__CU_OUT_OF_MEMORY ? WEFT_ENOMEM : WEFT_EGPU,
                     "%s: %s (CUDA error %u)", doing, text ? text : "unknown error", result);
}
