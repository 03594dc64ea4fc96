/* The processes that mpirun or srun has started on one job. Otherwise there is one rank, and these
 * calls do nothing. Only the main thread makes them. */
#pragma once
#include "tools/train/job.h"

/* Joining starts threads of MPI's, and may bind the process, so it comes before Weft starts. */
int ranks_join(void);
void ranks_leave(void);

int ranks_count(void);
bool ranks_is_first(void); /* the one that prints and saves */

/* Those from first up to end. */
typedef struct share {
    int first, end;
} share;

/* This rank's groups, where group i is the models from starts[i] up to starts[i + 1]. */
share ranks_share(const job *work, const int *starts, int group_count);

/* ---- Every rank calls these, in the same order, and each waits for the others. ---- */

bool ranks_any(bool value);

/* Gives all of them the error and the cause of the lowest one that has failed, if any has. */
int ranks_agree(int error);

/* Fails unless all have the same data, models and options. */
int ranks_compare(const job *work, const options *chosen);

/* Brings every rank's trained models to the first. If this one has failed to train its own, the
 * others are not left to finish: it says why and ends them all. */
int ranks_gather(job *work, share models, int error);
