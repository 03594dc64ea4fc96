/* The processes that mpirun or srun has started on one job. Otherwise there is one rank, and these
 * calls do nothing. Only the main thread makes them. */
#pragma once
#include "tools/train/job.h"

/* Joining starts threads of MPI's, and may bind the process, so it comes before Weft starts. */
int ranks_join(void);
void ranks_leave(void);

int ranks_count(void);
bool ranks_is_first(void); /* rank 0, which prints and saves */

/* A range of groups or of models: from `first` up to, but not including, `end`. */
typedef struct share {
    int first, end;
} share;

/* Collective: this rank's models, which are whole groups of rank 0's. Group i has the models from
 * starts[i] up to starts[i + 1]. Other ranks' `starts` are overwritten, since their cards may
 * differ. */
share ranks_share(const job *work, int *starts);

/* ---- Every rank calls these, in the same order, and each waits for the others. ---- */

bool ranks_any(bool value);

/* If any rank passes an error, every rank returns the error and the cause of the lowest such
 * rank. */
int ranks_agree(int error);

/* Fails unless all ranks have the same data, models and options. */
int ranks_compare(const job *work, const options *chosen);

/* Sends every rank's trained models to rank 0. A rank that passes an `error` prints the cause and
 * aborts all ranks, without waiting for the others to finish training. */
int ranks_gather(job *work, share models, int error);
