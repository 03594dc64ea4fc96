/* Makes a dataset, either from random points near a line or from four IDX files. locate.c finds the
 * files and idx.c reads them. Here the images are shuffled, scaled, and laid out as the padded rows
 * that arithmetic.h describes. */
#include "tools/train/data.h"
#include "tools/train/idx.h"
#include <string.h>
#include <weft.h>

static int allocate(samples *set, int count, int inputs) {
    float *rows = weft_gc_alloc_data((size_t)count * sample_size(inputs) * sizeof(float));
    *set = (samples){rows, count, inputs};
    return rows ? 0 : weft_fail(WEFT_ENOMEM, "no room for the data: %s", weft_last_error());
}

/* Writes all of a sample but its inputs. */
static void finish_sample(float *sample, int inputs, float target) {
    memset(sample + inputs, 0, (sample_size(inputs) - inputs) * sizeof(float));
    sample[inputs] = 1;
    sample[padded(inputs)] = target;
}

int data_make_line(dataset *data, uint64_t seed) {
    int error = allocate(&data->train, 100, 1);
    if (error) return error;
    for (int i = 0; i < data->train.count; i++) {
        float *sample = sample_at(&data->train, i);
        sample[0] = uniform(~seed, 2 * i); /* the weights take the seed's own stream */
        finish_sample(sample, 1, sample[0] / 2 + uniform(~seed, 2 * i + 1));
    }
    data->test = data->train;
    data->classes = 0;
    return 0;
}

typedef struct split {
    samples *set;
    const uint64_t *seed; /* shuffles the samples; NULL keeps the file's order */
    idx_file images, labels;
    int *order; /* sample i is the file's item order[i] */
} split;

/* Batches are runs of samples, so a file that is sorted by class would teach one class at a time.
 * This is the inside-out form of the Fisher-Yates shuffle. */
static int choose_order(split *part) {
    int count = part->images.count;
    part->order = weft_gc_alloc_data(count * sizeof *part->order);
    if (!part->order) return WEFT_ENOMEM;
    weft_random stream;
    if (part->seed) weft_random_start(&stream, *part->seed, 0);
    for (int i = 0; i < count; i++) {
        int other = part->seed ? (int)(weft_random_next(&stream) % (i + 1)) : i;
        part->order[i] = part->order[other];
        part->order[other] = i;
    }
    return 0;
}

static int scale_images(int64_t begin, int64_t end, void *arg) {
    const split *part = arg;
    int inputs = part->set->inputs;
    for (int64_t i = begin; i < end; i++) {
        float *sample = sample_at(part->set, (int)i);
        const uint8_t *image = part->images.bytes + (size_t)part->order[i] * inputs;
        for (int j = 0; j < inputs; j++) sample[j] = (float)image[j] / 255;
        finish_sample(sample, inputs, part->labels.bytes[part->order[i]]);
    }
    return 0;
}

static int read_split(split *part, const path_list *image_files, const path_list *label_files) {
    idx_file *images = &part->images, *labels = &part->labels;
    int error = idx_read(images, image_files, false);
    if (!error) error = idx_read(labels, label_files, true);
    if (error) return error;
    if (images->count != labels->count)
        return weft_fail(WEFT_EINVAL, "%s has %d images, but %s has %d labels", images->path,
                         images->count, labels->path, labels->count);
    error = allocate(part->set, images->count, images->item_size);
    if (!error) error = choose_order(part);
    return error ? error : weft_for(0, images->count, scale_images, part);
}

static int count_classes(const idx_file *labels, int classes) {
    for (int i = 0; i < labels->count; i++)
        if (labels->bytes[i] >= classes) classes = labels->bytes[i] + 1;
    return classes;
}

int data_read(dataset *data, const char *path, uint64_t seed) {
    split train = {&data->train, &seed}, test = {&data->test};
    path_list *files[ROLE_COUNT];
    int error = locate_data(files, path);
    if (!error) error = read_split(&train, files[TRAIN_IMAGES], files[TRAIN_LABELS]);
    if (!error) error = read_split(&test, files[TEST_IMAGES], files[TEST_LABELS]);
    if (error) return error;
    const idx_file *a = &train.images, *b = &test.images;
    if (a->item_size != b->item_size || a->item_rows != b->item_rows)
        return weft_fail(WEFT_EINVAL, "%s has images of %dx%d, but %s has images of %dx%d", a->path,
                         a->item_rows, a->item_size / a->item_rows, b->path, b->item_rows,
                         b->item_size / b->item_rows);
    data->classes = count_classes(&train.labels, count_classes(&test.labels, 0));
    return 0;
}
