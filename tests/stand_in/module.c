/* The stand-in's modules and launches. An image is a shared library made by its NVRTC. It cannot
 * run PTX, so a text must bring the same in CUDA C, on a line that starts with `//!`, or its
 * NVRTC's image on one that starts with `//=`. */
#include "tests/stand_in/compiler.h"
#include "tests/stand_in/kernel.h"
#include "tests/stand_in/stand_in.h"
#include "tests/stand_in/system.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WARP = 32,
    CLUSTER_BLOCKS = 16,
    DEFAULT_SHARED_MEMORY = 48 << 10,
    PARAMETER_BYTES = 4096,
    PARAMETER_ALIGN = 16
};

struct CUmod_st {
    stand_in_library library;
    weft__cu_context context;
    void (*unmap_stacks)(void);
    bool running;
    weft__list functions;
};

struct CUfunc_st {
    weft__link link;
    weft__cu_module module;
    const kernel_entry *entry;
    size_t most_shared_memory;
};

static void buffer_output(const char *more) {
    pthread_mutex_lock(&stand_in_lock);
    char *output = stand_in_running_stream()->context->output;
    strncat(output, more, OUTPUT_SIZE - 1 - strlen(output));
    pthread_mutex_unlock(&stand_in_lock);
}

static result load_library(weft__cu_module *module, const void *image) {
    stand_in_library loaded = stand_in_load(image);
    void *library = loaded.handle;
    void (*unmap_stacks)(void) = library ? dlsym(library, "stand_in_unmap_stacks") : NULL;
    if (!unmap_stacks) {
        stand_in_unload(loaded);
        return INVALID_IMAGE;
    }
    void (**print)(const char *) = dlsym(library, "stand_in_vprintf");
    if (print) *print = buffer_output;
    *module = stand_in_new(sizeof **module);
    **module = (struct CUmod_st){loaded, stand_in_current(), unmap_stacks};
    return 0;
}

static result load_line(weft__cu_module *module, const char *line) {
    char *source = strndup(line, strcspn(line, "\n"));
    text log, image;
    bool built = stand_in_compile(&(compiler_input){source}, &log, &image);
    result error = built ? load_library(module, image.data) : INVALID_PTX;
    free(source);
    free(log.data);
    free(image.data);
    return error;
}

static result load_hexadecimal(weft__cu_module *module, const char *digits) {
    size_t size = strlen(digits) / 2;
    unsigned char *image = calloc(1, size + LARGEST_HEADER);
    if (!image) abort();
    for (size_t i = 0; i < size; i++)
        image[i] = (unsigned char)strtol((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    result error = load_library(module, image);
    free(image);
    return error;
}

result cuModuleLoadDataEx(weft__cu_module *module, const void *image, unsigned count,
                          unsigned *options, void **values) {
    if (stand_in_check()) return INVALID_CONTEXT;
    if (count != 2 || options[0] != WEFT__CU_JIT_ERROR_LOG ||
        options[1] != WEFT__CU_JIT_ERROR_LOG_SIZE)
        return INVALID_VALUE;
    if (stand_in_is_library(image)) return load_library(module, image);
    const char *line = strstr(image, "\n//!");
    if (line) return load_line(module, line + strlen("\n//!"));
    if ((line = strstr(image, "\n//="))) return load_hexadecimal(module, line + strlen("\n//="));
    snprintf(values[0], (size_t)values[1], "ptxas application ptx input, line 1; error");
    return INVALID_PTX;
}

result cuModuleUnload(weft__cu_module module) {
    if (stand_in_check_in(module->context)) return INVALID_CONTEXT;
    for (weft__link *link; (link = weft__list_take(&module->functions));)
        stand_in_delete(weft__container(link, struct CUfunc_st, link));
    module->unmap_stacks();
    stand_in_unload(module->library);
    stand_in_delete(module);
    return 0;
}

result cuModuleGetFunction(weft__cu_function *function, weft__cu_module module, const char *name) {
    if (stand_in_check_in(module->context)) return INVALID_CONTEXT;
    char symbol[256];
    snprintf(symbol, sizeof symbol, "stand_in_kernel_%s", name);
    const kernel_entry *entry = dlsym(module->library.handle, symbol);
    if (!entry) return NOT_FOUND;
    *function = stand_in_new(sizeof **function);
    **function = (struct CUfunc_st){{0}, module, entry, DEFAULT_SHARED_MEMORY};
    weft__list_append(&module->functions, &(*function)->link);
    return 0;
}

result cuFuncGetAttribute(int *value, unsigned attribute, weft__cu_function function) {
    if (!function || attribute > WEFT__CU_FUNCTION_STATIC_SHARED) return INVALID_VALUE;
    *value = attribute == WEFT__CU_FUNCTION_MAX_THREADS ? BLOCK_THREADS : 0;
    return stand_in_check();
}

result cuFuncSetAttribute(weft__cu_function function, unsigned attribute, int value) {
    if (attribute == WEFT__CU_FUNCTION_LARGE_CLUSTERS) return stand_in_check();
    if (attribute != WEFT__CU_FUNCTION_MAX_DYNAMIC_SHARED || value > BLOCK_SHARED_MEMORY)
        return INVALID_VALUE;
    function->most_shared_memory = (size_t)value;
    return stand_in_check();
}

static size_t offset_of_parameter(const kernel_entry *entry, size_t index) {
    size_t offset = 0;
    for (size_t i = 0; i < index; i++)
        offset += (entry->parameters[i].size + PARAMETER_ALIGN - 1) & -(size_t)PARAMETER_ALIGN;
    return offset;
}

result cuFuncGetParamInfo(weft__cu_function function, size_t index, size_t *offset, size_t *size) {
    if (index >= function->entry->count) return INVALID_VALUE;
    *offset = offset_of_parameter(function->entry, index);
    *size = function->entry->parameters[index].size;
    return stand_in_check();
}

/* The real driver calls back under a lock that other calls need. */
static pthread_mutex_t function_lock = PTHREAD_MUTEX_INITIALIZER;

/* Like the real one, it asks about sizes from the largest down. */
result cuOccupancyMaxPotentialBlockSize(int *grid, int *block, weft__cu_function function,
                                        size_t (*shared_memory_for)(int), size_t shared_memory,
                                        int limit) {
    if (stand_in_check_in(function->module->context)) return INVALID_CONTEXT;
    *grid = 1;
    pthread_mutex_lock(&function_lock);
    for (*block = limit ? limit : BLOCK_THREADS; *block > 0; *block -= WARP)
        if ((shared_memory_for ? shared_memory_for(*block) : shared_memory) <=
            function->most_shared_memory)
            break;
    pthread_mutex_unlock(&function_lock);
    return 0;
}

typedef struct launch {
    const kernel_entry *entry;
    unsigned grid[3], block[3];
    bool cooperative;
    _Alignas(PARAMETER_ALIGN) char parameters[PARAMETER_BYTES];
} launch;

static bool pointers_are_valid(const kernel_entry *entry, void **parameters) {
    for (size_t i = 0; i < entry->count; i++) {
        const void *pointer = entry->parameters[i].pointer ? *(void **)parameters[i] : NULL;
        if (pointer && !stand_in_valid(pointer, 0)) return false;
    }
    return true;
}

static result run_launch(void *data) {
    launch *work = data;
    void *parameters[KERNEL_PARAMETERS];
    for (size_t i = 0; i < work->entry->count; i++)
        parameters[i] = work->parameters + offset_of_parameter(work->entry, i);
    if (!pointers_are_valid(work->entry, parameters)) return ILLEGAL_ADDRESS;
    if (!work->entry->run(work->grid, work->block, work->cooperative, parameters))
        return LAUNCH_FAILED;
    return pointers_are_valid(work->entry, parameters) ? 0 : ILLEGAL_ADDRESS;
}

/* Clusters are only checked: kernels cannot see them. */
static result read_attributes(launch *work, const weft__cu_launch_config *config) {
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const unsigned *values = config->attributes[i].values;
        if (config->attributes[i].id == WEFT__CU_LAUNCH_COOPERATIVE)
            work->cooperative = values[0];
        else if (config->attributes[i].id != WEFT__CU_LAUNCH_CLUSTER)
            return INVALID_VALUE;
        else if ((uint64_t)values[0] * values[1] * values[2] > CLUSTER_BLOCKS)
            return WEFT__CU_INVALID_CLUSTER_SIZE;
    }
    uint64_t blocks = (uint64_t)work->grid[0] * work->grid[1] * work->grid[2];
    return work->cooperative && blocks > MULTIPROCESSORS ? WEFT__CU_COOPERATIVE_TOO_LARGE : 0;
}

result cuLaunchKernelEx(const struct CUlaunchConfig_st *given, weft__cu_function function,
                        void **parameters, void **extra) {
    const weft__cu_launch_config *config = (const void *)given;
    const unsigned *grid = config->grid, *block = config->block;
    if (stand_in_check_in(function->module->context)) return INVALID_CONTEXT;
    pthread_mutex_lock(&function_lock);
    const kernel_entry *entry = function->entry;
    pthread_mutex_unlock(&function_lock);
    uint64_t threads = (uint64_t)block[0] * block[1] * block[2];
    size_t size = offset_of_parameter(entry, entry->count);
    if (extra || !threads || threads > BLOCK_THREADS || block[2] > 64 || !grid[0] || !grid[1] ||
        !grid[2] || grid[0] > INT32_MAX || grid[1] > UINT16_MAX || grid[2] > UINT16_MAX ||
        config->shared_memory > function->most_shared_memory || size > PARAMETER_BYTES)
        return INVALID_VALUE;
    launch work = {entry, {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}};
    result error = read_attributes(&work, config);
    if (error) return error;
    for (size_t i = 0; i < entry->count; i++)
        memcpy(work.parameters + offset_of_parameter(entry, i), parameters[i],
               entry->parameters[i].size);
    return stand_in_submit(config->stream,
                           (operation){run_launch, &work, offsetof(launch, parameters) + size,
                                       &function->module->running});
}

result cuLaunchKernel(weft__cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_memory,
                      weft__cu_stream stream, void **parameters, void **extra) {
    weft__cu_launch_config config = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_memory, stream};
    return cuLaunchKernelEx((const void *)&config, function, parameters, extra);
}
