/* The stand-in's NVRTC: the host's C++ compiler makes a shared library of the text, after
 * prelude.hpp and before an entry for each kernel. */
#include "cuda_ctx/driver.h"
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INTERNAL_ERROR = 11, COMPILATION_ERROR = 6 };

typedef struct text {
    char *data; /* with a zero after it */
    size_t size;
} text;

struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier) */
    char *source;
    text log, image;
};

/* Macros are expanded first, so that kernels can be found by a pattern. The second pattern gives
 * every `extern __shared__` array the prelude's one buffer. */
static const char build[] =
    "cd %s && exec 2>log && '" COMPILER "' -E -x c++ -D__CUDACC__ -D__CUDA_ARCH__=900 "
    "'-D__launch_bounds__(...)=' kernel.cu >expanded && { "
    "sed -E 's/extern +__shared__([^;]*\\[\\])/extern \\1 asm(\"dynamic_shared\")/g' expanded && "
    "grep -v '^#' expanded | tr '\\n' ' ' | grep -oE '__global__ +void +\\w+' | "
    "sed -E 's/.* (\\w+)/STAND_IN_KERNEL(\\1)/' | sort -u; } >kernel.cpp && "
    "'" COMPILER "' -std=c++17 -O2 -w -shared -fPIC -fvisibility=hidden -fno-exceptions "
    "-fno-gnu-unique -fno-strict-aliasing -fcf-protection=none -Wl,--as-needed "
    "-include '" PRELUDE "' kernel.cpp -o image";

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, mode);
}

static text read_file(const char *folder, const char *name) {
    text whole = {0};
    FILE *to = open_memstream(&whole.data, &whole.size), *from = open_in(folder, name, "re");
    char buffer[4096];
    for (size_t size; from && (size = fread(buffer, 1, sizeof buffer, from));)
        fwrite(buffer, 1, size, to);
    if (from) fclose(from);
    fclose(to);
    return whole;
}

weft__cu_result nvrtcCompileProgram(weft__cu_program program, int count,
                                    const char *const *options) {
    (void)count, (void)options;
    char folder[] = "/tmp/stand-in-XXXXXX", command[sizeof build + sizeof folder];
    FILE *file = mkdtemp(folder) ? open_in(folder, "kernel.cu", "we") : NULL;
    if (!file) return INTERNAL_ERROR;
    fputs(program->source, file);
    fclose(file);
    snprintf(command, sizeof command, build, folder);
    bool built = system(command) == 0;
    program->log = read_file(folder, "log");
    program->image = read_file(folder, "image");
    snprintf(command, sizeof command, "rm -r %s", folder);
    if (system(command) != 0) return INTERNAL_ERROR;
    return built ? 0 : COMPILATION_ERROR;
}

weft__cu_result nvrtcVersion(int *major, int *minor) {
    *major = 0;
    *minor = PRELUDE_HASH;
    return 0;
}

const char *nvrtcGetErrorString(weft__cu_result result) {
    return result == COMPILATION_ERROR ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INTERNAL_ERROR";
}

weft__cu_result nvrtcCreateProgram(weft__cu_program *program, const char *source, const char *name,
                                   int header_count, const char *const *headers,
                                   const char *const *names) {
    (void)name, (void)header_count, (void)headers, (void)names;
    *program = calloc(1, sizeof **program);
    return *program && ((*program)->source = strdup(source)) ? 0 : INTERNAL_ERROR;
}

weft__cu_result nvrtcDestroyProgram(weft__cu_program *program) {
    free((*program)->source);
    free((*program)->log.data);
    free((*program)->image.data);
    free(*program);
    return 0;
}

weft__cu_result nvrtcGetProgramLogSize(weft__cu_program program, size_t *size) {
    *size = program->log.size + 1;
    return 0;
}

weft__cu_result nvrtcGetProgramLog(weft__cu_program program, char *log) {
    memcpy(log, program->log.data ? program->log.data : "", program->log.size + 1);
    return 0;
}

weft__cu_result nvrtcGetCUBINSize(weft__cu_program program, size_t *size) {
    *size = program->image.size;
    return 0;
}

weft__cu_result nvrtcGetCUBIN(weft__cu_program program, char *image) {
    memcpy(image, program->image.data, program->image.size);
    return 0;
}
