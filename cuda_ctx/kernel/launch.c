/* Launching a kernel, and choosing a block size for it. A launch is checked against what is known
 * of the function's limits and parameters, and is then submitted as work that accesses each array
 * argument whole. */
#include "atomics/platform.h"
#include "base/runtime/check.h"
#include "base/runtime/options.h"
#include "cuda_ctx/kernel/kernel.h"
#include "cuda_ctx/queue/queue.h"
#include <weft/error.h>

typedef struct launch {
    const weft__function *kernel;
    weft_gpu_shape shape;
    weft__cu_launch_attribute attributes[2];
    unsigned attribute_count;
    size_t access_count;
    weft__access accesses[WEFT_GPU_MAX_ARGS];
    weft__cu_address addresses[WEFT_GPU_MAX_ARGS];
    void *parameters[WEFT_GPU_MAX_ARGS];
} launch;

static int set_shape(launch *next, const weft_gpu_shape *shape) {
    const weft__function *kernel = next->kernel;
    double threads = 1; /* a double, so that the product cannot overflow */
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

static int set_cluster(launch *next, const unsigned cluster[3], const weft_gpu_info *device) {
    if (device->capability < WEFT__HOPPER)
        return weft_fail(WEFT_ENOTSUP, "the %s has no clusters, which need a capability of 9.0",
                         device->name);
    weft__cu_launch_attribute *added = &next->attributes[next->attribute_count++];
    *added = (weft__cu_launch_attribute){WEFT__CU_LAUNCH_CLUSTER};
    for (int axis = 0; axis < 3; axis++) {
        added->values[axis] = cluster[axis] ? cluster[axis] : 1;
        if (next->shape.grid[axis] % added->values[axis])
            return weft_fail(
                WEFT_EINVAL, "clusters of %u blocks do not divide the %u blocks of %s in %c",
                cluster[axis], next->shape.grid[axis], next->kernel->name, "xyz"[axis]);
    }
    return 0;
}

static int set_attributes(launch *next, const weft_gpu_launch_options *options,
                          const weft_gpu_info *device) {
    next->attribute_count = 0;
    if (options->cooperative)
        next->attributes[next->attribute_count++] =
            (weft__cu_launch_attribute){WEFT__CU_LAUNCH_COOPERATIVE, .values = {true}};
    const unsigned *cluster = options->cluster;
    int error =
        cluster[0] > 1 || cluster[1] > 1 || cluster[2] > 1 ? set_cluster(next, cluster, device) : 0;
    return error || !next->attribute_count ? error : weft__cu_require(WEFT__CU_LAUNCH_OPTIONS);
}

static int set_arg(launch *next, const weft_gpu_arg *arg, size_t size, size_t index) {
    const weft__function *kernel = next->kernel;
    if (!!arg->read + !!arg->write + !!arg->value != 1)
        return weft_fail(WEFT_EINVAL, "argument %zu of %s must set one of read, write and value",
                         index, kernel->name);
    next->parameters[index] = (void *)arg->value;
    size_t wanted = kernel->parameter_sizes[index];
    if (arg->value && size && wanted && size != wanted)
        return weft_fail(WEFT_EINVAL, "argument %zu of %s has %zu bytes, but its parameter has %zu",
                         index, kernel->name, size, wanted);
    if (arg->value) return 0;
    if (wanted && wanted != sizeof(weft__cu_address))
        return weft_fail(WEFT_EINVAL, "argument %zu of %s is an array, but it takes no pointer",
                         index, kernel->name);
    weft__access *access = &next->accesses[next->access_count++];
    *access = weft__arg_access(arg);
    next->addresses[index] = weft__access_address(access);
    next->parameters[index] = &next->addresses[index];
    return 0;
}

static int set_args(launch *next, const weft_gpu_arg *args, const size_t *sizes, size_t count) {
    const weft__function *kernel = next->kernel;
    if (count > WEFT_GPU_MAX_ARGS)
        return weft_fail(WEFT_EINVAL, "a launch takes at most %d arguments", WEFT_GPU_MAX_ARGS);
    if (kernel->parameter_count >= 0 && (int)count != kernel->parameter_count)
        return weft_fail(WEFT_EINVAL, "%s takes %d arguments, not %zu", kernel->name,
                         kernel->parameter_count, count);
    int error = 0;
    next->access_count = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = set_arg(next, &args[i], sizes ? sizes[i] : 0, i);
    return error;
}

static weft__cu_result call_driver(launch *next, weft__cu_stream stream) {
    const unsigned *grid = next->shape.grid, *block = next->shape.block;
    unsigned shared_memory = (unsigned)next->shape.shared_memory;
    if (!next->attribute_count)
        return weft__cu.cuLaunchKernel(next->kernel->handle, grid[0], grid[1], grid[2], block[0],
                                       block[1], block[2], shared_memory, stream, next->parameters,
                                       NULL);
    weft__cu_launch_config config = {{grid[0], grid[1], grid[2]},
                                     {block[0], block[1], block[2]},
                                     shared_memory,
                                     stream,
                                     next->attributes,
                                     next->attribute_count};
    return weft__cu.cuLaunchKernelEx((const void *)&config, next->kernel->handle, next->parameters,
                                     NULL);
}

static int issue_launch(weft__cu_stream stream, void *arg) {
    launch *next = arg;
    const unsigned *grid = next->shape.grid, *block = next->shape.block;
    weft__cu_result result = call_driver(next, stream);
    if (result == WEFT__CU_COOPERATIVE_TOO_LARGE)
        return weft_fail(WEFT_EINVAL,
                         "the GPU cannot hold %ux%ux%u blocks of %s at the same time; it holds one "
                         "on each multiprocessor",
                         grid[0], grid[1], grid[2], next->kernel->name);
    if (result == WEFT__CU_INVALID_CLUSTER_SIZE)
        return weft_fail(WEFT_EINVAL,
                         "the clusters of %s are too large for the GPU; 8 blocks always fit",
                         next->kernel->name);
    if (result != WEFT__CU_INVALID_VALUE) return weft__cu_check(result, next->kernel->name);
    return weft_fail(WEFT_EINVAL, "the GPU refuses %s a grid of %ux%ux%u blocks of %ux%ux%u",
                     next->kernel->name, grid[0], grid[1], grid[2], block[0], block[1], block[2]);
}

static int submit_launch(weft__gpu_queue *queue, const weft_gpu_kernel *kernel,
                         const weft_gpu_shape *shape, const weft_gpu_arg *args, size_t count,
                         const weft_gpu_launch_options *options) {
    if (!kernel || !shape || (count && !args))
        return weft_fail(WEFT_EINVAL, "it needs a kernel, a shape and its arguments");
    weft_gpu_launch_options known = {0};
    launch next; /* too large to clear at every launch */
    int error = weft__options_read(&known, sizeof known, options, "weft_gpu_launch_options");
    if (!error) error = weft__kernel_function(&next.kernel, kernel, queue->stream->context);
    if (!error) error = set_shape(&next, shape);
    if (!error) error = set_attributes(&next, &known, &queue->stream->context->device->info);
    if (!error) error = set_args(&next, args, known.value_sizes, count);
    if (error) return error;
    return weft__gpu_queue_submit(queue, &(weft__work){next.accesses, next.access_count,
                                                       issue_launch, &next, next.kernel->name});
}

static int launch_as(const char *call, const weft_gpu_kernel *kernel, const weft_gpu_shape *shape,
                     const weft_gpu_arg *args, size_t count,
                     const weft_gpu_launch_options *options) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    if (queue) error = submit_launch(queue, kernel, shape, args, count, options);
    return weft__gpu_queue_leave(queue, call, error);
}

int weft_gpu_launch(const weft_gpu_kernel *kernel, const weft_gpu_shape *shape,
                    const weft_gpu_arg *args, size_t count) {
    return launch_as(__func__, kernel, shape, args, count, NULL);
}

int weft_gpu_launch_with(const weft_gpu_kernel *kernel, const weft_gpu_shape *shape,
                         const weft_gpu_arg *args, size_t count,
                         const weft_gpu_launch_options *options) {
    return launch_as(__func__, kernel, shape, args, count, options);
}

/* ---- Occupancy. ----
 *
 * The driver calls the shared-memory callback under a lock that its other calls need. A host
 * callback that used the GPU, or waited for a task that did, would deadlock there. So the host's
 * callback is first called for every block size, outside any GPU call, and the driver's callback
 * only looks up the answers. */

enum { WARP = 32, MOST_WARPS = 32 };

/* The driver tries the kernel's largest block, and each smaller multiple of a warp. */
typedef struct occupancy_query {
    const weft__function *function;
    unsigned most_threads;
    bool has_callback;
    size_t shared_memory[MOST_WARPS]; /* dynamic, for a block of 1, 2, ... warps */
    int block_size;
} occupancy_query;

/* The driver passes its callback no user argument. */
WEFT__THREAD_LOCAL(const occupancy_query *, current_query, NULL)

static size_t shared_memory_for(int block_size) {
    const occupancy_query *query = *current_query();
    weft__check(query);
    return query->shared_memory[(block_size - 1) / WARP];
}

static int ask_driver(void *arg) {
    occupancy_query *self = arg;
    int grid_size;
    *current_query() = self;
    weft__cu_result result = weft__cu.cuOccupancyMaxPotentialBlockSize(
        &grid_size, &self->block_size, self->function->handle,
        self->has_callback ? shared_memory_for : NULL, 0, (int)self->most_threads);
    *current_query() = NULL;
    int error = weft__cu_check(result, "finding a block size");
    if (error || self->block_size > 0) return error;
    return weft_fail(WEFT_EINVAL, "no block of %s fits in %zu bytes of shared memory",
                     self->function->name, self->function->most_shared_memory);
}

static int find_largest_block(weft__gpu_queue *queue, occupancy_query *self,
                              const weft_gpu_kernel *kernel) {
    int error = weft__kernel_function(&self->function, kernel, queue->stream->context);
    if (error || (error = weft__cu_require(WEFT__CU_OCCUPANCY))) return error;
    unsigned most = self->function->most_threads;
    self->most_threads = most < MOST_WARPS * WARP ? most : MOST_WARPS * WARP;
    return 0;
}

static void ask_host(occupancy_query *self, size_t (*shared_memory)(int)) {
    self->has_callback = true;
    for (unsigned size = self->most_threads; size > 0; size = (size - 1) / WARP * WARP)
        self->shared_memory[(size - 1) / WARP] = shared_memory((int)size);
}

/* The function is found again, since the callback may have selected a device or shut Weft down. */
static int find_block_size(weft__gpu_queue *queue, occupancy_query *self,
                           const weft_gpu_kernel *kernel) {
    int error = weft__kernel_function(&self->function, kernel, queue->stream->context);
    return error ? error : weft__context_run(queue->stream->context, ask_driver, self);
}

int weft_gpu_occupancy(const weft_gpu_kernel *kernel, size_t (*shared_memory)(int block_size),
                       unsigned *block_size) {
    int error;
    occupancy_query self = {0};
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    if (!queue) return weft__gpu_queue_leave(queue, __func__, error);
    if (!block_size || !kernel)
        return weft__gpu_queue_leave(queue, __func__,
                                     weft_fail(WEFT_EINVAL, "it needs a place and a kernel"));
    error = find_largest_block(queue, &self, kernel);
    if (!error && shared_memory) {
        weft__gpu_queue_leave(queue, NULL, 0);
        ask_host(&self, shared_memory);
        queue = weft__gpu_queue_enter(&error);
    }
    if (queue && !error) error = find_block_size(queue, &self, kernel);
    if (!error) *block_size = (unsigned)self.block_size;
    return weft__gpu_queue_leave(queue, __func__, error);
}
