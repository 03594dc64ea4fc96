/* The stand-in's NVRTC. */
#include "cuda_ctx/driver.h"
#include "tests/stand_in/compiler.h"
#include <stdlib.h>
#include <string.h>

enum { INTERNAL_ERROR = 11, COMPILATION_ERROR = 6 };

struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier) */
    char *source;
    text log, image;
};

weft__cu_result nvrtcCompileProgram(weft__cu_program program, int count,
                                    const char *const *options) {
    (void)count, (void)options;
    return stand_in_compile(program->source, &program->log, &program->image) ? 0
                                                                             : COMPILATION_ERROR;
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
