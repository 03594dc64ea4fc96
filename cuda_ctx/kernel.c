/* Kernels: finding them by text and name, sizing their blocks, and launching them. Programs and
 * kernels are never freed, so that a stale one can be recognized. A kernel never changes. */
#include "base/memory.h"
#include "cuda_ctx/compile.h"
#include "cuda_ctx/queue.h"
#include <search.h>
#include <string.h>
#include <weft/error.h>
#include <weft/sync.h>

struct weft_gpu_kernel {
    weft_gpu_kernel *next;
    uint64_t generation;
    weft__cu_function function;
    unsigned most_threads;
    size_t most_shared_memory; /* dynamic */
    bool knows_parameters;     /* older drivers do not tell */
    size_t parameter_count;
    size_t parameter_sizes[WEFT_GPU_MAX_ARGS];
    char name[];
};

typedef struct program {
    const char *source;
    weft_mutex mutex; /* over the rest, and held while compiling */
    weft__resource resource;
    weft__cu_module module;
    void *image;              /* the driver may load parts of it late */
    weft_gpu_kernel *kernels; /* of every generation, newest first */
} program;

static weft__lock programs_lock;
static void *programs; /* a tree, by source */

/* ---- Programs. ---- */

static int compare_sources(const void *a, const void *b) {
    return strcmp(((const program *)a)->source, ((const program *)b)->source);
}

static program *add_program(const char *source) {
    size_t size = strlen(source) + 1;
    program *made = weft__alloc(sizeof *made + size);
    if (!made) return NULL;
    made->source = memcpy(made + 1, source, size);
    if (tsearch(made, &programs, compare_sources)) return made;
    weft__free(made);
    weft_fail(WEFT_ENOMEM, "out of memory for a kernel");
    return NULL;
}

static program *intern_program(const char *source) {
    weft__lock_acquire(&programs_lock);
    program **known = tfind(&(program){source}, &programs, compare_sources);
    program *found = known ? *known : add_program(source);
    weft__lock_release(&programs_lock);
    return found;
}

static void unload_module(weft__resource *resource) {
    program *loaded = weft__container(resource, program, resource);
    weft__cu.cuModuleUnload(loaded->module);
    weft__free(loaded->image);
    loaded->image = NULL;
}

static int load_module(void *arg) {
    program *loading = arg;
    return weft__cu_check(weft__cu.cuModuleLoadData(&loading->module, loading->image),
                          "loading a kernel");
}

static int attempt_load(void *loading) { return weft__device_run_blocking(load_module, loading); }

static int load_program(program *loading) {
    if (loading->resource.generation == weft__device.generation) return 0;
    int error = weft__compile(&loading->image, loading->source);
    if (!error) error = weft__memory_retry(attempt_load, loading);
    if (error) {
        weft__free(loading->image);
        loading->image = NULL;
        return error;
    }
    weft__resource_add(&loading->resource, unload_module);
    return 0;
}

/* ---- Finding a kernel. ---- */

static void read_parameters(weft_gpu_kernel *kernel) {
    if (!weft__cu.cuFuncGetParamInfo) return;
    weft__cu_result result;
    size_t count = 0, offset, size;
    while (!(result = weft__cu.cuFuncGetParamInfo(kernel->function, count, &offset, &size))) {
        if (count < WEFT_GPU_MAX_ARGS) kernel->parameter_sizes[count] = size;
        count++;
    }
    kernel->parameter_count = count;
    kernel->knows_parameters = result == WEFT__CU_INVALID_VALUE;
}

typedef struct lookup {
    weft_gpu_kernel *kernel;
    weft__cu_module module;
} lookup;

static int look_up(void *arg) {
    weft_gpu_kernel *kernel = ((lookup *)arg)->kernel;
    weft__cu_result result =
        weft__cu.cuModuleGetFunction(&kernel->function, ((lookup *)arg)->module, kernel->name);
    if (result == WEFT__CU_NOT_FOUND)
        return weft_fail(WEFT_EINVAL, "the text has no extern \"C\" kernel named %s", kernel->name);
    weft__cu_function function = kernel->function;
    int threads = 0, fixed = 0;
    if (!result)
        result = weft__cu.cuFuncGetAttribute(&threads, WEFT__CU_FUNCTION_MAX_THREADS, function);
    if (!result)
        result = weft__cu.cuFuncGetAttribute(&fixed, WEFT__CU_FUNCTION_STATIC_SHARED, function);
    kernel->most_threads = (unsigned)threads;
    kernel->most_shared_memory = weft__device.info.block_shared_memory - (size_t)fixed;
    /* Without this a launch may ask for no more than 48 KiB. */
    if (!result)
        result = weft__cu.cuFuncSetAttribute(function, WEFT__CU_FUNCTION_MAX_DYNAMIC_SHARED,
                                             (int)kernel->most_shared_memory);
    if (!result) read_parameters(kernel);
    return weft__cu_check(result, "loading a kernel");
}

static int find_kernel(const weft_gpu_kernel **found, program *owner, const char *name) {
    uint64_t generation = weft__device.generation;
    for (weft_gpu_kernel *each = owner->kernels; each && each->generation == generation;
         each = each->next) {
        if (strcmp(each->name, name) != 0) continue;
        *found = each;
        return 0;
    }
    size_t size = strlen(name) + 1;
    weft_gpu_kernel *kernel = weft__alloc(sizeof *kernel + size);
    if (!kernel) return WEFT_ENOMEM;
    memcpy(kernel->name, name, size);
    int error = weft__device_run_blocking(look_up, &(lookup){kernel, owner->module});
    if (error) {
        weft__free(kernel);
        return error;
    }
    kernel->generation = generation;
    kernel->next = owner->kernels;
    *found = owner->kernels = kernel;
    return 0;
}

int weft_gpu_kernel_get(const weft_gpu_kernel **kernel, const char *source, const char *name) {
    if (!kernel || !source || !name)
        return weft_fail(WEFT_EINVAL, "weft_gpu_kernel_get needs a place, a text and a name");
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    if (!queue) return error;
    program *owner = intern_program(source);
    if (!owner) return weft__queue_leave(queue, WEFT_ENOMEM);
    weft_mutex_lock(&owner->mutex);
    error = load_program(owner);
    if (!error) error = find_kernel(kernel, owner, name);
    weft_mutex_unlock(&owner->mutex);
    return weft__queue_leave(queue, error);
}

/* ---- Occupancy. ---- */

typedef struct occupancy {
    const weft_gpu_kernel *kernel;
    size_t (*shared_memory)(int block_size);
    int block_size;
} occupancy;

static int ask_occupancy(void *arg) {
    occupancy *query = arg;
    int grid_size;
    int error = weft__cu_check(
        weft__cu.cuOccupancyMaxPotentialBlockSize(
            &grid_size, &query->block_size, query->kernel->function, query->shared_memory, 0, 0),
        "finding a block size");
    if (error || query->block_size > 0) return error;
    return weft_fail(WEFT_EINVAL, "no block of %s fits in %zu bytes of shared memory",
                     query->kernel->name, query->kernel->most_shared_memory);
}

int weft_gpu_occupancy(unsigned *block_size, const weft_gpu_kernel *kernel,
                       size_t (*shared_memory)(int block_size)) {
    if (!block_size || !kernel)
        return weft_fail(WEFT_EINVAL, "weft_gpu_occupancy needs a place and a kernel");
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    if (!queue) return error;
    occupancy query = {kernel, shared_memory};
    error = weft__device_check(kernel->generation, "the kernel");
    if (!error) error = weft__cu_require(WEFT__CU_OCCUPANCY);
    /* The callback may call Weft, which only a blocking region allows. */
    if (!error)
        error = shared_memory ? weft__device_run_blocking(ask_occupancy, &query)
                              : weft__device_run(ask_occupancy, &query);
    if (!error) *block_size = (unsigned)query.block_size;
    return weft__queue_leave(queue, error);
}

/* ---- Launching. ---- */

typedef struct launch {
    const weft_gpu_kernel *kernel;
    weft_gpu_shape shape;
    size_t access_count;
    weft__access accesses[WEFT_GPU_MAX_ARGS];
    weft__cu_address addresses[WEFT_GPU_MAX_ARGS];
    void *parameters[WEFT_GPU_MAX_ARGS];
} launch;

static int take_shape(launch *next, const weft_gpu_shape *shape) {
    const weft_gpu_kernel *kernel = next->kernel;
    double threads = 1; /* cannot overflow */
    for (int axis = 0; axis < 3; axis++) {
        next->shape.grid[axis] = shape->grid[axis] ? shape->grid[axis] : 1;
        next->shape.block[axis] = shape->block[axis] ? shape->block[axis] : 1;
        threads *= next->shape.block[axis];
    }
    next->shape.shared_memory = shape->shared_memory;
    if (threads > kernel->most_threads)
        return weft_fail(WEFT_EINVAL, "a block of %s has at most %u threads, not %.0f",
                         kernel->name, kernel->most_threads, threads);
    if (shape->shared_memory > kernel->most_shared_memory)
        return weft_fail(WEFT_EINVAL, "%s can have %zu bytes of shared memory, not %zu",
                         kernel->name, kernel->most_shared_memory, shape->shared_memory);
    return 0;
}

static int take_arg(launch *next, const weft_gpu_arg *arg, size_t index) {
    const weft_gpu_kernel *kernel = next->kernel;
    if (!!arg->read + !!arg->write + !!arg->value != 1)
        return weft_fail(WEFT_EINVAL, "argument %zu of %s must set one of read, write and value",
                         index, kernel->name);
    next->parameters[index] = (void *)arg->value;
    if (arg->value) return 0;
    if (kernel->knows_parameters && kernel->parameter_sizes[index] != sizeof(weft__cu_address))
        return weft_fail(WEFT_EINVAL, "argument %zu of %s is an array, but it takes no pointer",
                         index, kernel->name);
    weft_gpu_array *array = arg->write ? arg->write : arg->read;
    weft__access *access = &next->accesses[next->access_count++];
    *access = weft__array_access(array, 0, array->size, arg->write);
    next->addresses[index] = weft__access_address(access);
    next->parameters[index] = &next->addresses[index];
    return 0;
}

static int take_args(launch *next, const weft_gpu_arg *args, size_t count) {
    const weft_gpu_kernel *kernel = next->kernel;
    if (count > WEFT_GPU_MAX_ARGS)
        return weft_fail(WEFT_EINVAL, "a launch takes at most %d arguments", WEFT_GPU_MAX_ARGS);
    if (kernel->knows_parameters && count != kernel->parameter_count)
        return weft_fail(WEFT_EINVAL, "%s takes %zu arguments, not %zu", kernel->name,
                         kernel->parameter_count, count);
    int error = 0;
    next->access_count = 0;
    for (size_t i = 0; i < count && !error; i++) error = take_arg(next, &args[i], i);
    return error;
}

static int issue_launch(weft__cu_stream stream, void *arg) {
    launch *next = arg;
    const unsigned *grid = next->shape.grid, *block = next->shape.block;
    weft__cu_result result = weft__cu.cuLaunchKernel(
        next->kernel->function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
        (unsigned)next->shape.shared_memory, stream, next->parameters, NULL);
    if (result != WEFT__CU_INVALID_VALUE) return weft__cu_check(result, next->kernel->name);
    return weft_fail(WEFT_EINVAL, "the GPU refuses %s a grid of %ux%ux%u blocks of %ux%ux%u",
                     next->kernel->name, grid[0], grid[1], grid[2], block[0], block[1], block[2]);
}

int weft_gpu_launch(const weft_gpu_kernel *kernel, const weft_gpu_shape *shape,
                    const weft_gpu_arg *args, size_t count) {
    if (!kernel || !shape || (count && !args))
        return weft_fail(WEFT_EINVAL, "a launch needs a kernel, a shape and its arguments");
    int error;
    weft__queue *queue = weft__queue_enter(&error);
    if (!queue) return error;
    launch next; /* too large to clear at every launch */
    next.kernel = kernel;
    error = weft__device_check(kernel->generation, "the kernel");
    if (!error) error = take_shape(&next, shape);
    if (!error) error = take_args(&next, args, count);
    if (!error)
        error = weft__queue_submit(
            queue, &(weft__work){next.accesses, next.access_count, issue_launch, &next});
    return weft__queue_leave(queue, error);
}
