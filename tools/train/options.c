/* The options of `weft train`, and the syntax of their values. Letter case does not matter in a
 * choice, and a list may run over several words. */
#include "tools/train/options.h"
#include "tools/command_line.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STEPS = 1000000000, MAX_BATCH = 1 << 20, MAX_THREADS = 1024 };

const char options_help[] =
    "Usage: weft train [OPTION...]\n"
    "Trains many dense networks at once with Adam. With no options, it runs the linear job.\n"
    "\n"
    "  --job NAME       linear: 100 models of one weight fit a noisy line\n"
    "                   mixed:  32 models, each of another shape, learn Fashion-MNIST\n"
    "                   sweep:  64 models of one shape, each at another rate, do the same\n"
    "  --data PATH      a folder with IDX files named as MNIST's are, or FOLDER/PREFIX for one "
    "set\n"
    "  --layers LIST    a shape, inputs first, such as 784,128,10; may be repeated\n"
    "  --rates LIST     learning rates (default 0.001; linear: 0.3); a model for each shape and "
    "rate\n"
    "  --steps N        updates of each model (default: one pass over the data; linear: 100)\n"
    "  --batch N        samples in each update (default 128)\n"
    "  --seed N         decides the first weights and the order of the samples (default 0)\n"
    "  --threads N      cores to use (default: all); the results do not depend on it\n"
    "  --device NAME    auto (default), cpu or gpu\n"
    "  --json           print the results as JSON\n"
    "  --save FILE      write the weights as safetensors\n";

static const char list_separators[] = ", \t\r\n;[]()";

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && !strncasecmp(text, word, length);
}

static const char *skip_spaces(const char *text) {
    while (isspace((unsigned char)*text)) text++;
    return text;
}

/* Returns the index of `text` in `names`, or a negative error code. */
static int choose(const char *flag, const char *text, const char *const names[3]) {
    const char *word = skip_spaces(text);
    size_t length = strcspn(word, " \t\r\n");
    for (int i = 0; i < 3; i++)
        if (is_word(word, length, names[i]) && !*skip_spaces(word + length)) return i;
    return weft_fail(WEFT_EINVAL, "%s takes %s, %s or %s, not '%s'", flag, names[0], names[1],
                     names[2], text);
}

static int parse_whole(const char *flag, const char *text, uint64_t least, uint64_t most,
                       uint64_t *value) {
    if (parse_whole_number(text, least, most, value)) return 0;
    return weft_fail(WEFT_EINVAL, "%s takes a whole number from %ju to %ju, not '%s'", flag,
                     (uintmax_t)least, (uintmax_t)most, text);
}

static int parse_count(const char *flag, const char *text, int least, int most, int *count) {
    uint64_t value;
    int error = parse_whole(flag, text, least, most, &value);
    if (!error) *count = (int)value;
    return error;
}

/* Adds widths to the latest shape. They may also be joined as in 784-128-10 or 784x128x10. */
static int add_widths(options *chosen, const char *text) {
    network *shape = &chosen->shapes[chosen->shape_count - 1];
    for (const char *at = text; *(at += strspn(at, list_separators));) {
        char *end;
        long width = strtol(at, &end, 10);
        if (width < 1 || width > MAX_WIDTH)
            return weft_fail(WEFT_EINVAL,
                             "--layers takes widths from 1 to %d, such as 784,128,10, not '%s'",
                             MAX_WIDTH, text);
        if (shape->depth == MAX_DEPTH)
            return weft_fail(WEFT_EINVAL, "--layers takes at most %d widths", MAX_DEPTH + 1);
        shape->width[++shape->depth] = (int)width;
        at = end + (*end && strchr("-xX", *end) && isdigit((unsigned char)end[1]));
    }
    return 0;
}

static int add_rates(options *chosen, const char *text) {
    for (const char *at = text; *(at += strspn(at, list_separators));) {
        char *end;
        double rate = strtod(at, &end);
        if (!(rate >= 1e-30 && rate <= 1e30) || !strchr(list_separators, *end))
            return weft_fail(WEFT_EINVAL,
                             "--rates takes numbers from 1e-30 to 1e30, such as 0.001,0.01, "
                             "not '%s'",
                             text);
        if (chosen->rate_count == MAX_MODELS)
            return weft_fail(WEFT_EINVAL, "--rates takes at most %d rates", MAX_MODELS);
        chosen->rates[chosen->rate_count++] = rate;
        at = end;
    }
    return 0;
}

static int parse_layers(options *chosen, const char *text, command_line *line) {
    if (chosen->shape_count == MAX_MODELS)
        return weft_fail(WEFT_EINVAL, "--layers can be given at most %d times", MAX_MODELS);
    network *shape = &chosen->shapes[chosen->shape_count++];
    shape->depth = -1;
    for (; text; text = command_line_next_value(line))
        if (add_widths(chosen, text)) return WEFT_EINVAL;
    if (shape->depth > 0) return 0;
    return weft_fail(WEFT_EINVAL, "--layers needs at least two widths: inputs and outputs");
}

static int parse_rates(options *chosen, const char *text, command_line *line) {
    int before = chosen->rate_count;
    for (; text; text = command_line_next_value(line))
        if (add_rates(chosen, text)) return WEFT_EINVAL;
    return chosen->rate_count > before ? 0 : weft_fail(WEFT_EINVAL, "--rates needs a value");
}

typedef enum {
    JOB,
    DATA,
    LAYERS,
    RATES,
    STEPS,
    BATCH,
    SEED,
    THREADS,
    DEVICE,
    SAVE,
    JSON
} option_id;

static const command_option known[] = {
    [JOB] = {"--job", "a value"},
    [DATA] = {"--data", "a value"},
    [LAYERS] = {"--layers", "a value"},
    [RATES] = {"--rates", "a value"},
    [STEPS] = {"--steps", "a value"},
    [BATCH] = {"--batch", "a value"},
    [SEED] = {"--seed", "a value"},
    [THREADS] = {"--threads", "a value"},
    [DEVICE] = {"--device", "a value"},
    [SAVE] = {"--save", "a value"},
    [JSON] = {"--json"},
    {0},
};

static int parse_option(options *chosen, option_id which, command_line *line) {
    const char *name = known[which].name, *text = line->value;
    int choice = 0;
    if (known[which].needs && !*text) return weft_fail(WEFT_EINVAL, "%s needs a value", name);
    switch (which) {
    case JSON: chosen->json = true; break;
    case LAYERS: return parse_layers(chosen, text, line);
    case RATES: return parse_rates(chosen, text, line);
    case STEPS: return parse_count(name, text, 0, MAX_STEPS, &chosen->steps);
    case BATCH: return parse_count(name, text, 1, MAX_BATCH, &chosen->batch);
    case THREADS: return parse_count(name, text, 1, MAX_THREADS, &chosen->threads);
    case SEED: return parse_whole(name, text, 0, UINT64_MAX, &chosen->seed);
    case DATA: chosen->data = text; break;
    case SAVE: chosen->save = text; break;
    case JOB:
        choice = choose(name, text, (const char *[]){"linear", "mixed", "sweep"});
        chosen->job = choice;
        break;
    case DEVICE:
        choice = choose(name, text, (const char *[]){"auto", "cpu", "gpu"});
        chosen->device = choice;
        break;
    }
    return choice < 0 ? choice : 0;
}

int options_parse(options *chosen, int argc, char **argv) {
    *chosen = (options){.job = JOB_NONE, .steps = -1, .batch = 128, .threads = -1};
    chosen->shapes = calloc(MAX_MODELS, sizeof *chosen->shapes);
    chosen->rates = calloc(MAX_MODELS, sizeof *chosen->rates);
    if (!chosen->shapes || !chosen->rates) return weft_fail(WEFT_ENOMEM, "out of memory");
    command_line line = {argc, argv, known};
    for (int next; !chosen->help && (next = command_line_next(&line)) != COMMAND_LINE_END;) {
        if (next == COMMAND_LINE_HELP)
            chosen->help = true;
        else if (next == COMMAND_LINE_OPERAND)
            return command_line_reject(line.value);
        else if (next == COMMAND_LINE_ERROR || parse_option(chosen, next, &line))
            return WEFT_EINVAL;
    }
    if (chosen->job == JOB_LINEAR && chosen->data)
        return weft_fail(WEFT_EINVAL, "--job linear makes its own data, so it takes no --data");
    if (chosen->job == JOB_NONE && !chosen->data) chosen->job = JOB_LINEAR;
    return 0;
}

void options_free(options *chosen) {
    free(chosen->shapes);
    free(chosen->rates);
}
