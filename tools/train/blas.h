/* OpenBLAS, loaded at run time, for matrix products that each stay on the calling thread. */
#pragma once
#include <cblas.h>

/* Loads OpenBLAS. OPENBLAS_NUM_THREADS and OMP_NUM_THREADS must already be 1, or it starts threads
 * of its own. No other task may be running.
 *
 * On entry `*callers` is how many tasks would like to be in blas_sgemm at once. If OpenBLAS cannot
 * serve that many, `*callers` is lowered, though never below 1, and `*why_fewer` is set to the
 * reason. */
int blas_open(int *callers, const char **why_fewer);

extern __typeof__(cblas_sgemm) *blas_sgemm; /* set by blas_open */
