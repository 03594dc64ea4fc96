/* `weft train`: trains many small networks in one parallel loop.
 *
 * The options become a job (job.c), which is the data and a list of models. The models
 * form groups, and each iteration of the loop trains one group, on the GPU (gpu.c) or on the CPU
 * (cpu.c). Under mpirun each process, or rank, takes a share of the groups (ranks.c). Rank 0 then
 * saves the weights (save.c) and prints the results (report.c). */
#include "tools/command.h"
#include "tools/train/blas.h"
#include "tools/train/cpu.h"
#include "tools/train/gpu.h"
#include "tools/train/ranks.h"
#include "tools/train/report.h"
#include "tools/train/save.h"
#include "tools/train/system.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_ON_GPU = 128,      /* groups under way at once */
    WORKSPACES = 64 << 20, /* cuBLAS's, at most, for a group's task and its graph */
    STAGE_STACK = 8 << 20, /* the size of a stack on which stolen iterations run */
};

typedef struct trainer {
    const options *chosen;
    job work;
    weft_gpu_info card;
    bool on_gpu;
    /* This rank's group i, the work of one iteration, is the models from starts[i] up to
     * starts[i + 1]. */
    int starts[MAX_MODELS + 1], group_count;
    int at_once; /* the most groups that the device can have under way */
} trainer;

/* Each stage of the command runs as a named task, so that a trace shows the name on the stage and
 * on the iterations of its loops. */
typedef struct stage {
    int (*fn)(trainer *self);
    trainer *owner;
    int error;
    char *cause;
} stage;

static void *run_stage(void *arg) {
    stage *self = arg;
    self->error = self->fn(self->owner);
    if (self->error) self->cause = strdup(weft_last_error());
    return NULL;
}

static int spawn_named(weft_task **task, const char *name, void *(*fn)(void *), void *arg) {
    return weft_spawn_with(task, fn, arg,
                           &(weft_task_options){sizeof(weft_task_options), name, STAGE_STACK});
}

static int do_stage(trainer *owner, const char *name, int (*fn)(trainer *self)) {
    stage self = {fn, owner};
    weft_task *task;
    int error = spawn_named(&task, name, run_stage, &self);
    if (!error) error = weft_wait(task, NULL);
    if (self.error) error = weft_fail(self.error, "%s", self.cause ? self.cause : name);
    free(self.cause);
    return error;
}

static int train_groups(int64_t begin, int64_t end, void *arg) {
    trainer *self = arg;
    int error = 0;
    for (int64_t i = begin; i < end && !error; i++) {
        model *first = &self->work.models[self->starts[i]];
        int count = self->starts[i + 1] - self->starts[i];
        error = self->on_gpu ? gpu_train(&self->work, first, count) : cpu_train(&self->work, first);
    }
    return error;
}

/* The groups depend only on the job and the card, so the results cannot depend on the number of
 * threads or ranks. */
static void form_groups(trainer *self, share models) {
    self->group_count = 0;
    for (int first = self->starts[0] = models.first; first < models.end;
         self->starts[++self->group_count] = first)
        first += self->on_gpu ? gpu_group_size(&self->work, first, models.end) : 1;
}

static void share_out(trainer *self) {
    form_groups(self, (share){0, self->work.model_count});
    form_groups(self, ranks_share(&self->work, self->starts));
}

static size_t bytes_of_largest_group(const trainer *self) {
    size_t largest = 1;
    for (const int *start = self->starts; start < self->starts + self->group_count; start++) {
        size_t bytes = self->on_gpu ? WORKSPACES : 0;
        for (int i = start[0]; i < start[1]; i++)
            bytes += network_footprint(&self->work.models[i].net) * sizeof(float);
        if (bytes > largest) largest = bytes;
    }
    return largest;
}

static int train_all(trainer *self) {
    size_t memory = system_physical_memory();
    if (self->on_gpu) memory = self->card.memory;
    size_t fit = 1 + memory / 4 / bytes_of_largest_group(self);
    int limit = fit < (size_t)self->at_once ? (int)fit : self->at_once;
    /* A loop with a limit spreads over the threads more slowly, so the limit is set only if there
     * are more groups than it allows. */
    weft_loop_options bounded = {sizeof bounded};
    if (limit < self->group_count) bounded.limit = limit;
    return weft_for_with(0, self->group_count, train_groups, self, &bounded);
}

/* CUDA loads each of cuBLAS's kernels when it is first used. One step of every model gets that
 * done, and shows whether the GPU can take the job while there is still time to fall back. */
static int rehearse(trainer *self) {
    job real = self->work;
    self->work.steps = 1;
    self->work.keeps_weights = false;
    int error = train_all(self);
    self->work = real;
    return error;
}

static void *open_gpu(void *unused) {
    weft_gpu_available();
    return unused;
}

static int read_data(trainer *self) { return job_make(&self->work, self->chosen); }
static int prepare_gpu(trainer *self) { return gpu_prepare(&self->work, &self->card); }

static int set_up_gpu(trainer *self) {
    self->on_gpu = true;
    self->at_once = MAX_ON_GPU;
    int error = ranks_agree(do_stage(self, "compile and upload", prepare_gpu));
    if (error) return error;
    share_out(self);
    return ranks_agree(do_stage(self, "rehearse", rehearse));
}

static int set_up_cpu(trainer *self) {
    self->on_gpu = false;
    share_out(self);
    int64_t threads;
    int error = weft_stat("sched.threads", &threads);
    if (error) return error;
    self->at_once = smaller((int)threads, self->work.model_count);
    const char *why_fewer = NULL;
    error = blas_open(&self->at_once, &why_fewer);
    if (!error && why_fewer && ranks_is_first())
        fprintf(stderr, "weft train: training %d model%s at a time: %s\n", self->at_once,
                self->at_once == 1 ? "" : "s", why_fewer);
    return error;
}

static int set_up(trainer *self) {
    /* Opening the GPU and reading the data both take a while, so they go side by side. */
    device_name device = self->chosen->device;
    weft_task *opener = NULL;
    int error = device == DEVICE_CPU ? 0 : spawn_named(&opener, "open the GPU", open_gpu, NULL);
    if (!error) error = do_stage(self, "read the data", read_data);
    if (opener) weft_wait(opener, NULL);
    error = ranks_agree(error);
    if (!error) error = ranks_compare(&self->work, self->chosen);
    if (error) return error;
    if (device == DEVICE_CPU) return ranks_agree(set_up_cpu(self));

    /* The two devices' results differ, so if one rank falls back, all do. */
    error = set_up_gpu(self);
    if (!error) return 0;
    const char *why = weft_last_error();
    if (device == DEVICE_GPU) return weft_fail(error, "cannot train on the GPU: %s", why);
    if (ranks_is_first())
        fprintf(stderr, "weft train: training on the CPU: %.*s\n", (int)strcspn(why, "\n"), why);
    return ranks_agree(set_up_cpu(self));
}

/* The environment is safe to change only while there is one thread. */
static void prepare_process(void) {
    setenv("OPENBLAS_NUM_THREADS", "1", true);
    setenv("OMP_NUM_THREADS", "1", true);
    /* How many streams can run at once. CUDA's default of 8 leaves the GPU idle, and 32 take too
     * long to open. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", false);
    system_survive_size_limit();
}

static int configure(const options *chosen) {
    if (chosen->threads < 0) return 0;
    char text[16];
    snprintf(text, sizeof text, "%d", chosen->threads);
    return weft_configure("threads", text);
}

/* Saves before printing, since printing to a closed pipe ends the process. The results are printed
 * even if saving fails. */
static int deliver(const trainer *self, const summary *result) {
    int error = self->chosen->save ? save_weights(&self->work, self->chosen->save) : 0;
    if (!self->chosen->json)
        report_table(&self->work, result);
    else if (report_json(&self->work, result))
        return WEFT_ENOMEM;
    return error;
}

static int run(const options *chosen) {
    uint64_t start = weft_now();
    trainer self = {chosen};
    int error = configure(chosen);
    if (!error && chosen->save && ranks_is_first()) error = save_check(chosen->save);
    error = ranks_agree(error ? error : weft_init());
    if (!error) error = set_up(&self);
    if (error) return error;

    uint64_t ready = weft_now();
    progress_begin(&self.work);
    error = do_stage(&self, "train", train_all);
    share models = {self.starts[0], self.starts[self.group_count]};
    error = ranks_gather(&self.work, models, error);
    summary result = {self.on_gpu ? self.card.name : NULL, (double)(weft_now() - ready) / 1e9,
                      (double)(ready - start) / 1e9, ranks_count()};
    progress_end();
    if (error) return error;
    return ranks_agree(ranks_is_first() ? deliver(&self, &result) : 0);
}

static int follow(options *chosen, int argc, char **argv) {
    if (ranks_agree(options_parse(chosen, argc, argv))) return EXIT_USAGE;
    if (!ranks_any(chosen->help)) return run(chosen) ? EXIT_FAILURE : EXIT_SUCCESS;
    if (ranks_is_first()) fputs(options_help, stdout);
    return EXIT_SUCCESS;
}

int train_command(int argc, char **argv) {
    prepare_process();
    options chosen = {0};
    int status = ranks_join() ? EXIT_FAILURE : follow(&chosen, argc, argv);
    if (status && ranks_is_first()) fprintf(stderr, "weft train: %s\n", weft_last_error());
    ranks_leave();
    options_free(&chosen);
    return status;
}
