/* The entry points and constants that Weft uses from the CUDA driver, cuBLAS and NVRTC. They are
 * declared here so that building Weft needs no CUDA toolkit. Entry points keep NVIDIA's names and
 * types, and tests/cuda_ctx/table.c compares them with NVIDIA's headers. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct CUctx_st *weft__cu_context;
typedef struct CUstream_st *weft__cu_stream;
typedef struct CUevent_st *weft__cu_event;
typedef struct CUmemPoolHandle_st *weft__cu_pool;
typedef struct CUmod_st *weft__cu_module;
typedef struct CUfunc_st *weft__cu_function;
typedef struct CUgraph_st *weft__cu_graph;
typedef struct CUgraphExec_st *weft__cu_executable;
typedef struct cublasContext *weft__cu_blas;
typedef struct _nvrtcProgram *weft__cu_program; /* NOLINT(bugprone-reserved-identifier) */
typedef unsigned long long weft__cu_address;
typedef unsigned weft__cu_result;

struct CUmemPoolProps_st;
typedef struct weft__cu_pool_properties {
    unsigned allocation_type, handle_types, location_type;
    int device;
    unsigned char unused[72];
} weft__cu_pool_properties;

struct CUlaunchConfig_st;
typedef struct weft__cu_launch_attribute {
    unsigned id, unused;
    _Alignas(8) unsigned values[16];
} weft__cu_launch_attribute;

typedef struct weft__cu_launch_config {
    unsigned grid[3], block[3], shared_memory;
    weft__cu_stream stream;
    weft__cu_launch_attribute *attributes;
    unsigned attribute_count;
} weft__cu_launch_config;

enum {
    WEFT__CU_INVALID_VALUE = 1,
    WEFT__CU_OUT_OF_MEMORY = 2,
    WEFT__CU_DEINITIALIZED = 4,
    WEFT__CU_STUB_LIBRARY = 34,
    WEFT__CU_NO_DEVICE = 100,
    WEFT__CU_INVALID_IMAGE = 200,
    WEFT__CU_NO_BINARY_FOR_GPU = 209,
    WEFT__CU_INVALID_PTX = 218,
    WEFT__CU_UNSUPPORTED_PTX_VERSION = 222,
    WEFT__CU_INVALID_SOURCE = 300,
    WEFT__CU_NOT_FOUND = 500,
    WEFT__CU_NOT_READY = 600,
    WEFT__CU_COOPERATIVE_TOO_LARGE = 720,
    WEFT__CU_CAPTURE_IMPLICIT = 906,
    WEFT__CU_INVALID_CLUSTER_SIZE = 912,

    WEFT__CU_DEVICE_MULTIPROCESSORS = 16,
    WEFT__CU_DEVICE_MAJOR = 75,
    WEFT__CU_DEVICE_MINOR = 76,
    WEFT__CU_DEVICE_BLOCK_SHARED_MEMORY = 97,

    WEFT__CU_FUNCTION_MAX_THREADS = 0,
    WEFT__CU_FUNCTION_STATIC_SHARED = 1,
    WEFT__CU_FUNCTION_MAX_DYNAMIC_SHARED = 8,
    WEFT__CU_FUNCTION_LARGE_CLUSTERS = 14,

    WEFT__CU_LAUNCH_COOPERATIVE = 2,
    WEFT__CU_LAUNCH_CLUSTER = 4,

    WEFT__CU_JIT_ERROR_LOG = 5,
    WEFT__CU_JIT_ERROR_LOG_SIZE = 6,

    WEFT__CU_LEGACY_STREAM = 1,
    WEFT__CU_STREAM_PER_THREAD = 2,
    WEFT__CU_STREAM_NON_BLOCKING = 1,
    WEFT__CU_EVENT_UNTIMED = 2,
    WEFT__CU_CAPTURE_RELAXED = 2,
    WEFT__CU_HOST_PORTABLE = 1,
    WEFT__CU_HOST_MAPPED = 2,
    WEFT__CU_ALLOCATION_PINNED = 1,
    WEFT__CU_LOCATION_DEVICE = 1,
    WEFT__CU_POOL_RELEASE_THRESHOLD = 4,
    WEFT__CU_POOL_RESERVED = 5,

    WEFT__CU_BLAS_ALLOC_FAILED = 3,
    WEFT__CU_BLAS_NOT_SUPPORTED = 15,
    WEFT__CU_BLAS_FLOAT = 0,
    WEFT__CU_BLAS_DOUBLE = 1,
    WEFT__CU_BLAS_HALF = 2,
    WEFT__CU_BLAS_BFLOAT = 14,
    WEFT__CU_BLAS_COMPUTE_FLOAT = 68,
    WEFT__CU_BLAS_COMPUTE_DOUBLE = 70,
    WEFT__CU_BLAS_COMPUTE_TF32 = 77,
    WEFT__CU_BLAS_ANY_ALGORITHM = -1,
};

typedef struct weft__cu_entries {
    weft__cu_result (*cuInit)(unsigned flags);
    weft__cu_result (*cuDriverGetVersion)(int *version);
    weft__cu_result (*cuGetErrorString)(weft__cu_result result, const char **text);
    weft__cu_result (*cuDeviceGetCount)(int *count);
    weft__cu_result (*cuDeviceGet)(int *device, int ordinal);
    weft__cu_result (*cuDeviceGetName)(char *name, int size, int device);
    weft__cu_result (*cuDeviceTotalMem)(size_t *size, int device);
    weft__cu_result (*cuDeviceGetAttribute)(int *value, unsigned attribute, int device);
    weft__cu_result (*cuDevicePrimaryCtxRetain)(weft__cu_context *context, int device);
    weft__cu_result (*cuDevicePrimaryCtxRelease)(int device);
    weft__cu_result (*cuCtxGetCurrent)(weft__cu_context *context);
    weft__cu_result (*cuCtxSetCurrent)(weft__cu_context context);
    weft__cu_result (*cuCtxPushCurrent)(weft__cu_context context);
    weft__cu_result (*cuCtxPopCurrent)(weft__cu_context *context);
    weft__cu_result (*cuCtxCreate)(weft__cu_context *context, unsigned flags, int device);
    weft__cu_result (*cuCtxDestroy)(weft__cu_context context);

    weft__cu_result (*cuStreamCreate)(weft__cu_stream *stream, unsigned flags);
    weft__cu_result (*cuStreamDestroy)(weft__cu_stream stream);
    weft__cu_result (*cuStreamGetCtx)(weft__cu_stream stream, weft__cu_context *context);
    weft__cu_result (*cuStreamQuery)(weft__cu_stream stream);
    weft__cu_result (*cuStreamSynchronize)(weft__cu_stream stream);
    weft__cu_result (*cuStreamWaitEvent)(weft__cu_stream stream, weft__cu_event event,
                                         unsigned flags);
    weft__cu_result (*cuStreamWriteValue64)(weft__cu_stream stream, weft__cu_address address,
                                            uint64_t value, unsigned flags);
    weft__cu_result (*cuLaunchHostFunc)(weft__cu_stream stream, void (*fn)(void *), void *arg);
    weft__cu_result (*cuEventCreate)(weft__cu_event *event, unsigned flags);
    weft__cu_result (*cuEventDestroy)(weft__cu_event event);
    weft__cu_result (*cuEventElapsedTime)(float *milliseconds, weft__cu_event from,
                                          weft__cu_event to);
    weft__cu_result (*cuEventRecord)(weft__cu_event event, weft__cu_stream stream);
    weft__cu_result (*cuEventQuery)(weft__cu_event event);
    weft__cu_result (*cuEventSynchronize)(weft__cu_event event);

    weft__cu_result (*cuMemPoolCreate)(weft__cu_pool *pool, const struct CUmemPoolProps_st *);
    weft__cu_result (*cuMemPoolDestroy)(weft__cu_pool pool);
    weft__cu_result (*cuMemPoolSetAttribute)(weft__cu_pool pool, unsigned attribute, void *value);
    weft__cu_result (*cuMemPoolGetAttribute)(weft__cu_pool pool, unsigned attribute, void *value);
    weft__cu_result (*cuMemPoolTrimTo)(weft__cu_pool pool, size_t keep);
    weft__cu_result (*cuMemAllocFromPoolAsync)(weft__cu_address *address, size_t size,
                                               weft__cu_pool pool, weft__cu_stream stream);
    weft__cu_result (*cuMemFreeAsync)(weft__cu_address address, weft__cu_stream stream);
    weft__cu_result (*cuMemHostAlloc)(void **memory, size_t size, unsigned flags);
    weft__cu_result (*cuMemFreeHost)(void *memory);
    weft__cu_result (*cuMemHostRegister)(void *memory, size_t size, unsigned flags);
    weft__cu_result (*cuMemHostUnregister)(void *memory);
    weft__cu_result (*cuMemHostGetDevicePointer)(weft__cu_address *address, void *memory,
                                                 unsigned flags);
    weft__cu_result (*cuMemcpyHtoDAsync)(weft__cu_address to, const void *from, size_t size,
                                         weft__cu_stream stream);
    weft__cu_result (*cuMemcpyDtoHAsync)(void *to, weft__cu_address from, size_t size,
                                         weft__cu_stream stream);
    weft__cu_result (*cuMemcpyAsync)(weft__cu_address to, weft__cu_address from, size_t size,
                                     weft__cu_stream stream);
    weft__cu_result (*cuMemcpyPeerAsync)(weft__cu_address to, weft__cu_context to_context,
                                         weft__cu_address from, weft__cu_context from_context,
                                         size_t size, weft__cu_stream stream);
    weft__cu_result (*cuMemsetD8Async)(weft__cu_address to, unsigned char value, size_t count,
                                       weft__cu_stream stream);
    weft__cu_result (*cuMemsetD16Async)(weft__cu_address to, unsigned short value, size_t count,
                                        weft__cu_stream stream);
    weft__cu_result (*cuMemsetD32Async)(weft__cu_address to, unsigned value, size_t count,
                                        weft__cu_stream stream);

    weft__cu_result (*cuModuleLoadDataEx)(weft__cu_module *module, const void *image,
                                          unsigned count, unsigned *options, void **values);
    weft__cu_result (*cuModuleUnload)(weft__cu_module module);
    weft__cu_result (*cuModuleGetFunction)(weft__cu_function *function, weft__cu_module module,
                                           const char *name);
    weft__cu_result (*cuFuncGetAttribute)(int *value, unsigned attribute, weft__cu_function);
    weft__cu_result (*cuFuncSetAttribute)(weft__cu_function, unsigned attribute, int value);
    weft__cu_result (*cuFuncGetParamInfo)(weft__cu_function, size_t index, size_t *offset,
                                          size_t *size);
    weft__cu_result (*cuLaunchKernel)(weft__cu_function, unsigned grid_x, unsigned grid_y,
                                      unsigned grid_z, unsigned block_x, unsigned block_y,
                                      unsigned block_z, unsigned shared_memory,
                                      weft__cu_stream stream, void **parameters, void **extra);
    weft__cu_result (*cuLaunchKernelEx)(const struct CUlaunchConfig_st *, weft__cu_function,
                                        void **parameters, void **extra);
    weft__cu_result (*cuOccupancyMaxPotentialBlockSize)(int *grid, int *block, weft__cu_function,
                                                        size_t (*shared_memory_for)(int),
                                                        size_t shared_memory, int limit);

    weft__cu_result (*cuStreamBeginCapture)(weft__cu_stream stream, unsigned mode);
    weft__cu_result (*cuStreamIsCapturing)(weft__cu_stream stream, unsigned *status);
    weft__cu_result (*cuThreadExchangeStreamCaptureMode)(unsigned *mode);
    weft__cu_result (*cuStreamEndCapture)(weft__cu_stream stream, weft__cu_graph *graph);
    weft__cu_result (*cuGraphInstantiateWithFlags)(weft__cu_executable *, weft__cu_graph graph,
                                                   unsigned long long flags);
    weft__cu_result (*cuGraphDestroy)(weft__cu_graph graph);
    weft__cu_result (*cuGraphLaunch)(weft__cu_executable, weft__cu_stream stream);
    weft__cu_result (*cuGraphExecDestroy)(weft__cu_executable);

    weft__cu_result (*cublasCreate_v2)(weft__cu_blas *blas);
    weft__cu_result (*cublasDestroy_v2)(weft__cu_blas blas);
    weft__cu_result (*cublasSetStream_v2)(weft__cu_blas blas, weft__cu_stream stream);
    weft__cu_result (*cublasSetWorkspace_v2)(weft__cu_blas blas, void *workspace, size_t size);
    const char *(*cublasGetStatusString)(weft__cu_result result);
    weft__cu_result (*cublasGemmEx)(weft__cu_blas blas, unsigned transpose_a, unsigned transpose_b,
                                    int m, int n, int k, const void *alpha, const void *a,
                                    unsigned a_type, int a_leading, const void *b, unsigned b_type,
                                    int b_leading, const void *beta, void *c, unsigned c_type,
                                    int c_leading, unsigned compute, int algorithm);
    weft__cu_result (*cublasGemmStridedBatchedEx)(
        weft__cu_blas blas, unsigned transpose_a, unsigned transpose_b, int m, int n, int k,
        const void *alpha, const void *a, unsigned a_type, int a_leading, long long a_stride,
        const void *b, unsigned b_type, int b_leading, long long b_stride, const void *beta,
        void *c, unsigned c_type, int c_leading, long long c_stride, int batch, unsigned compute,
        int algorithm);

    weft__cu_result (*nvrtcVersion)(int *major, int *minor);
    weft__cu_result (*nvrtcGetNumSupportedArchs)(int *count);
    weft__cu_result (*nvrtcGetSupportedArchs)(int *capabilities);
    const char *(*nvrtcGetErrorString)(weft__cu_result result);
    weft__cu_result (*nvrtcCreateProgram)(weft__cu_program *program, const char *source,
                                          const char *name, int header_count,
                                          const char *const *headers, const char *const *names);
    weft__cu_result (*nvrtcDestroyProgram)(weft__cu_program *program);
    weft__cu_result (*nvrtcCompileProgram)(weft__cu_program, int count, const char *const *options);
    weft__cu_result (*nvrtcGetProgramLogSize)(weft__cu_program program, size_t *size);
    weft__cu_result (*nvrtcGetProgramLog)(weft__cu_program program, char *log);
    weft__cu_result (*nvrtcGetCUBINSize)(weft__cu_program program, size_t *size);
    weft__cu_result (*nvrtcGetCUBIN)(weft__cu_program program, char *image);
    weft__cu_result (*nvrtcGetPTXSize)(weft__cu_program program, size_t *size);
    weft__cu_result (*nvrtcGetPTX)(weft__cu_program program, char *text);
} weft__cu_entries;

/* An entry may be called once weft__cu_require has succeeded for its feature. */
extern weft__cu_entries weft__cu;

/* The getter and setter of one mode of a cuBLAS handle. Each mode is an int or an enum. Both
 * functions are NULL if the loaded cuBLAS lacks the mode. */
typedef struct weft__cu_blas_mode {
    const char *name; /* what comes after "cublasGet" and "cublasSet" */
    weft__cu_result (*get)(weft__cu_blas blas, int *value);
    weft__cu_result (*set)(weft__cu_blas blas, int value);
} weft__cu_blas_mode;

enum { WEFT__CU_BLAS_MODES = 9 };
extern weft__cu_blas_mode weft__cu_blas_modes[WEFT__CU_BLAS_MODES];

/* Sets the only mode that is a pointer: the place where emulated products report their precision.
 * NULL if the loaded cuBLAS lacks that mode. */
extern weft__cu_result (*weft__cu_blas_set_bit_count_pointer)(weft__cu_blas blas, int *count);

/* A group of entry points that are resolved together. A missing entry point makes only its own
 * feature unavailable. */
typedef enum weft__cu_feature {
    WEFT__CU_CORE, /* must be required before any other feature */
    WEFT__CU_CONTEXTS,
    WEFT__CU_FOREIGN_STREAMS,
    WEFT__CU_COPIES,
    WEFT__CU_LAUNCH_OPTIONS,
    WEFT__CU_OCCUPANCY,
    WEFT__CU_GRAPHS,
    WEFT__CU_BLAS,
    WEFT__CU_COMPILER,
    WEFT__CU_EXTRA, /* optional entries, loaded with the core; each may be NULL */
} weft__cu_feature;

typedef struct weft__cu_symbol {
    const char *name;
    size_t offset; /* in weft__cu_entries */
    weft__cu_feature feature;
    int version; /* the CUDA version to pass to cuGetProcAddress; 0 for cuBLAS and NVRTC */
} weft__cu_symbol;

/* Ends with a NULL name. */
extern const weft__cu_symbol weft__cu_symbols[];

/* Loads the feature's library and resolves its entries, unless that has been done. A library is
 * never unloaded. May wait. */
int weft__cu_require(weft__cu_feature feature);

/* A device's compute capability (90 for 9.0), and the lowest capability among all devices. Both are
 * 0 before cuInit. Neither creates a context. */
int weft__cu_capability(int device);
int weft__cu_oldest_capability(void);

/* Converts a CUresult to a Weft error code. On failure, sets an error message that starts with
 * `doing`. */
int weft__cu_check(weft__cu_result result, const char *doing);
