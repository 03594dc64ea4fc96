/* A model that fits in one block's shared memory, with its batch, is trained by a single launch. */
#include "tools/train/gpu_path.h"
#include "tools/train/report.h"

extern const char block_text[];
static const weft_gpu_kernel *kernel;

static int compile(const job *work) {
    return gpu_compile(&kernel, block_text, "train_in_block", gpu_only_shape(work, &block_path),
                       sizeof(network));
}

static int train(const job *work, model *trained, int count) {
    (void)count;
    size_t size = BLOCK * sizeof(tally) + trained->net.weight_count * sizeof(float);
    tally *results = weft_gc_alloc_data(size);
    weft_gpu_array *array;
    int error = results ? weft_gpu_array_new(&array, size) : WEFT_ENOMEM;
    if (error) return error;
    float rate = (float)trained->rate;
    weft_gpu_arg args[] = {{.write = array},
                           {.value = &trained->net},
                           {.read = gpu_train_samples},
                           {.value = &work->data.train.count},
                           {.read = gpu_test_samples},
                           {.value = &work->data.test.count},
                           {.value = &trained->seed},
                           {.value = &rate},
                           {.value = &work->steps}};
    error = weft_gpu_launch(kernel, &(weft_gpu_shape){.block = {BLOCK}}, args,
                            sizeof args / sizeof *args);
    if (!error) error = weft_gpu_download(results, array, size);
    if (!error) error = weft_gpu_array_free(array);
    if (error) return error;
    trained->score = tally_total(results, BLOCK);
    trained->weights = (float *)(results + BLOCK);
    progress_add(work->steps);
    return 0;
}

const gpu_path block_path = {{compile, gpu_upload_samples}, .train = train};
