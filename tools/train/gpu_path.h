/* The three ways to train on the GPU, among which gpu.c chooses. Each has host code in a .c file
 * and kernels in a .cu file of its name.
 *
 * All device memory is in collected arrays, and each task has a stream of its own, so none of them
 * needs an event or a clean-up path. */
#pragma once
#include "tools/train/job.h"

enum { SET_UP_STEPS = 4, SCORED_AT_ONCE = 1024 /* test samples */ };

typedef struct gpu_path {
    /* Steps of the set-up, which run in parallel with each other. Paths may share one. */
    int (*set_up[SET_UP_STEPS])(const job *work);
    /* How many of these `most` models, which all take this path, are to be trained together. */
    int (*group_size)(const model *models, int most);
    int (*train)(const job *work, model *models, int count);
} gpu_path;

extern const gpu_path block_path, resident_path, group_path;

bool resident_path_takes(const job *work, const network *net);

/* Set by gpu_prepare. Static data is a root. */
extern weft_gpu_info gpu_card;
extern bool gpu_in_halves; /* products may round their inputs: the card is Ampere or later */

/* The samples as floats, once this step of the set-up has run. */
extern weft_gpu_array *gpu_train_samples, *gpu_test_samples;
int gpu_upload_samples(const job *work);

/* The network of the job's models on that path, if they all have the same shape; or else NULL. */
const network *gpu_only_shape(const job *work, const gpu_path *path);

/* weft_gpu_kernel_get. Unless `layout` is NULL, it is a struct of ints, and the text may use the
 * macro FIXED_LAYOUT to initialise a constant copy. */
int gpu_compile(const weft_gpu_kernel **kernel, const char *text, const char *name,
                const void *layout, size_t size);

int gpu_array_from(weft_gpu_array **array, const void *bytes, size_t size);

/* A collected copy of part of an array. It does nothing if *error is set, and sets that on failure.
 */
void *gpu_download_part(int *error, weft_gpu_array *array, size_t offset, size_t size);

static inline tally tally_total(const tally *parts, int count) {
    tally sum = {0};
    for (int i = 0; i < count; i++) tally_add(&sum, parts[i]);
    return sum;
}
