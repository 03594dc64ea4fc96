/* Lays out a network's state. */
#include "tools/train/network.h"
#include <stdio.h>
#include <weft.h>

enum { MAX_STATE = 1 << 30 }; /* floats, including a batch; keeps offsets well within an int */

static int place(int64_t *end, int64_t count) {
    *end += count;
    return *end > MAX_STATE ? 0 : (int)(*end - count);
}

int network_lay_out(network *net, int rows) {
    int64_t end = 0;
    for (int i = 0; i < net->depth; i++)
        net->weights[i] = place(&end, (int64_t)net->width[i + 1] * padded(net->width[i]));
    net->weight_count = place(&end, 0);
    net->mean = place(&end, net->weight_count);
    net->square = place(&end, net->weight_count);
    for (int i = 1; i <= net->depth; i++) {
        net->values[i] = place(&end, (int64_t)rows * padded(net->width[i]));
        net->deltas[i] = place(&end, (int64_t)rows * padded(net->width[i]));
    }
    net->gradient = place(&end, net->weight_count);
    net->rows = rows;
    net->size = place(&end, 0);
    if (end + (int64_t)rows * sample_size(net->width[0]) <= MAX_STATE) return 0;
    char text[SHAPE_TEXT_SIZE];
    return weft_fail(WEFT_ENOMEM,
                     "layers %s are too large: with %d samples at a time, one model would need "
                     "more than the limit of 4 GiB",
                     network_shape(net, text), rows);
}

const char *network_shape(const network *net, char text[SHAPE_TEXT_SIZE]) {
    char *end = text;
    for (int i = 0; i <= net->depth; i++) end += sprintf(end, i ? ",%d" : "%d", net->width[i]);
    return text;
}
