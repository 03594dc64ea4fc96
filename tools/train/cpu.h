/* Training on the CPU: each model on one thread, with OpenBLAS for the matrix products. blas_open
 * comes first, and says how many tasks may be in these functions at once. */
#pragma once
#include "tools/train/job.h"

int cpu_train(const job *work, model *trained);

/* Scores count samples, and sets the state's gradient to that of their mean loss. */
tally cpu_differentiate(const network *net, float *state, const float *batch, int count);
