/* OpenBLAS, loaded at run time, for matrix products that each stay on the calling thread. */
#pragma once

/* From cblas.h, so that building needs no OpenBLAS. */
enum { CblasRowMajor = 101 };
typedef enum CBLAS_TRANSPOSE { CblasNoTrans = 111, CblasTrans } CBLAS_TRANSPOSE;
typedef void cblas_sgemm(int order, CBLAS_TRANSPOSE a_order, CBLAS_TRANSPOSE b_order, int m, int n,
                         int k, float alpha, const float *a, int a_stride, const float *b,
                         int b_stride, float beta, float *c, int c_stride);

/* Loads OpenBLAS. OPENBLAS_NUM_THREADS and OMP_NUM_THREADS must already be 1, or it starts threads
 * of its own. No other task may be running.
 *
 * On entry `*callers` is how many tasks would like to be in blas_sgemm at once. If OpenBLAS cannot
 * serve that many, `*callers` is lowered, though never below 1, and `*why_fewer` is set to the
 * reason. */
int blas_open(int *callers, const char **why_fewer);

extern cblas_sgemm *blas_sgemm; /* set by blas_open */
