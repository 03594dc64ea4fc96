/* Shares a job among MPI ranks. Each rank reads the data and lists all the models itself, and
 * trains a contiguous share of them, so only results and errors are sent. MPI is in a module
 * (transport.h), which is loaded only if a launcher's variables show that there are several
 * ranks. */
#include "tools/train/ranks.h"
#include "tools/train/system.h"
#include "tools/train/transport.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

/* ---- Detecting the launcher. ---- */

/* Reads the variables that launchers set:
 *
 *   Open MPI's mpirun                  OMPI_COMM_WORLD_RANK, OMPI_COMM_WORLD_SIZE, PMIX_RANK
 *   MPICH's mpirun, srun --mpi=pmi2    PMI_SIZE
 *   srun --mpi=pmix                    PMIX_RANK; PMIx has no variable for the size
 *   any srun                           SLURM_STEP_NUM_TASKS
 *
 * Slurm's count alone means nothing: under --mpi=none the tasks cannot reach each other. */

static long count_in(const char *variable) {
    const char *text = getenv(variable);
    long count = text ? strtol(text, NULL, 10) : 1;
    return count > 1 ? count : 1;
}

/* The shell of `srun -n 4 --pty bash` hands rank 0's variables to every command that is typed into
 * it, though no other rank runs that command. The tasks of a further srun inherit SLURM_PTY_PORT,
 * but have no terminal. */
static bool is_in_interactive_shell(void) {
    return getenv("SLURM_PTY_PORT") && system_is_shell_job();
}

/* How many processes the launcher has started as one MPI job, by its environment variables. It is
 * 1 if there is no such job. MPI itself is not asked, since loading it takes time and may fail. */
static long launcher_rank_count(void) {
    /* Under mpirun in a Slurm job, Slurm's count is that of mpirun's daemons. */
    if (getenv("OMPI_COMM_WORLD_RANK")) return count_in("OMPI_COMM_WORLD_SIZE");
    /* MPICH's mpirun may be typed into that shell too, and it sets MPI_LOCALRANKID. */
    if (!getenv("MPI_LOCALRANKID") && is_in_interactive_shell()) return 1;
    if (getenv("PMI_SIZE")) return count_in("PMI_SIZE");
    return getenv("PMIX_RANK") ? count_in("SLURM_STEP_NUM_TASKS") : 1;
}

/* ---- Joining and leaving. ---- */

static const transport *mpi; /* NULL while alone */
static int rank, count = 1;

int ranks_join(void) {
    long launched = launcher_rank_count();
    if (launched <= 1) return 0;
    void *module = dlopen(mpi_module, RTLD_NOW | RTLD_GLOBAL);
    if (module) mpi = dlsym(module, "weft_train_transport");
    if (!mpi)
        return weft_fail(WEFT_ENOTSUP, "running as %ld ranks needs a weft built with MPI: %s",
                         launched, dlerror());
    mpi->open(&rank, &count);
    if (count == launched) return 0;
    return weft_fail(WEFT_ENOTSUP,
                     "%ld ranks were started, but MPI sees %d; use the mpirun of the MPI that "
                     "weft was built with, or the --mpi option of srun that suits it",
                     launched, count);
}

/* Once a rank has exited with a failure, mpirun may kill the others at any time. */
void ranks_leave(void) {
    if (!mpi) return;
    fflush(stdout);
    mpi->close();
}

int ranks_count(void) { return count; }

bool ranks_is_first(void) { return rank == 0; }

/* ---- Splitting. ---- */

static int64_t cost_of(const job *work, int first, int end) {
    int64_t cost = 0;
    for (int i = first; i < end; i++) cost += work->models[i].net.weight_count;
    return cost;
}

/* Lays the groups end to end by cost, and cuts the total into equal intervals, one for each rank. A
 * group goes to the rank whose interval contains the group's midpoint. */
share ranks_share(const job *work, int *starts) {
    if (mpi) mpi->broadcast(starts, (work->model_count + 1) * (int)sizeof *starts, 0);
    int64_t total = cost_of(work, 0, work->model_count), before = 0;
    share models = {0, 0};
    for (const int *start = starts; before < total; start++) {
        int64_t cost = cost_of(work, start[0], start[1]),
                owner = (before + cost / 2) * count / total;
        if (owner < rank) models.first = start[1];
        if (owner <= rank) models.end = start[1];
        before += cost;
    }
    return models;
}

/* ---- Agreeing. ---- */

bool ranks_any(bool value) { return mpi ? mpi->lowest(!value) == 0 : value; }

int ranks_agree(int error) {
    if (!mpi) return error;
    int failed = mpi->lowest(error ? rank : count);
    if (failed == count) return 0;
    struct {
        int error;
        char cause[4096];
    } failure = {error};
    snprintf(failure.cause, sizeof failure.cause, "%s", weft_last_error());
    mpi->broadcast(&failure, sizeof failure, failed);
    return weft_fail(failure.error, "rank %d: %s", failed, failure.cause);
}

static uLong add_bytes(uLong sum, const void *data, size_t size) {
    return crc32_z(sum, data, size);
}

static uLong add_samples(uLong sum, const samples *set) {
    return add_bytes(sum, set->rows, (size_t)set->count * sample_size(set->inputs) * sizeof(float));
}

static int compare(uLong sum, const char *what) {
    uLong first = sum;
    mpi->broadcast(&first, sizeof first, 0);
    return ranks_agree(sum == first ? 0 : weft_fail(WEFT_EINVAL, "its %s from rank 0's", what));
}

int ranks_compare(const job *work, const options *chosen) {
    if (!mpi) return 0;
    uint64_t choices[] = {work->steps, work->batch, !chosen->save, chosen->device};
    uLong sum = add_bytes(0, choices, sizeof choices);
    for (const model *each = work->models; each < work->models + work->model_count; each++) {
        sum = add_bytes(sum, each->net.width, sizeof each->net.width);
        sum = add_bytes(sum, &each->rate, sizeof each->rate);
    }
    /* A different seed changes the data's order, and data of another size changes the default
     * options. So the seed is compared first and the options last, and the error names the root
     * cause. */
    uLong data = add_samples(add_samples(0, &work->data.train), &work->data.test);
    int error = compare(chosen->seed, "--seed differs");
    if (!error) error = compare(data, "data differs");
    return error ? error : compare(sum, "options differ");
}

/* ---- Gathering. ---- */

static int weights_size(const model *each) { return each->net.weight_count * (int)sizeof(float); }

static void send_models(const job *work, share models) {
    mpi->send(&models, sizeof models, 0);
    for (model *each = work->models + models.first; each < work->models + models.end; each++) {
        mpi->send(&each->score, sizeof each->score, 0);
        if (work->keeps_weights) mpi->send(each->weights, weights_size(each), 0);
    }
}

static int receive_models(job *work, int from) {
    share models;
    mpi->receive(&models, sizeof models, from);
    for (model *each = work->models + models.first; each < work->models + models.end; each++) {
        mpi->receive(&each->score, sizeof each->score, from);
        if (!work->keeps_weights) continue;
        each->weights = weft_gc_alloc_data(weights_size(each));
        if (!each->weights) return WEFT_ENOMEM;
        mpi->receive(each->weights, weights_size(each), from);
    }
    return 0;
}

static void end_all_if(int error) {
    if (!error) return;
    fprintf(stderr, "weft train: rank %d: %s\n", rank, weft_last_error());
    mpi->abort(EXIT_FAILURE);
}

int ranks_gather(job *work, share models, int error) {
    if (!mpi) return error;
    end_all_if(error);
    mpi->lowest(0); /* waits for the slowest, without spinning */
    if (rank > 0) send_models(work, models);
    for (int from = 1; rank == 0 && from < count; from++) end_all_if(receive_models(work, from));
    return 0;
}
