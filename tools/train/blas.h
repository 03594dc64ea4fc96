/* OpenBLAS, loaded at run time, for matrix products that each stay on the calling thread. */
#pragma once
#include <cblas.h>

/* Loads the library. Its own threads stay away only if OPENBLAS_NUM_THREADS and OMP_NUM_THREADS are
 * 1 by then. No other task may be at work meanwhile.
 *
 * `callers` is how many tasks would like to be in blas_sgemm at once. It is lowered to how many may
 * be, which is at least 1, and `why_fewer` is then set to the reason. */
int blas_open(int *callers, const char **why_fewer);

extern __typeof__(cblas_sgemm) *blas_sgemm; /* set by blas_open */
