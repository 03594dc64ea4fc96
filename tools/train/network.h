/* A dense network with ReLU between its layers, as the host sees it. */
#pragma once
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define PORTABLE static inline
#include "tools/train/arithmetic.h"

enum { MAX_WIDTH = 1 << 20, SHAPE_TEXT_SIZE = 8 * (MAX_DEPTH + 1) };

/* Given the depth and the widths, places the parts of the state. Fails if it would be too large. */
int network_lay_out(network *net, int rows);

/* The floats in a model's state and one batch together. */
static inline size_t network_footprint(const network *net) {
    return net->size + (size_t)net->rows * sample_size(net->width[0]);
}

static inline bool network_same_shape(const network *a, const network *b) {
    return !memcmp(a->width, b->width, sizeof a->width);
}

/* Writes the widths, as in "784,128,10", and returns text. */
const char *network_shape(const network *net, char text[SHAPE_TEXT_SIZE]);
