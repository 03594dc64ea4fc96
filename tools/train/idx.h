/* IDX, the file format of MNIST: a header of big-endian sizes, and then the bytes. */
#pragma once
#include "tools/train/locate.h"
#include <stdbool.h>
#include <stdint.h>

typedef struct idx_file {
    const char *path; /* collected, as bytes is */
    uint8_t *bytes;
    int count;     /* of items: the first size */
    int item_size; /* the product of the other sizes */
    int item_rows; /* the second size, or 1 */
} idx_file;

/* Reads every copy, and fails unless they hold the same data. Labels come out as one byte each. */
int idx_read(idx_file *file, const path_list *copies, bool holds_labels);
