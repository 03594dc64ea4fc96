/* Turns the options into a job. The three named jobs are only sets of defaults. */
#include "tools/train/job.h"
#include <unistd.h>

enum { LINEAR_MODELS = 100, LINEAR_STEPS = 100, MIXED_SHAPES = 32, SWEEP_RATES = 64 };

static int load_data(dataset *data, const options *chosen) {
    static const char fashion_mnist[] = "/usr/share/datasets/fashion-mnist";
    if (chosen->job == JOB_LINEAR) return data_make_line(data, chosen->seed);
    if (chosen->data) return data_read(data, chosen->data, chosen->seed);
    if (!access(fashion_mnist, F_OK)) return data_read(data, fashion_mnist, chosen->seed);
    return weft_fail(WEFT_EIO,
                     "Fashion-MNIST is not in %s; install the package dataset-fashion-mnist, or "
                     "name a copy with --data",
                     fashion_mnist);
}

static network shape_of(const options *chosen, const dataset *data, int index) {
    int inputs = data->train.inputs, outputs = data->classes, hidden = 32 + 16 * (index / 2);
    if (chosen->shape_count) return chosen->shapes[index];
    if (chosen->job == JOB_LINEAR) return (network){1, {1, 1}};
    if (chosen->job != JOB_MIXED) return (network){2, {inputs, 128, outputs}};
    if (index % 2) return (network){3, {inputs, hidden, hidden, outputs}};
    return (network){2, {inputs, hidden, outputs}};
}

/* Rate number `index` of `count`, spaced geometrically from 0.0001 to 0.01. */
static double spread_rate(int index, int count) { return pow(10, -4 + 2.0 * index / (count - 1)); }

/* Adam moves a weight by at most about the rate in each step. At 0.3 a line settles within 100
 * steps from any start. A longer run gets a lower rate, since at a high one Adam is thrown off the
 * minimum again once it has forgotten the early gradients. */
static double line_rate(int steps) { return fmax(0.001, 30 / fmax(steps, LINEAR_STEPS)); }

static bool is_line(const network *net) { return net->depth == 1 && !net->classifies; }

/* Models of one shape get the same seed, so that they differ only in their rates. A model that
 * repeats an earlier model's shape and rate would also repeat its result, so it gets a new seed. */
static uint64_t seed_of(const model *models, int index, uint64_t seed) {
    const model *self = &models[index];
    for (int i = index - 1; i >= 0; i--)
        if (models[i].rate == self->rate && network_same_shape(&models[i].net, &self->net))
            return models[i].seed + ((uint64_t)1 << 32); /* far from the seeds that users pick */
    return seed;
}

static int check_fit(const network *net, const dataset *data) {
    char text[SHAPE_TEXT_SIZE];
    int inputs = net->width[0], outputs = net->width[net->depth];
    network_shape(net, text);
    if (!data->classes && (inputs != 1 || outputs != 1))
        return weft_fail(WEFT_EINVAL,
                         "layers %s do not fit the linear job's data, which has 1 input and 1 "
                         "output; name other data with --data or --job",
                         text);
    if (inputs != data->train.inputs)
        return weft_fail(WEFT_EINVAL, "layers %s take %d inputs, but each image has %d", text,
                         inputs, data->train.inputs);
    if (outputs < data->classes || outputs > MAX_CLASSES)
        return weft_fail(WEFT_EINVAL,
                         "layers %s end in %d, but the labels go up to %d, so the last width must "
                         "be from %d to %d: output 0 stands for label 0",
                         text, outputs, data->classes - 1, data->classes, MAX_CLASSES);
    return 0;
}

static int list_models(job *work, const options *chosen) {
    bool as_named = !chosen->shape_count && !chosen->rate_count;
    int shapes = chosen->job == JOB_MIXED ? MIXED_SHAPES : 1;
    int rates = chosen->job == JOB_SWEEP ? SWEEP_RATES : 1;
    if (chosen->job == JOB_LINEAR && as_named) rates = LINEAR_MODELS;
    if (chosen->shape_count) shapes = chosen->shape_count;
    if (chosen->rate_count) rates = chosen->rate_count;
    work->model_count = shapes * rates;
    if (work->model_count > MAX_MODELS)
        return weft_fail(WEFT_EINVAL, "%d shapes at %d rates make %d models; the limit is %d",
                         shapes, rates, work->model_count, MAX_MODELS);
    work->models = weft_gc_alloc(work->model_count * sizeof(model));
    if (!work->models) return WEFT_ENOMEM;

    work->fits_lines = true;
    for (int i = 0; i < work->model_count; i++) {
        model *each = &work->models[i];
        each->net = shape_of(chosen, &work->data, i / rates);
        each->net.classifies = work->data.classes > 0;
        each->rate = is_line(&each->net) ? line_rate(work->steps) : 0.001;
        if (chosen->job == JOB_SWEEP) each->rate = spread_rate(i % rates, SWEEP_RATES);
        if (chosen->job == JOB_MIXED && as_named) each->rate = spread_rate(i, MIXED_SHAPES);
        if (chosen->rate_count) each->rate = chosen->rates[i % rates];
        each->seed = seed_of(work->models, i, chosen->seed);
        work->fits_lines &= is_line(&each->net);
        int error = check_fit(&each->net, &work->data);
        if (!error) error = network_lay_out(&each->net, work->batch);
        if (error) return error;
    }
    return 0;
}

int job_make(job *work, const options *chosen) {
    *work = (job){0};
    int error = load_data(&work->data, chosen);
    if (error) return error;
    int count = work->data.train.count;
    work->batch = smaller(chosen->batch, count);
    work->steps = chosen->job == JOB_LINEAR ? LINEAR_STEPS : count / work->batch;
    if (chosen->steps >= 0) work->steps = chosen->steps;
    error = list_models(work, chosen);
    work->keeps_weights = chosen->save || work->fits_lines;
    return error;
}
