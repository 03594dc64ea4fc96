/* The stand-in's NVRTC, which is built once for each range of ARCHITECTURES. Its PTX is its cubin,
 * in hexadecimal. */
#include "cuda_ctx/driver/driver.h"
#include "tests/stand_in/compiler.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_OPTION = 5, COMPILATION_ERROR = 6 };

static const int architectures[] = {ARCHITECTURES};
enum { ARCHITECTURE_COUNT = sizeof architectures / sizeof *architectures, MOST_HEADERS = 32 };

struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier) */
    char *source, *header_names[MOST_HEADERS], *header_texts[MOST_HEADERS];
    int header_count;
    text log, image, ptx;
};

weft__cu_result nvrtcGetNumSupportedArchs(int *count) {
    *count = ARCHITECTURE_COUNT;
    return 0;
}

weft__cu_result nvrtcGetSupportedArchs(int *capabilities) {
    memcpy(capabilities, architectures, sizeof architectures);
    return 0;
}

static bool names_architecture(const char *option, const char *kind) {
    for (int i = 0; i < ARCHITECTURE_COUNT; i++) {
        char known[32];
        snprintf(known, sizeof known, "-arch=%s_%d", kind, architectures[i]);
        if (strcmp(option, known) == 0) return true;
    }
    return false;
}

/* A virtual architecture has no cubin. */
static void turn_to_ptx(weft__cu_program program) {
    static const char START[] = ".version 7.0\n//=";
    program->ptx.size = strlen(START) + 2 * program->image.size;
    if (!(program->ptx.data = malloc(program->ptx.size + 1))) abort();
    char *end = stpcpy(program->ptx.data, START);
    for (size_t i = 0; i < program->image.size; i++)
        end += sprintf(end, "%02x", (unsigned char)program->image.data[i]);
    program->image.size = 0;
}

weft__cu_result nvrtcCompileProgram(weft__cu_program program, int count,
                                    const char *const *options) {
    bool is_virtual = count > 0 && names_architecture(*options, "compute");
    if (!is_virtual && !(count > 0 && names_architecture(*options, "sm"))) return INVALID_OPTION;
    compiler_input input = {program->source,
                            program->header_count,
                            count,
                            (const char **)program->header_names,
                            (const char **)program->header_texts,
                            options};
    if (!stand_in_compile(&input, &program->log, &program->image)) return COMPILATION_ERROR;
    if (is_virtual) turn_to_ptx(program);
    return 0;
}

weft__cu_result nvrtcVersion(int *major, int *minor) {
    *major = 0;
    *minor = PRELUDE_HASH;
    return 0;
}

const char *nvrtcGetErrorString(weft__cu_result result) {
    if (result == INVALID_OPTION) return "NVRTC_ERROR_INVALID_OPTION";
    return result == COMPILATION_ERROR ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INTERNAL_ERROR";
}

weft__cu_result nvrtcCreateProgram(weft__cu_program *program, const char *source, const char *name,
                                   int header_count, const char *const *headers,
                                   const char *const *names) {
    (void)name;
    weft__cu_program made = *program = calloc(1, sizeof *made);
    if (!made || header_count > MOST_HEADERS || !(made->source = strdup(source))) abort();
    made->header_count = header_count;
    for (int i = 0; i < header_count; i++)
        if (!(made->header_names[i] = strdup(names[i])) ||
            !(made->header_texts[i] = strdup(headers[i])))
            abort();
    return 0;
}

weft__cu_result nvrtcDestroyProgram(weft__cu_program *program) {
    for (int i = 0; i < (*program)->header_count; i++) {
        free((*program)->header_names[i]);
        free((*program)->header_texts[i]);
    }
    free((*program)->ptx.data);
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

weft__cu_result nvrtcGetPTXSize(weft__cu_program program, size_t *size) {
    *size = program->ptx.size + 1;
    return 0;
}

weft__cu_result nvrtcGetPTX(weft__cu_program program, char *ptx) {
    memcpy(ptx, program->ptx.data ? program->ptx.data : "", program->ptx.size + 1);
    return 0;
}
