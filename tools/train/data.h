/* The samples that models learn from and are scored on. Once made, they are only read. */
#pragma once
#include "tools/train/network.h"
#include <stdint.h>

typedef struct samples {
    float *rows; /* collected; count of sample_size(inputs) */
    int count, inputs;
} samples;

typedef struct dataset {
    samples train, test;
    int classes; /* 0 if the target is a quantity */
} dataset;

/* 100 points with x in [0, 1) and y = x / 2 + noise in [0, 1). They are the test samples too. */
int data_make_line(dataset *data, uint64_t seed);

/* Reads the data set that locate_data finds at the path, and scales the bytes to [0, 1]. The seed
 * shuffles the training samples. */
int data_read(dataset *data, const char *path, uint64_t seed);

static inline float *sample_at(const samples *set, int index) {
    return set->rows + (size_t)index * sample_size(set->inputs);
}
