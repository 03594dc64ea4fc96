/* What the CPU and the GPU compute alike. This text is both C, through network.h, and the start of
 * the kernels' source, so it includes nothing. Each side defines PORTABLE.
 *
 * Every row of values ends in a constant 1, so a bias is one more column of weights and needs no
 * code of its own. Zeros then pad the row to 16 bytes, which the tensor cores need. */

enum {
    MAX_DEPTH = 16,    /* layers of weights */
    MAX_CLASSES = 256, /* a label is a byte */
    MAX_GROUP = 16,    /* models that the GPU trains as one batch */
    BLOCK = 128,       /* threads in a block of block.cu and group.cu */
    LEARN_SIDE = 64,   /* of the square of weights that a block of `learn` updates */
    /* Deltas that are to become halves are multiplied by this, and not divided by the batch's size,
     * which keeps small ones clear of the subnormals. */
    DELTA_SCALE = 32,
    BLOCK_FLOATS = 12288, /* the 48 KiB of shared memory that every GPU gives a block */
};

typedef struct group_rates {
    float at[MAX_GROUP];
} group_rates;

typedef struct group_seeds {
    unsigned long long at[MAX_GROUP];
} group_seeds;

/* A model's shape, and where each part lies in its state, which is one run of floats. Layer i takes
 * values[i] to values[i + 1]; values[0] is the batch, which is kept apart. */
typedef struct network {
    int depth;
    int width[MAX_DEPTH + 1];
    int classifies;            /* cross-entropy if so, otherwise squared error */
    int rows;                  /* how many samples values and deltas have room for */
    int weights[MAX_DEPTH];    /* width[i + 1] rows of padded(width[i]); they start the state */
    int weight_count;          /* of all layers together */
    int mean, square;          /* Adam's running averages, laid out as the weights are */
    int values[MAX_DEPTH + 1]; /* rows of padded(width[i]) */
    int deltas[MAX_DEPTH + 1]; /* the loss's derivatives with respect to `values`, before ReLU */
    int gradient;              /* laid out as the weights are, and ends the state */
    int factors[MAX_DEPTH]; /* group.c: what products read, the weights or their copy in halves */
    int size;
} network;

PORTABLE int smaller(int a, int b) { return a < b ? a : b; }

PORTABLE int pieces(int length, int piece) { return (length + piece - 1) / piece; }

PORTABLE int padded(int width) { return (width + 4) & ~3; }

/* A sample is a padded row of inputs and then its target, padded too. */
PORTABLE int sample_size(int inputs) { return padded(inputs) + 4; }

/* The number at position `index` of the seed's random stream, in [0, 1) (Steele, Lea and Flood,
 * SplitMix64). */
PORTABLE float uniform(unsigned long long seed, unsigned long long index) {
    unsigned long long bits = seed * 0xd1342543de82ef95ULL + (index + 1) * 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
    return (float)(bits >> 40) / (1 << 24);
}

/* A layer's weights start uniform within this bound (Glorot and Bengio). */
PORTABLE float first_bound(const network *net, int layer) {
    return sqrtf(6.0F / (float)(net->width[layer] + net->width[layer + 1]));
}

/* The value before training of the weight at this offset. */
PORTABLE float first_weight(float bound, unsigned long long seed, int at) {
    return (2 * uniform(seed, at) - 1) * bound;
}

/* Sets the initial weights and the constant ones in a zeroed state. `threads` threads share the
 * work, each calling this with its own index as `first`. */
PORTABLE void initialize(const network *net, float *state, unsigned long long seed, int first,
                         int threads) {
    for (int layer = 0; layer < net->depth; layer++) {
        int inputs = net->width[layer], outputs = net->width[layer + 1];
        for (int i = first; i < inputs * outputs; i += threads) {
            int at = net->weights[layer] + i / inputs * padded(inputs) + i % inputs;
            state[at] = first_weight(first_bound(net, layer), seed, at);
        }
        for (int row = first; row < net->rows; row += threads)
            state[net->values[layer + 1] + row * padded(outputs) + outputs] = 1;
    }
}

PORTABLE float relu(float value) { return value < 0 ? 0 : value; } /* NaN stays NaN */

/* Sums over samples. */
typedef struct tally {
    double loss, correct;
} tally;

PORTABLE void tally_add(tally *sum, tally more) {
    sum->loss += more.loss;
    sum->correct += more.correct;
}

/* Scores one sample's outputs, and sets `deltas` to the derivatives of its loss, multiplied by
 * `scale`. */
PORTABLE tally judge(const network *net, const float *outputs, float target, float scale,
                     float *deltas) {
    tally result = {0, 0};
    if (!net->classifies) {
        float error = outputs[0] - target;
        deltas[0] = 2 * error * scale;
        result.loss = error * error;
        return result;
    }
    int count = net->width[net->depth], label = (int)target, best = 0;
    for (int i = 1; i < count; i++)
        if (outputs[i] > outputs[best]) best = i;
    float sum = 0;
    for (int i = 0; i < count; i++) {
        deltas[i] = expf(outputs[i] - outputs[best]);
        sum += deltas[i];
    }
    float share = scale / sum;
    for (int i = 0; i < count; i++) deltas[i] = deltas[i] * share - (i == label ? scale : 0);
    result.loss = logf(sum) + (outputs[best] - outputs[label]);
    result.correct = best == label && sum >= 1; /* not if an output is NaN */
    return result;
}

/* How far training has come. All zero is the start. */
typedef struct position {
    float mean_weight, square_weight; /* 1 - beta^steps: Adam's corrections of its averages */
    int sample;                       /* the first of the next batch */
} position;

PORTABLE void advance(position *at, int batch, int sample_count) {
    at->mean_weight = 0.9F * at->mean_weight + 0.1F;
    at->square_weight = 0.999F * at->square_weight + 0.001F;
    at->sample += batch < sample_count - at->sample ? batch : batch - sample_count;
}

/* One weight's update (Kingma and Ba). */
PORTABLE void adam(float *weight, float *mean, float *square, float gradient, float rate,
                   position at) {
    float new_mean = 0.9F * *mean + 0.1F * gradient;
    float new_square = 0.999F * *square + 0.001F * gradient * gradient;
    *weight -=
        rate / at.mean_weight * new_mean / (sqrtf(new_square * (1 / at.square_weight)) + 1e-8F);
    /* An unused weight's mean would decay into the subnormals, where a CPU crawls. */
    *mean = fabsf(new_mean) < 1e-30F ? 0 : new_mean;
    *square = new_square;
}
