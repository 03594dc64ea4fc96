/* Training on the CPU: each model on one thread, with OpenBLAS for the matrix products. */
#pragma once
#include "tools/train/job.h"

/* Loads OpenBLAS. Its pool of threads stays away only if OPENBLAS_NUM_THREADS is 1 by then. */
int cpu_open(void);

int cpu_train(const job *work, model *trained);

/* Scores count samples, and sets the state's gradient to that of their mean loss. */
tally cpu_differentiate(const network *net, float *state, const float *batch, int count);
