/* What resident.c tells the kernel of resident.cu, which describes the layouts. This text is both C
 * and a part of the kernel's source. */

enum {
    RESIDENT_WARPS = 16,                 /* in a block */
    TILE = 16,                           /* rows, or output units, that a warp computes at once */
    PANEL = 32,                          /* columns of a matrix that are stored together */
    PATCH_BYTES = TILE * PANEL * 3 * 4,  /* the weights of a tile and a panel, with their moments */
    SLAB_PANEL_BYTES = TILE * PANEL * 2, /* the same weights as halves */
};

/* Offsets are in bytes, from the start of the model's memory. */
typedef struct resident_layer {
    int inputs, outputs;
    int panels, tiles;               /* of the inputs with their constant 1, and of the outputs */
    int first_patch;                 /* counted over the layers after the first */
    int first_weight;                /* as in a network's `weights` */
    unsigned weights, transposed;    /* as halves; the first layer has neither */
    unsigned values;                 /* its inputs; the first layer reads the samples instead */
    unsigned deltas, deltas_by_unit; /* of its outputs */
} resident_layer;

typedef struct resident_model {
    unsigned long long seed, memory; /* `memory` is an offset in the launch's array */
    float rate;
    int first_block, depth;
    int later_patches; /* of the layers after the first */
    unsigned barrier, patches,
        result; /* `result` gets the trained weights, in a network's layout */
    int patches_per_block;
    resident_layer layers[MAX_DEPTH];
} resident_model;

/* Bytes in panels, with `rows` samples in each panel, and then a label for each sample. The last
 * rows repeat the first, so that a batch need not wrap around. */
typedef struct resident_samples {
    int count, rows;
} resident_samples;

typedef struct resident_launch {
    int models, shared_bytes;
    int batch, rows; /* `rows` is how many samples values and deltas have room for */
    int first_step, steps, is_last;
    position at;
    resident_samples train, test;
} resident_launch;
