/* Chooses how each model is trained on the GPU, by its size and by what the card offers. */
#include "tools/train/gpu.h"
#include "tools/train/gpu_path.h"
#include <stdio.h>
#include <stdlib.h>

enum { AMPERE = 80, PATHS = 3, LARGEST_GROUP = 256 };

weft_gpu_info gpu_card;
bool gpu_in_halves;
weft_gpu_array *gpu_train_samples, *gpu_test_samples;

static const gpu_path *path_of(const job *work, const network *net) {
    if (network_footprint(net) <= BLOCK_FLOATS) return &block_path;
    return resident_path_takes(work, net) ? &resident_path : &group_path;
}

int gpu_group_size(const job *work, int first, int end) {
    const model *models = work->models + first;
    const gpu_path *path = path_of(work, &models->net);
    if (!path->group_size) return 1;
    int alike = 1;
    while (first + alike < end && alike < LARGEST_GROUP &&
           path_of(work, &models[alike].net) == path)
        alike++;
    return path->group_size(models, alike);
}

int gpu_train(const job *work, model *models, int count) {
    return path_of(work, &models->net)->train(work, models, count);
}

/* ---- Setting up. ---- */

typedef struct set_up {
    const job *work;
    int (*steps[PATHS * SET_UP_STEPS])(const job *work);
    int count;
} set_up;

static void add_step(set_up *self, int (*step)(const job *work)) {
    int index = 0;
    while (index < self->count && self->steps[index] != step) index++;
    if (step && index == self->count) self->steps[self->count++] = step;
}

static int run_steps(int64_t begin, int64_t end, void *arg) {
    const set_up *self = arg;
    int error = 0;
    for (int64_t i = begin; i < end && !error; i++) error = self->steps[i](self->work);
    return error;
}

int gpu_prepare(const job *work, weft_gpu_info *card) {
    gpu_card.size = sizeof gpu_card;
    int error = weft_gpu_describe(&gpu_card);
    if (error) return error;
    *card = gpu_card;
    /* Halves have the precision of TF32, so NVIDIA's switch for that turns them off too. */
    const char *allows_tf32 = getenv("NVIDIA_TF32_OVERRIDE");
    gpu_in_halves = card->capability >= AMPERE && !(allows_tf32 && !strcmp(allows_tf32, "0"));
    set_up all = {work};
    for (int i = 0; i < work->model_count; i++)
        for (int step = 0; step < SET_UP_STEPS; step++)
            add_step(&all, path_of(work, &work->models[i].net)->set_up[step]);
    return weft_for(0, all.count, run_steps, &all);
}

/* ---- What the paths share. ---- */

const network *gpu_only_shape(const job *work, const gpu_path *path) {
    const network *found = NULL;
    for (const model *each = work->models; each < work->models + work->model_count; each++) {
        if (path_of(work, &each->net) != path) continue;
        if (found && !network_same_shape(found, &each->net)) return NULL;
        found = &each->net;
    }
    return found;
}

int gpu_compile(const weft_gpu_kernel **kernel, const char *text, const char *name,
                const void *layout, size_t size) {
    static const char start[] = "#define FIXED_LAYOUT {";
    if (!layout) return weft_gpu_kernel_get(kernel, text, name);
    size_t count = size / sizeof(int);
    char *whole = weft_gc_alloc_data(sizeof start + count * sizeof "-2147483648," + strlen(text));
    if (!whole) return WEFT_ENOMEM;
    char *end = whole + sprintf(whole, "%s", start);
    for (size_t i = 0; i < count; i++) end += sprintf(end, "%d,", ((const int *)layout)[i]);
    sprintf(end, "}\n%s", text);
    return weft_gpu_kernel_get(kernel, whole, name);
}

int gpu_array_from(weft_gpu_array **array, const void *bytes, size_t size) {
    int error = weft_gpu_array_new(array, size);
    return error ? error : weft_gpu_upload(*array, bytes, size);
}

static int upload(weft_gpu_array **array, const samples *set) {
    return gpu_array_from(array, set->rows,
                          (size_t)set->count * sample_size(set->inputs) * sizeof(float));
}

int gpu_upload_samples(const job *work) {
    int error = upload(&gpu_train_samples, &work->data.train);
    return error ? error : upload(&gpu_test_samples, &work->data.test);
}

void *gpu_download_part(int *error, weft_gpu_array *array, size_t offset, size_t size) {
    if (*error) return NULL;
    void *copy = weft_gc_alloc_data(size);
    *error = copy ? weft_gpu_array_view(&array, array, offset, size) : WEFT_ENOMEM;
    if (!*error) *error = weft_gpu_download(copy, array, size);
    return copy;
}
