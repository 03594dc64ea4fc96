/* Runs the weft command in a scratch folder, which is the current one, and reads what it leaves. */
#pragma once
#include "tests/test.h"
#include <jansson.h>

/* cmocka's set-up and tear-down for a group. The folder starts with small_data in "data". */
int enter_scratch(void **state);
int leave_scratch(void **state);

typedef struct outcome {
    int status;
    char out[1 << 15], err[1 << 12];
} outcome;

/* Runs a line of shell, in which `weft` is the command under test. The outcome lasts until the
 * next. */
const outcome *shell(const char *format, ...) WEFT_PRINTF(1, 2);
#define assert_shell(...) assert_succeeded(shell(__VA_ARGS__))
void assert_succeeded(const outcome *result);

/* Checks that the command printed only an error, of one line with these words. */
void assert_refused(const outcome *result, int status, const char *words);

/* Runs `weft train --json` with these flags, and gives its "models". It lasts until the next. */
json_t *train(const char *format, ...) WEFT_PRINTF(1, 2);
json_t *latest_report(void);
double member(json_t *object, const char *name);
double number_of(json_t *models, size_t index, const char *name);

/* Images that depend on their labels, under noise. */
typedef struct data_spec {
    int train_count, test_count, height, width, classes;
    bool sorted; /* the training images are in the order of their labels */
} data_spec;
extern const data_spec small_data; /* 250 and 70 images of 2x3, in 3 classes */

/* The test images follow the training images. */
int label_of(const data_spec *spec, int image);
int pixel_of(const data_spec *spec, int image, int pixel);

/* Writes the four files, plain and under MNIST's names, into a new folder. */
void write_data(const char *folder, const data_spec *spec);

/* One model of a safetensors file. Each layer's weight is followed by its bias. */
typedef struct saved_model {
    int depth, width[8], count;
    double weights[1 << 13];
} saved_model;

/* Also checks that the file as a whole keeps to the format. */
void load_model(saved_model *model, const char *path, int index);
