/* What `weft train` prints: a progress bar while it trains, and then the results as a table or as
 * JSON. For the linear job, both also give the exact least-squares line. */
#include "tools/train/report.h"
#include <float.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REDRAW_NANOSECONDS = 100000000, TABLE_ROWS = 10 };

/* ---- Lines. ---- */

/* A model of shape 1,1 is a line. Its best fit has a closed form, to compare training with. */
typedef struct line {
    double slope, intercept;
} line;

static double x_of(const samples *points, int index) { return sample_at(points, index)[0]; }

static double y_of(const samples *points, int index) { return sample_at(points, index)[padded(1)]; }

/* The model must be trained, and its job must keep the weights. */
static line line_of(const model *trained) {
    return (line){trained->weights[0], trained->weights[1]};
}

static line line_least_squares(const samples *points) {
    double mean_x = 0, mean_y = 0, variance = 0, covariance = 0;
    for (int i = 0; i < points->count; i++) {
        mean_x += x_of(points, i) / points->count;
        mean_y += y_of(points, i) / points->count;
    }
    for (int i = 0; i < points->count; i++) {
        double dx = x_of(points, i) - mean_x;
        variance += dx * dx;
        covariance += dx * (y_of(points, i) - mean_y);
    }
    double slope = covariance / variance;
    return (line){slope, mean_y - slope * mean_x};
}

/* The mean squared error. */
static double line_loss(line fit, const samples *points) {
    double sum = 0;
    for (int i = 0; i < points->count; i++)
        sum += pow(fit.slope * x_of(points, i) + fit.intercept - y_of(points, i), 2);
    return sum / points->count;
}

/* The largest gap between two lines for x from 0 to 1. */
static double line_distance(line a, line b) {
    double at_zero = a.intercept - b.intercept;
    return fmax(fabs(at_zero), fabs(at_zero + a.slope - b.slope));
}

/* ---- Progress. ---- */

static struct {
    int64_t total; /* 0 while nothing is shown */
    _Atomic int64_t done;
    _Atomic uint64_t next_redraw;
} progress;

void progress_begin(const job *work) {
    if (isatty(STDERR_FILENO)) progress.total = (int64_t)work->steps * work->model_count;
}

/* Whichever caller finds the bar stale redraws it. A separate task for the bar might never get a
 * core. */
void progress_add(int64_t steps) {
    if (!progress.total) return;
    progress.done += steps;
    uint64_t due = progress.next_redraw, now = weft_now();
    if (now < due ||
        !atomic_compare_exchange_strong(&progress.next_redraw, &due, now + REDRAW_NANOSECONDS))
        return;
    int percent = (int)(100 * progress.done / progress.total);
    fprintf(stderr, "\rtraining [%-25.*s] %3d%%", percent / 4, "#########################",
            percent);
}

void progress_end(void) {
    if (progress.total) fprintf(stderr, "\r%41s\r", "");
    progress.total = 0;
}

/* ---- The table. ---- */

static double loss_of(const job *work, const model *trained) {
    return trained->score.loss / work->data.test.count;
}

static double accuracy_of(const job *work, const model *trained) {
    return work->data.classes ? trained->score.correct / work->data.test.count : NAN;
}

static const model *sorted_models; /* for compare_models, since qsort passes no context */

/* Orders model indexes by accuracy, then by loss, with diverged models last. */
static int compare_models(const void *left, const void *right) {
    const model *models = sorted_models;
    int i = *(const int *)left, j = *(const int *)right;
    tally a = ((model *)models)[i].score, b = ((model *)models)[j].score;
    if (!isfinite(a.loss) != !isfinite(b.loss)) return isfinite(a.loss) ? -1 : 1;
    if (a.correct != b.correct) return a.correct > b.correct ? -1 : 1;
    if (a.loss < b.loss) return -1;
    return a.loss > b.loss ? 1 : i - j;
}

static void print_row(const job *work, int number, int layers_width) {
    const model *each = &work->models[number];
    char text[SHAPE_TEXT_SIZE];
    printf("%5d  %-*s  %9.3g", number, layers_width, network_shape(&each->net, text), each->rate);
    if (!isfinite(each->score.loss)) {
        printf("  %9s\n", "diverged");
        return;
    }
    printf("  %#9.4g", loss_of(work, each));
    if (work->data.classes) printf("  %8.4f", accuracy_of(work, each));
    if (work->fits_lines) {
        line fit = line_of(each);
        printf("  %8.4f  %9.4f  %11.4f", fit.slope, fit.intercept,
               first_weight(first_bound(&each->net, 0), each->seed, 0));
    }
    putchar('\n');
}

/* A last row with the exact answer, and how near to it the worst model came. */
static void print_least_squares(const job *work) {
    line best = line_least_squares(&work->data.test);
    printf("%-24s  %#9.4g  %8.4f  %9.4f\n", "least squares", line_loss(best, &work->data.test),
           best.slope, best.intercept);
    double farthest = 0;
    for (const model *each = work->models; each < work->models + work->model_count; each++) {
        if (!isfinite(each->score.loss)) return;
        farthest = fmax(farthest, line_distance(line_of(each), best));
    }
    printf("No model's line is more than %.2g from the least-squares line.\n", farthest);
}

void report_table(const job *work, const summary *run) {
    int count = work->model_count, shown = smaller(count, TABLE_ROWS), order[MAX_MODELS] = {0};
    for (int i = 0; i < count; i++) order[i] = i;
    sorted_models = work->models;
    qsort(order, count, sizeof *order, compare_models);

    int width = (int)strlen("layers");
    for (int i = 0; i < shown; i++) {
        char text[SHAPE_TEXT_SIZE];
        int length = (int)strlen(network_shape(&work->models[order[i]].net, text));
        if (length > width) width = length;
    }
    printf("model  %-*s  %9s  %9s%s%s\n", width, "layers", "rate", "loss",
           work->data.classes ? "  accuracy" : "",
           work->fits_lines ? "     slope  intercept  first slope" : "");
    for (int i = 0; i < shown; i++) print_row(work, order[i], width);
    if (work->fits_lines) print_least_squares(work);
    if (shown < count) printf("These are the best %d; --json lists all.\n", shown);
    printf("Trained %d model%s for %d step%s on the %s", count, count == 1 ? "" : "s", work->steps,
           work->steps == 1 ? "" : "s", run->card ? run->card : "CPU");
    if (run->ranks > 1) printf(" with %d ranks", run->ranks);
    printf(" in %.4f s, after %.2f s of set-up.\n", run->seconds, run->setup_seconds);
}

/* ---- JSON. ---- */

/* JSON has no NaN or infinity, so those become null. */
static json_t *real_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

/* The functions that build JSON return NULL when memory runs out. Jansson passes a NULL on. */
static json_t *with_line(json_t *object, line fit) {
    if (!json_object_set_new(object, "slope", real_or_null(fit.slope)) &&
        !json_object_set_new(object, "intercept", real_or_null(fit.intercept)))
        return object;
    json_decref(object);
    return NULL;
}

static json_t *model_json(const job *work, const model *each) {
    json_t *layers = json_array();
    for (int i = 0; i <= each->net.depth; i++) {
        if (json_array_append_new(layers, json_integer(each->net.width[i])) == 0) continue;
        json_decref(layers);
        return NULL;
    }
    json_t *object = json_pack("{so so so so}", "layers", layers, "rate", real_or_null(each->rate),
                               "loss", real_or_null(loss_of(work, each)), "accuracy",
                               real_or_null(accuracy_of(work, each)));
    return work->fits_lines ? with_line(object, line_of(each)) : object;
}

/* All of the report but its models. */
static json_t *summary_json(const job *work, const summary *run) {
    json_t *object =
        json_pack("{ss so so}", "device", run->card ? "gpu" : "cpu", "seconds",
                  real_or_null(run->seconds), "setup_seconds", real_or_null(run->setup_seconds));
    if (!work->fits_lines) return object;
    line best = line_least_squares(&work->data.test);
    json_t *exact = json_pack("{so}", "loss", real_or_null(line_loss(best, &work->data.test)));
    if (!json_object_set_new(object, "least_squares", with_line(exact, best))) return object;
    json_decref(object);
    return NULL;
}

/* The fewest digits, from 15, with which a real reads back the same. With Jansson's default of 17 a
 * rate of 0.3 would be shown as 0.29999999999999999. */
static int digits_for(const json_t *value) {
    for (int digits = DBL_DIG; json_is_real(value) && digits < DBL_DECIMAL_DIG; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, json_real_value(value));
        if (strtod(text, NULL) == json_real_value(value)) return digits;
    }
    return DBL_DECIMAL_DIG;
}

/* Prints an object's members between two texts, and releases the object. Jansson takes one
 * precision for each call, so the values are dumped one by one. */
static int print_members(const char *before, json_t *object, const char *after) {
    if (!object) return weft_fail(WEFT_ENOMEM, "out of memory for the JSON report");
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        printf("%s\"%s\": ", before, key);
        json_dumpf(value, stdout,
                   JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(digits_for(value)));
        before = ", ";
    }
    fputs(after, stdout);
    json_decref(object);
    return 0;
}

/* The summary has the first line and each model a line of its own, for grep and diff. */
int report_json(const job *work, const summary *run) {
    int error = print_members("{", summary_json(work, run), ", \"models\": [");
    for (int i = 0; i < work->model_count && !error; i++)
        error = print_members(i ? ",\n  {" : "\n  {", model_json(work, &work->models[i]), "}");
    if (!error) puts("\n]}");
    return error;
}
