/* Prints progress and results. */
#include "tools/train/report.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REDRAW_NANOSECONDS = 100000000, TABLE_ROWS = 10 };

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
    if (!isfinite(each->score.loss))
        printf("  %9s\n", "diverged");
    else if (work->data.classes)
        printf("  %#9.4g  %8.4f\n", loss_of(work, each), accuracy_of(work, each));
    else
        printf("  %#9.4g\n", loss_of(work, each));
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
    printf("model  %-*s  %9s  %9s%s\n", width, "layers", "rate", "loss",
           work->data.classes ? "  accuracy" : "");
    for (int i = 0; i < shown; i++) print_row(work, order[i], width);
    if (shown < count) printf("These are the best %d; --json lists all.\n", shown);
    printf("Trained %d model%s for %d step%s on the %s", count, count == 1 ? "" : "s", work->steps,
           work->steps == 1 ? "" : "s", run->card ? run->card : "CPU");
    if (run->ranks > 1) printf(" with %d ranks", run->ranks);
    printf(" in %.4f s, after %.2f s of set-up.\n", run->seconds, run->setup_seconds);
}

/* With as many digits as it takes to read it back. JSON has no NaN or infinity. */
static void print_member(const char *name, double value) {
    char text[32] = "null";
    for (int digits = 15; digits <= 17 && isfinite(value); digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    printf(", \"%s\": %s", name, text);
}

void report_json(const job *work, const summary *run) {
    printf("{\"device\": \"%s\"", run->card ? "gpu" : "cpu");
    print_member("seconds", run->seconds);
    print_member("setup_seconds", run->setup_seconds);
    printf(", \"models\": [");
    for (int i = 0; i < work->model_count; i++) {
        const model *each = &work->models[i];
        char text[SHAPE_TEXT_SIZE];
        printf("%s\n  {\"layers\": [%s]", i ? "," : "", network_shape(&each->net, text));
        print_member("rate", each->rate);
        print_member("loss", loss_of(work, each));
        print_member("accuracy", accuracy_of(work, each));
        putchar('}');
    }
    puts("\n]}");
}
