/* Compiling with NVRTC by way of the disk cache, and loading modules.
 *
 * NVRTC makes a cubin for the device's exact architecture if it can. The driver then compiles
 * nothing, and may be older than NVRTC within a major version. For a GPU that is newer than NVRTC,
 * it makes PTX, which the driver compiles at load time and keeps in a cache of its own. */
#include "cuda_ctx/compiler/compile.h"
#include "base/os/thread.h"
#include "base/runtime/memory.h"
#include "cuda_ctx/compiler/cache.h"
#include "cuda_ctx/compiler/libc_headers.h"
#include "cuda_ctx/driver/discovery.h"
#include "cuda_ctx/memory/pool.h"
#include "cuda_ctx/stream/generation.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

/* NVRTC and the driver's PTX compiler recurse as deeply as their input nests, so they run on a
 * thread with a large stack instead of on the task's stack. */
enum { COMPILER_STACK_SIZE = 64 << 20 };

static int run_on_large_stack(void (*fn)(void *), void *arg) {
    int error = weft__os_call_with_stack(fn, arg, COMPILER_STACK_SIZE);
    return error ? weft_fail(WEFT_ENOMEM, "no thread for the compiler: %s", strerror(error)) : 0;
}

/* ---- Running NVRTC. ---- */

int weft__nvrtc_prepare(weft__compilation *job, const char *source, int capability) {
    const char *file = weft__library_path_of(weft__cu.nvrtcVersion);
    int best = weft__cu_best_architecture(weft__cu.nvrtcGetNumSupportedArchs,
                                          weft__cu.nvrtcGetSupportedArchs, capability);
    *job = (weft__compilation){source, .makes_ptx = best != capability};
    if (!best)
        return weft_fail(WEFT_ENOTSUP,
                         "%s cannot compile for a GPU as old as sm_%d: install the NVRTC of CUDA "
                         "12, or set CUDA_PATH",
                         file, capability);
    snprintf(job->architecture, sizeof job->architecture, "%s_%d",
             job->makes_ptx ? "compute" : "sm", best);
    weft__include_path_find(&job->path, file);
    return 0;
}

static weft__cu_result create_program(weft__cu_program *program, const char *source) {
    const char *names[WEFT__LIBC_HEADERS], *texts[WEFT__LIBC_HEADERS];
    for (int index = 0; index < WEFT__LIBC_HEADERS; index++) {
        names[index] = weft__libc_headers[index].name;
        texts[index] = weft__libc_headers[index].text;
    }
    return weft__cu.nvrtcCreateProgram(program, source, "kernel.cu", WEFT__LIBC_HEADERS, texts,
                                       names);
}

static weft__cu_result compile_program(weft__cu_program program, const weft__compilation *job) {
    char words[1 + WEFT__MOST_INCLUDE_FOLDERS][WEFT__PATH_SIZE + sizeof "-I"];
    const char *options[1 + WEFT__MOST_INCLUDE_FOLDERS] = {words[0]};
    snprintf(words[0], sizeof *words, "-arch=%s", job->architecture);
    for (size_t index = 1; index <= job->path.count; index++) {
        snprintf(words[index], sizeof *words, "-I%s", job->path.folders[index - 1]);
        options[index] = words[index];
    }
    return weft__cu.nvrtcCompileProgram(program, 1 + (int)job->path.count, options);
}

static void take_output(weft__compilation *job, weft__cu_program program,
                        weft__cu_result (*measure)(weft__cu_program, size_t *),
                        weft__cu_result (*copy)(weft__cu_program, char *)) {
    measure(program, &job->size);
    job->output = weft__alloc_no_error(job->size);
    if (job->output) copy(program, job->output);
}

void weft__nvrtc_run(void *arg) {
    weft__compilation *job = arg;
    weft__cu_program program;
    job->result = create_program(&program, job->source);
    if (job->result) return;
    job->result = compile_program(program, job);
    if (job->result)
        take_output(job, program, weft__cu.nvrtcGetProgramLogSize, weft__cu.nvrtcGetProgramLog);
    else if (job->makes_ptx)
        take_output(job, program, weft__cu.nvrtcGetPTXSize, weft__cu.nvrtcGetPTX);
    else
        take_output(job, program, weft__cu.nvrtcGetCUBINSize, weft__cu.nvrtcGetCUBIN);
    weft__cu.nvrtcDestroyProgram(&program);
}

/* ---- Compiling through the cache. ---- */

static int compile(weft__compilation *job) {
    int error = run_on_large_stack(weft__nvrtc_run, job);
    if (error) return error;
    weft__gpu_counts.compilations++;
    if (job->result)
        return weft_fail(WEFT_EINVAL, "the kernel does not compile (%s):\n%s",
                         weft__cu.nvrtcGetErrorString(job->result), job->output ? job->output : "");
    return job->output ? 0 : weft_fail(WEFT_ENOMEM, "out of memory for a compiled kernel");
}

enum { TARGET_SIZE = 96 };

/* The cache key, apart from the source: the architecture, NVRTC's version, and a digest of all
 * headers, including the built-in ones. */
static void name_target(char target[TARGET_SIZE], const weft__compilation *job, uint64_t digest) {
    int major = 0, minor = 0;
    weft__cu.nvrtcVersion(&major, &minor);
    for (int index = 0; index < WEFT__LIBC_HEADERS; index++) {
        const char *text = weft__libc_headers[index].text;
        digest = weft__cache_hash(digest, text, strlen(text) + 1);
    }
    snprintf(target, TARGET_SIZE, "%s-nvrtc-%d.%d-%016" PRIx64, job->architecture, major, minor,
             digest);
}

/* An image is not cached if a header changed while NVRTC ran, since either version may be in it. */
static bool has_same_includes(const weft__compilation *job, const weft__includes *before) {
    weft__includes after;
    weft__includes_scan(&after, job->source, &job->path);
    weft__includes_clear(&after);
    return after.complete && after.digest == before->digest;
}

static int find_or_compile(weft__compilation *job, const weft__includes *includes) {
    if (!includes->complete) return compile(job);
    char target[TARGET_SIZE];
    name_target(target, job, includes->digest);
    job->output = weft__cache_load(target, job->source);
    if (job->output) {
        weft__gpu_counts.cache_hits++;
        return 0;
    }
    int error = compile(job);
    if (!error && has_same_includes(job, includes))
        weft__cache_store(target, job->source, job->output, job->size);
    return error;
}

typedef struct request {
    char **image;
    weft__includes *includes;
    const char *source;
    int capability;
} request;

static int run_request(void *arg) {
    const request *wanted = arg;
    weft__compilation job;
    int error = weft__nvrtc_prepare(&job, wanted->source, wanted->capability);
    if (error) return error;
    weft__includes_clear(wanted->includes);
    weft__includes_scan(wanted->includes, wanted->source, &job.path);
    error = find_or_compile(&job, wanted->includes);
    weft__include_path_clear(&job.path);
    if (error)
        weft__free(job.output);
    else
        *wanted->image = job.output;
    return error;
}

int weft__compile(char **image, weft__includes *includes, const char *source,
                  weft__context *context) {
    request wanted = {image, includes, source, context->device->info.capability};
    int error = weft__cu_require(WEFT__CU_COMPILER);
    return error ? error : weft__context_run_blocking(context, run_request, &wanted);
}

/* ---- Modules. ---- */

typedef struct loading {
    weft__cu_module *module;
    const char *image;
    weft__context *context;
    weft__cu_result result;
    char log[4096];
} loading;

/* Runs on a new thread, which has no context or capture mode to restore. */
static void run_loader(void *arg) {
    loading *job = arg;
    unsigned options[] = {WEFT__CU_JIT_ERROR_LOG, WEFT__CU_JIT_ERROR_LOG_SIZE};
    void *values[] = {job->log, (void *)(sizeof job->log - 1)};
    weft__cu.cuThreadExchangeStreamCaptureMode(&(unsigned){WEFT__CU_CAPTURE_RELAXED});
    job->result = weft__cu.cuCtxSetCurrent(job->context->handle);
    if (!job->result)
        job->result = weft__cu.cuModuleLoadDataEx(job->module, job->image, 2, options, values);
    weft__cu.cuCtxSetCurrent(NULL);
}

static int load(void *arg) {
    loading *job = arg;
    int error = run_on_large_stack(run_loader, job);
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
