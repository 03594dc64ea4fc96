/* What resident.c tells the kernel of resident.cu, which describes the layouts. This text is both C
 * and a part of the kernel's source. */

enum {
    RESIDENT_WARPS = 16,                 /* in a block */
    TILE = 16,                           /* rows, or output units, that a warp computes at once */
    PANEL = 32,                          /* columns of a matrix that are stored together */
    PATCH_BYTES = TILE * PANEL * 3 * 4,  /* the weights of a tile and a panel, with their moments */
    SLAB_PANEL_BYTES = TILE * PANEL * 2, /* the same weights as halves */
    ROW_TILES_AT_ONCE = 4, /* that a gradient reads, so a batch is padded to a multiple */
    MOST_SPLITS = 4,       /* warps that share one tile of a product */
    PARTIAL_BYTES = RESIDENT_WARPS / MOST_SPLITS * (MOST_SPLITS - 1) * TILE * TILE * 4,
};

/* Offsets are in bytes, from the start of the model's memory. */
typedef struct resident_layer {
    int inputs, outputs;
    int panels, tiles;            /* of the inputs with their constant 1, and of the outputs */
    int first_patch;              /* counted over the layers after the first */
    int first_weight;             /* as in a network's `weights` */
    unsigned weights, transposed; /* as halves; the first layer has neither */
    unsigned values;              /* its inputs; the first layer reads the samples */
    unsigned other_values, other_transposed; /* the distances to their second sets, or 0 */
    unsigned deltas, deltas_by_unit;         /* of its outputs */
} resident_layer;

/* What follows from a model's shape and the job.
 *
 * The samples are bytes in panels of `sample_rows` rows, and then a label for each row. The
 * training samples come first, and start again after the last, so that no batch wraps around. */
typedef struct resident_layout {
    int batch, rows; /* `rows` is how many samples values and deltas have room for */
    int train_count, test_count, first_test_row, sample_rows;
    int depth, later_patches;              /* of the layers after the first */
    int patches_per_block, kept_per_block; /* all of them, and those in shared memory */
    unsigned barrier, patches,
        result; /* `result` gets the trained weights, in a network's layout */
    unsigned size;
    resident_layer layers[MAX_DEPTH];
} resident_layout;

typedef struct resident_model {
    unsigned long long seed, memory; /* `memory` is an offset in the launch's array */
    float rate, bounds[MAX_DEPTH];   /* the bounds are those of the first weights */
    int first_block;
    resident_layout layout;
} resident_model;

typedef struct resident_launch {
    int models, first_step, steps;
    int is_last, keeps_weights;
    position at;
} resident_launch;

/* Shared memory has a copy of the resident_model, the partial tiles, the slab as halves, and the
 * kept patches. */
enum {
    PARTIALS_AT = (sizeof(resident_model) + 127) / 128 * 128,
    SLAB_AT = PARTIALS_AT + PARTIAL_BYTES
};

PORTABLE int kept_patches_at(const resident_layout *layout) {
    return SLAB_AT + layout->layers[0].panels * SLAB_PANEL_BYTES;
}
