/* Calling NVRTC. It makes machine code for the very device if it can, so that the driver compiles
 * nothing, and may be older than NVRTC within a major version. For a GPU that is newer than itself
 * it makes PTX, which the driver compiles as it loads it, and keeps in a cache of its own. */
#include "cuda_ctx/compiler/nvrtc.h"
#include "base/runtime/memory.h"
#include "cuda_ctx/compiler/libc_headers.h"
#include "cuda_ctx/driver/discovery.h"
#include <stdio.h>
#include <weft/error.h>

int weft__nvrtc_prepare(weft__compilation *job, const char *source, int capability) {
    const char *file = weft__library_path_of(weft__cu.nvrtcVersion);
    int best = weft__cu_best_architecture(weft__cu.nvrtcGetNumSupportedArchs,
                                          weft__cu.nvrtcGetSupportedArchs, capability);
    if (!best)
        return weft_fail(WEFT_ENOTSUP,
                         "%s cannot compile for a GPU as old as sm_%d: install the NVRTC of CUDA "
                         "12, or set CUDA_PATH",
                         file, capability);
    *job = (weft__compilation){source, .makes_ptx = best != capability};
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
