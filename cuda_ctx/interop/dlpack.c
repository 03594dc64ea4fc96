/* Exporting arrays as DLPack tensors, and importing tensors as arrays.
 *
 * Whenever memory passes between Weft and the other library, an idle stream is borrowed and linked
 * by an event with that library's stream. The link is submitted as work that accesses the array. So
 * the array lists the other library's work as it lists any task's, and no thread waits. */
#include "cuda_ctx/interop/dlpack.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "cuda_ctx/array/array.h"
#include "cuda_ctx/array/strides.h"
#include "cuda_ctx/queue/device.h"
#include "cuda_ctx/queue/queue.h"
#include "sched/mutator.h"
#include "sched/roots.h"
#include <weft/error.h>
#include <weft/gc.h>
#include <weft/gpu_interop.h>

enum { MOST_DIMENSIONS = 64 };

/* How many bytes a layout spans. */
static int measure(size_t *size, const weft_gpu_layout *layout) {
    if (layout->type < 0 || layout->type > UINT8_MAX || layout->bits < 8 ||
        layout->bits > UINT8_MAX || layout->bits % 8)
        return weft_fail(WEFT_EINVAL, "elements of type %d and %d bits are not supported",
                         layout->type, layout->bits);
    if (layout->dimensions < 0 || layout->dimensions > MOST_DIMENSIONS ||
        (layout->dimensions && !layout->shape))
        return weft_fail(WEFT_EINVAL, "a tensor needs a shape, of at most %d dimensions",
                         MOST_DIMENSIONS);
    int64_t span = 1, reach;
    bool empty = false, overflows = false;
    for (int axis = layout->dimensions - 1; axis >= 0; axis--) {
        int64_t length = layout->shape[axis];
        int64_t stride = layout->strides ? layout->strides[axis] : span;
        if (length < 0 || (layout->strides && stride < 0 && length > 1))
            return weft_fail(WEFT_EINVAL, "axis %d has a negative length or stride", axis);
        empty |= length == 0;
        overflows |= length > 1 && (__builtin_mul_overflow(length - 1, stride, &reach) ||
                                    __builtin_add_overflow(span, reach, &span));
    }
    if (overflows || __builtin_mul_overflow(empty ? 0 : span, layout->bits / 8, size))
        return weft_fail(WEFT_EINVAL, "the tensor is larger than any memory");
    return 0;
}

/* ---- Linking a stream of Weft's with the other library's. ---- */

typedef struct stream_link {
    weft__stream *stream;
    weft__cu_stream foreign;
    bool to_foreign;
} stream_link;

static int issue_link(weft__cu_stream own, void *arg) {
    const stream_link *self = arg;
    int error = weft__stream_check_foreign(self->stream->context, self->foreign);
    if (error) return error;
    return self->to_foreign ? weft__stream_link(self->stream, own, self->foreign)
                            : weft__stream_link(self->stream, self->foreign, own);
}

/* ---- Exporting. ---- */

/* Until its deleter runs, an export retains the generation and the array's memory, and `root` keeps
 * the array alive. */
typedef struct exported_tensor {
    weft__tensor tensor;
    weft__root_range root;
    weft__access access;
    stream_link stream_link;
    int64_t axes[]; /* the shape, and then the strides */
} exported_tensor;

static int link_export(weft__stream *stream, void *arg) {
    exported_tensor *self = arg;
    self->stream_link.stream = stream;
    return weft__work_submit(
        &(weft__work){&self->access, 1, issue_link, &self->stream_link, .is_retained = true},
        stream);
}

static void free_export(exported_tensor *self) {
    weft__memory_release(self->access.array->memory);
    weft__root_range_remove(&self->root);
    weft__free(self);
}

/* The tensor's deleter. If the array's later work cannot be ordered after the receiver's, the array
 * is kept until a shutdown. That happens while the receiver's stream is being captured, and the
 * captured graph may well use the array. */
static void delete_export(weft__tensor *tensor) {
    int error;
    weft_task *task = weft__gpu_forked ? NULL : weft__enter(&error);
    if (!task) return;
    exported_tensor *self = tensor->manager;
    self->stream_link.to_foreign = false;
    if (!weft__stream_borrow(self->access.array->memory->resource.context, link_export, self))
        free_export(self);
    weft__generation_release();
    weft__leave(task);
}

/* Receivers ignore byte_offset or refuse it, so the data pointer is that of the first element. */
static void fill_tensor(exported_tensor *self, const weft_gpu_layout *layout, bool empty) {
    int count = layout->dimensions;
    self->tensor =
        (weft__tensor){.major = WEFT__DLPACK_MAJOR,
                       .manager = self,
                       .deleter = delete_export,
                       .flags = self->access.range.write ? 0 : WEFT__DLPACK_READ_ONLY,
                       .data = empty ? NULL : (void *)weft__access_address(&self->access),
                       .device_type = WEFT__DLPACK_CUDA,
                       .device = self->access.array->memory->device,
                       .dimensions = count,
                       .type = (uint8_t)layout->type,
                       .bits = (uint8_t)layout->bits,
                       .lanes = 1,
                       .shape = self->axes,
                       .strides = self->axes + count};
    int64_t stride = 1;
    for (int axis = count - 1; axis >= 0; axis--) {
        self->tensor.shape[axis] = layout->shape[axis];
        self->tensor.strides[axis] = layout->strides ? layout->strides[axis] : stride;
        if (!layout->strides && layout->shape[axis]) stride *= layout->shape[axis];
    }
}

static int check_export(size_t *size, const weft_gpu_array *array, const weft_gpu_layout *layout) {
    int error = measure(size, layout);
    if (error) return error;
    if (*size > array->size)
        return weft_fail(WEFT_EINVAL, "a tensor of %zu bytes does not fit an array of %zu", *size,
                         array->size);
    if (array->memory->device == WEFT__ON_HOST)
        return weft_fail(WEFT_EINVAL, "a pinned array cannot be exported");
    return weft__cu_require(WEFT__CU_FOREIGN_STREAMS);
}

static int export_array(weft__tensor **tensor, weft_gpu_array *array, const weft_gpu_layout *given,
                        weft__cu_stream foreign) {
    if (!tensor || !array || !given)
        return weft_fail(WEFT_EINVAL, "it needs a place, an array and a weft_gpu_layout");
    weft_gpu_layout layout = {0};
    size_t size = 0;
    int error = weft__options_read(&layout, sizeof layout, given, "weft_gpu_layout");
    if (error || (error = check_export(&size, array, &layout))) return error;
    weft__memory *memory = array->memory;
    exported_tensor *self =
        weft__alloc(sizeof *self + 2 * (size_t)layout.dimensions * sizeof *self->axes);
    error = self ? weft__memory_retain(memory) : WEFT_ENOMEM;
    if (error) {
        weft__free(self);
        return error;
    }
    self->access = weft__array_access(array, 0, size, !layout.read_only && !memory->read_only);
    self->stream_link = (stream_link){NULL, foreign, true};
    weft__root_range_add_tracked(&self->root, &self->access.array, sizeof self->access.array);
    weft_gc_keep_alive(array);
    error = weft__alias_join(memory); /* the tensor may come back as an import */
    if (!error) error = weft__stream_borrow(memory->resource.context, link_export, self);
    if (error) {
        free_export(self);
        return error;
    }
    weft__generation_retain(memory->resource.generation);
    fill_tensor(self, &layout, size == 0);
    *tensor = &self->tensor;
    return 0;
}

int weft_gpu_export(weft__tensor **tensor, weft_gpu_array *array, const weft_gpu_layout *layout,
                    void *stream) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    if (queue) error = export_array(tensor, array, layout, stream);
    return weft__gpu_queue_leave(queue, __func__, error);
}

/* ---- Importing. ----
 *
 * memory->origin points to the import_request while the memory is being made, and afterwards to the
 * tensor. */

typedef struct import_request {
    weft_gpu_array **array;
    weft__tensor *tensor;
    const weft_gpu_layout *layout;
    size_t size;
    stream_link stream_link;
} import_request;

static int attach_import(weft__memory *memory, weft__stream *stream) {
    import_request *self = memory->origin;
    self->stream_link.stream = stream;
    int error = weft__work_submit(&(weft__work){NULL, 0, issue_link, &self->stream_link}, stream);
    if (error) return error;
    memory->uses.items[memory->uses.count++] =
        (weft__use){{stream, stream->issued}, {0, memory->size, true}};
    if (memory->size) error = weft__strides_new(&memory->strides, self->layout);
    if (error || (error = weft__alias_join(memory))) return error;
    memory->origin = self->tensor;
    weft_gc_count_outside((ptrdiff_t)memory->size);
    return 0;
}

static void call_deleter(void *tensor) { ((weft__tensor *)tensor)->deleter(tensor); }

/* The deleter is the other library's, and may take that library's locks or call Weft. So a shutdown
 * does not call it, but leaves it until the array is collected. A task that is reclaiming device
 * memory does not call it either: `calls_host` leaves it to the finalizer task. */
static void delete_import(weft__memory *memory) {
    weft__tensor *tensor = memory->origin;
    if (!tensor || weft__gpu_forked) return;
    memory->origin = NULL;
    weft_gc_count_outside(-(ptrdiff_t)memory->size);
    if (tensor->deleter) weft__blocking(call_deleter, tensor);
}

static void free_import(weft__memory *memory) {
    weft__memory_await(memory);
    delete_import(memory);
}

static int make_array(weft__stream *stream, void *arg) {
    static const weft__memory_kind kind = {attach_import, free_import, NULL, delete_import};
    import_request *self = arg;
    const weft__tensor *tensor = self->tensor;
    weft__memory pattern = {.cleaner.calls_host = true,
                            .kind = &kind,
                            .origin = self,
                            .address = (uintptr_t)tensor->data + tensor->byte_offset,
                            .size = self->size,
                            .device = tensor->device,
                            .read_only = tensor->flags & WEFT__DLPACK_READ_ONLY};
    return weft__array_new(self->array, &pattern, stream);
}

static int check_import(const weft__tensor *tensor) {
    if (tensor->major != WEFT__DLPACK_MAJOR)
        return weft_fail(WEFT_ENOTSUP, "the tensor is of DLPack %u, and Weft reads %d",
                         tensor->major, WEFT__DLPACK_MAJOR);
    if (tensor->device_type != WEFT__DLPACK_CUDA)
        return weft_fail(WEFT_EINVAL, "the tensor is not on a CUDA device, but on one of type %d",
                         tensor->device_type);
    if (tensor->lanes != 1)
        return weft_fail(WEFT_EINVAL, "elements of %d lanes are not supported", tensor->lanes);
    if (weft__contexts_setting.value)
        return weft_fail(WEFT_ENOTSUP, "another library's memory belongs to the primary context, "
                                       "so gpu_contexts must be primary");
    return weft__cu_require(WEFT__CU_FOREIGN_STREAMS);
}

static int import_tensor(weft_gpu_array **array, weft_gpu_layout *layout, weft__tensor *tensor,
                         weft__cu_stream foreign) {
    if (!tensor) return weft_fail(WEFT_EINVAL, "it needs a tensor");
    int error = layout ? weft__options_check(layout, "weft_gpu_layout") : 0;
    if (error || (error = check_import(tensor))) return error;
    weft_gpu_layout found = {sizeof found,
                             tensor->type,
                             tensor->bits,
                             tensor->dimensions,
                             tensor->shape,
                             tensor->strides,
                             tensor->flags & WEFT__DLPACK_READ_ONLY};
    import_request job = {array, tensor, &found, .stream_link.foreign = foreign};
    weft__context *primary;
    error = measure(&job.size, &found);
    if (!error && job.size && !tensor->data)
        error = weft_fail(WEFT_EINVAL, "the tensor has no data");
    if (!error) error = weft__device_open(&primary, tensor->device);
    if (!error) error = weft__stream_borrow(primary, make_array, &job);
    if (!error && layout) weft__options_write(layout, &found, sizeof found);
    return error;
}

int weft_gpu_import(weft_gpu_array **array, weft__tensor *tensor, void *stream,
                    weft_gpu_layout *layout) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter_no_stream(&error);
    if (queue) error = import_tensor(array, layout, tensor, stream);
    return weft__gpu_queue_leave(queue, __func__, error);
}
