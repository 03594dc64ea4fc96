/* Finding the block size that fills a device best.
 *
 * The driver calls back under a lock that its other calls need, so a callback that used the GPU, or
 * waited for a task that did, would hang. So the host's callback is first asked about every block
 * size, outside any GPU call, and the driver's callback only reads the answers. */
#include "cuda_ctx/kernel/kernel.h"
#include "cuda_ctx/queue/queue.h"
#include <weft/error.h>

enum { WARP = 32, MOST_WARPS = 32 };

/* The driver tries the kernel's largest block, and each smaller multiple of a warp. */
typedef struct query {
    const weft__function *function;
    unsigned most_threads;
    bool has_needs;
    size_t needs[MOST_WARPS]; /* of dynamic shared memory, for a block of 1, 2, ... warps */
    int block_size;
} query;

/* The driver's callback takes no argument of the caller's. */
static _Thread_local const query *asking;

static size_t need_of(int block_size) { return asking->needs[(block_size - 1) / WARP]; }

static int ask_driver(void *arg) {
    query *self = arg;
    int grid_size;
    asking = self;
    weft__cu_result result = weft__cu.cuOccupancyMaxPotentialBlockSize(
        &grid_size, &self->block_size, self->function->handle, self->has_needs ? need_of : NULL, 0,
        (int)self->most_threads);
    asking = NULL;
    int error = weft__cu_check(result, "finding a block size");
    if (error || self->block_size > 0) return error;
    return weft_fail(WEFT_EINVAL, "no block of %s fits in %zu bytes of shared memory",
                     self->function->name, self->function->most_shared_memory);
}

static int find_largest_block(weft__queue *queue, query *self, const weft_gpu_kernel *kernel) {
    int error = weft__kernel_function(&self->function, kernel, queue->stream->context);
    if (error || (error = weft__cu_require(WEFT__CU_OCCUPANCY))) return error;
    unsigned most = self->function->most_threads;
    self->most_threads = most < MOST_WARPS * WARP ? most : MOST_WARPS * WARP;
    return 0;
}

static void ask_host(query *self, size_t (*shared_memory)(int)) {
    self->has_needs = true;
    for (unsigned size = self->most_threads; size > 0; size = (size - 1) / WARP * WARP)
        self->needs[(size - 1) / WARP] = shared_memory((int)size);
}

/* The function is found again, since the callback may have selected a device or shut Weft down. */
static int find_block_size(weft__queue *queue, query *self, const weft_gpu_kernel *kernel) {
    int error = weft__kernel_function(&self->function, kernel, queue->stream->context);
    return error ? error : weft__context_run(queue->stream->context, ask_driver, self);
}

int weft_gpu_occupancy(const weft_gpu_kernel *kernel, size_t (*shared_memory)(int block_size),
                       unsigned *block_size) {
    int error;
    query self = {0};
    weft__queue *queue = weft__queue_enter(&error);
    if (!queue) return weft__queue_leave(queue, __func__, error);
    if (!block_size || !kernel)
        return weft__queue_leave(queue, __func__,
                                 weft_fail(WEFT_EINVAL, "it needs a place and a kernel"));
    error = find_largest_block(queue, &self, kernel);
    if (!error && shared_memory) {
        weft__queue_leave(queue, NULL, 0);
        ask_host(&self, shared_memory);
        queue = weft__queue_enter(&error);
    }
    if (queue && !error) error = find_block_size(queue, &self, kernel);
    if (!error) *block_size = (unsigned)self.block_size;
    return weft__queue_leave(queue, __func__, error);
}
