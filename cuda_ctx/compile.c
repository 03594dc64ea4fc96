/* Compiling with NVRTC, by way of the cache. The image is machine code for this very device, so the
 * driver compiles nothing, and may be older than NVRTC within a major version. */
#include "cuda_ctx/compile.h"
#include "base/memory.h"
#include "cuda_ctx/cache.h"
#include "cuda_ctx/device.h"
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

/* A compiler recurses as deeply as its input asks, so it gets a thread and not a task's stack. */
enum { COMPILER_STACK_SIZE = 64 << 20 };

typedef struct compilation {
    const char *source;
    weft__cu_result result;
    char *output; /* the image, or on failure the log; NULL when out of memory */
    size_t size;
} compilation;

static void *run_compiler(void *arg) {
    compilation *job = arg;
    char architecture[32];
    snprintf(architecture, sizeof architecture, "-arch=sm_%d", weft__device.info.capability);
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
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, COMPILER_STACK_SIZE);
    int refused = pthread_create(&thread, &attributes, run_compiler, job);
    pthread_attr_destroy(&attributes);
    if (refused) return weft_fail(WEFT_ENOMEM, "no thread for the compiler: %s", strerror(refused));
    pthread_join(thread, NULL);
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
    snprintf(target, sizeof target, "sm_%d-nvrtc-%d.%d", weft__device.info.capability, major,
             minor);
    job->output = weft__cache_load(target, job->source);
    if (job->output) {
        weft__gpu_counts.cache_hits++;
        return 0;
    }
    int error = compile(job);
    if (!error) weft__cache_store(target, job->source, job->output, job->size);
    return error;
}

int weft__compile(void **image, const char *source) {
    compilation job = {source};
    int error = weft__cu_require(WEFT__CU_COMPILER);
    if (!error) error = weft__device_run_blocking(find_or_compile, &job);
    if (error)
        weft__free(job.output);
    else
        *image = job.output;
    return error;
}
