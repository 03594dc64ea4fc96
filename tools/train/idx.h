/* IDX, the file format of MNIST: a header of big-endian sizes, and then the bytes. */
#pragma once
#include <stdint.h>

typedef struct idx_file {
    const char *path; /* collected, as bytes is */
    uint8_t *bytes;
    int count;     /* of items: the first size */
    int item_size; /* the product of the other sizes */
    int item_rows; /* the second size, or 1 */
} idx_file;

/* Finds and reads the file in the folder. split is "train" or "t10k", and kind is "images" or
 * "labels". Where several names fit, the files must hold the same data. */
int idx_read(idx_file *file, const char *folder, const char *split, const char *kind);
