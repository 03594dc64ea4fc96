/* Prints progress and results. */
#include "tools/train/report.h"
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

/* Whoever finds the line stale redraws it: a task of its own might never get a core. */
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

/* Orders the numbers of models by accuracy, then by loss, with those that diverged last. */
static int compare_models(const void *left, const void *right, void *models) {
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
               first_weight(&each->net, each->seed, 0, 0));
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
    qsort_r(order, count, sizeof *order, compare_models, work->models);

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

/* With as many digits as it takes to read it back. JSON has no NaN or infinity. */
static void print_number(double value) {
    char text[32] = "null";
    for (int digits = 15; digits <= 17 && isfinite(value); digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    fputs(text, stdout);
}

static void print_member(const char *name, double value) {
    printf(", \"%s\": ", name);
    print_number(value);
}

static void print_line_members(line fit) {
    print_member("slope", fit.slope);
    print_member("intercept", fit.intercept);
}

void report_json(const job *work, const summary *run) {
    printf("{\"device\": \"%s\"", run->card ? "gpu" : "cpu");
    print_member("seconds", run->seconds);
    print_member("setup_seconds", run->setup_seconds);
    if (work->fits_lines) {
        line best = line_least_squares(&work->data.test);
        printf(", \"least_squares\": {\"loss\": ");
        print_number(line_loss(best, &work->data.test));
        print_line_members(best);
        putchar('}');
    }
    printf(", \"models\": [");
    for (int i = 0; i < work->model_count; i++) {
        const model *each = &work->models[i];
        char text[SHAPE_TEXT_SIZE];
        printf("%s\n  {\"layers\": [%s]", i ? "," : "", network_shape(&each->net, text));
        print_member("rate", each->rate);
        print_member("loss", loss_of(work, each));
        print_member("accuracy", accuracy_of(work, each));
        if (work->fits_lines) print_line_members(line_of(each));
        putchar('}');
    }
    puts("\n]}");
}
