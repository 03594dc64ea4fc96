/* Compiling with NVRTC, by way of the cache. The image is machine code for this very device, so the
 * driver compiles nothing, and may be older than NVRTC within a major version. PTX is compiled by
 * the driver as it is loaded, and kept in the driver's own cache. */
#include "cuda_ctx/compile.h"
#include "base/memory.h"
#include "cuda_ctx/cache.h"
#include "cuda_ctx/device.h"
#include "cuda_ctx/generation.h"
#include "cuda_ctx/pool.h"
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

/* A compiler recurses as deeply as its input asks, so it gets a thread and not a task's stack. */
enum { COMPILER_STACK_SIZE = 64 << 20 };

static int run_deeply(void *(*fn)(void *), void *arg) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, COMPILER_STACK_SIZE);
    int refused = pthread_create(&thread, &attributes, fn, arg);
    pthread_attr_destroy(&attributes);
    if (refused) return weft_fail(WEFT_ENOMEM, "no thread for the compiler: %s", strerror(refused));
    pthread_join(thread, NULL);
    return 0;
}

/* ---- CUDA C. ---- */

typedef struct compilation {
    const char *source;
    int capability;
    weft__cu_result result;
    char *output; /* the image, or on failure the log; NULL when out of memory */
    size_t size;
} compilation;

static void *run_compiler(void *arg) {
    compilation *job = arg;
    char architecture[32];
    snprintf(architecture, sizeof architecture, "-arch=sm_%d", job->capability);
    weft__cu_program program;
    job->result = weft__cu.nvrtcCreateProgram(&program, job->source, "kernel.cu", 0, NULL, NULL);
    if (job->result) return NULL;
    job->result = weft__cu.nvrtcCompileProgram(program, 1, (const char *[]){architecture});
    (job->result ? weft__cu.nvrtcGetProgramLogSize : weft__cu.nvrtcGetCUBINSize)(program,
                                                                                 &job->size);
    job->output = weft__alloc_quietly(job->size);
    if (job->output)
        (job->result ? weft__cu.nvrtcGetProgramLog : weft__cu.nvrtcGetCUBIN)(program, job->output);
    weft__cu.nvrtcDestroyProgram(&program);
    return NULL;
}

static int compile(compilation *job) {
    int error = run_deeply(run_compiler, job);
    if (error) return error;
    weft__gpu_counts.compilations++;
    if (job->result)
        return weft_fail(WEFT_EINVAL, "the kernel does not compile (%s):\n%s",
                         weft__cu.nvrtcGetErrorString(job->result), job->output ? job->output : "");
    return job->output ? 0 : weft_fail(WEFT_ENOMEM, "out of memory for a compiled kernel");
}

static int find_or_compile(void *arg) {
    compilation *job = arg;
    int major = 0, minor = 0;
    weft__cu.nvrtcVersion(&major, &minor);
    char target[64];
    snprintf(target, sizeof target, "sm_%d-nvrtc-%d.%d", job->capability, major, minor);
    job->output = weft__cache_load(target, job->source);
    if (job->output) {
        weft__gpu_counts.cache_hits++;
        return 0;
    }
    int error = compile(job);
    if (!error) weft__cache_store(target, job->source, job->output, job->size);
    return error;
}

int weft__compile(char **image, const char *source, weft__context *context) {
    compilation job = {source, context->device->info.capability};
    int error = weft__cu_require(WEFT__CU_COMPILER);
    if (!error) error = weft__context_run_blocking(context, find_or_compile, &job);
    if (error)
        weft__free(job.output);
    else
        *image = job.output;
    return error;
}

/* ---- Modules. ---- */

typedef struct loading {
    weft__cu_module *module;
    const char *image;
    weft__context *context;
    weft__cu_result result;
    char log[4096];
} loading;

static void *run_loader(void *arg) {
    loading *job = arg;
    unsigned options[] = {WEFT__CU_JIT_ERROR_LOG, WEFT__CU_JIT_ERROR_LOG_SIZE};
    void *values[] = {job->log, (void *)(sizeof job->log - 1)};
    weft__cu.cuThreadExchangeStreamCaptureMode(&(unsigned){WEFT__CU_CAPTURE_RELAXED});
    job->result = weft__cu.cuCtxSetCurrent(job->context->handle);
    if (!job->result)
        job->result = weft__cu.cuModuleLoadDataEx(job->module, job->image, 2, options, values);
    weft__cu.cuCtxSetCurrent(NULL);
    return NULL;
}

static int load(void *arg) {
    loading *job = arg;
    int error = run_deeply(run_loader, job);
    if (!error) error = weft__cu_check(job->result, "loading a kernel");
    switch (job->result) {
    case WEFT__CU_INVALID_IMAGE:
    case WEFT__CU_NO_BINARY_FOR_GPU:
    case WEFT__CU_INVALID_PTX:
    case WEFT__CU_UNSUPPORTED_PTX_VERSION:
    case WEFT__CU_INVALID_SOURCE:
        return weft_fail(WEFT_EINVAL, "%s, on a GPU of sm_%d%s%s", weft_last_error(),
                         job->context->device->info.capability, *job->log ? ":\n" : "", job->log);
    default: return error;
    }
}

static int attempt_load(void *job) {
    return weft__context_run_blocking(((loading *)job)->context, load, job);
}

int weft__compile_module(weft__cu_module *module, const char *image, weft__context *context) {
    return weft__pool_retry(context->device, attempt_load, &(loading){module, image, context});
}
