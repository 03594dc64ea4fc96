/* Splitting a strided tensor into contiguous runs. Its axes are sorted by stride. The innermost
 * axes that leave no gap are folded into one run, and each remaining axis repeats everything inside
 * it. Sizes and strides here are in bytes. */
#include "cuda_ctx/array/strides.h"
#include "base/runtime/memory.h"
#include <stdlib.h>
#include <string.h>
#include <weft/error.h>

typedef struct axis {
    size_t stride, length;
    size_t inner_extent; /* bytes spanned by the run and all axes inside this one */
} axis;

struct weft__strides {
    size_t run, count;
    axis axes[]; /* innermost first */
};

static int compare_axes(const void *left, const void *right) {
    size_t a = ((const axis *)left)->stride, b = ((const axis *)right)->stride;
    return (a > b) - (a < b);
}

static void fold_axes(weft__strides *self) {
    qsort(self->axes, self->count, sizeof(axis), compare_axes);
    size_t folded = 0;
    for (; folded < self->count && self->axes[folded].stride <= self->run; folded++)
        self->run += (self->axes[folded].length - 1) * self->axes[folded].stride;
    self->count -= folded;
    memmove(self->axes, self->axes + folded, self->count * sizeof(axis));
    size_t extent = self->run;
    for (axis *each = self->axes; each < self->axes + self->count; each++) {
        each->inner_extent = extent;
        extent += (each->length - 1) * each->stride;
    }
}

int weft__strides_new(weft__strides **made, const weft_gpu_layout *layout) {
    *made = NULL;
    if (!layout->strides) return 0;
    weft__strides *self = weft__alloc(sizeof *self + (size_t)layout->dimensions * sizeof(axis));
    if (!self) return WEFT_ENOMEM;
    self->run = (size_t)layout->bits / 8;
    for (int index = 0; index < layout->dimensions; index++)
        if (layout->shape[index] > 1)
            self->axes[self->count++] =
                (axis){(size_t)layout->strides[index] * self->run, (size_t)layout->shape[index]};
    fold_axes(self);
    if (self->count)
        *made = self;
    else
        weft__free(self);
    return 0;
}

bool weft__strides_are_aligned(const weft__strides *strides, size_t alignment) {
    for (size_t index = 0; index < strides->count; index++)
        if (strides->axes[index].stride % alignment) return false;
    return strides->run % alignment == 0;
}

typedef struct walk {
    const weft__strides *strides;
    weft__byte_range range;
    weft__run_writer *write;
    weft__cu_stream stream;
    const void *arg;
} walk;

/* Writes the runs of the innermost `count` axes, starting at offset `base`, clipped to self->range.
 * The caller has checked that their extent overlaps that range. */
static weft__cu_result write_from(const walk *self, size_t count, size_t base) {
    size_t begin = self->range.begin, end = self->range.end;
    if (count == 0) {
        size_t from = base > begin ? base : begin, to = base + self->strides->run;
        return self->write(from - begin, (to < end ? to : end) - from, self->stream, self->arg);
    }
    const axis *outer = &self->strides->axes[count - 1];
    size_t step = begin < base + outer->inner_extent
                      ? 0
                      : (begin - base - outer->inner_extent) / outer->stride + 1;
    weft__cu_result result = 0;
    for (; !result && step < outer->length && base + step * outer->stride < end; step++)
        result = write_from(self, count - 1, base + step * outer->stride);
    return result;
}

weft__cu_result weft__strides_write(const weft__access *access, weft__run_writer *write,
                                    weft__cu_stream stream, const void *arg) {
    const weft__strides *strides = access->array->memory->strides;
    weft__byte_range range = access->range;
    if (range.begin == range.end) return 0;
    if (!strides) return write(0, range.end - range.begin, stream, arg);
    return write_from(&(walk){strides, range, write, stream, arg}, strides->count, 0);
}
