/* OpenMP (libgomp with gcc, libomp with clang). Usage: openmp WORKLOAD SIZE THREADS */
#include "kernels.h"
#include "timing.h"
#include <omp.h>
#include <stdlib.h>
#include <string.h>

static long fib(long n) {
    if (n < 2) return n;
    long a, b;
#pragma omp task shared(a)
    a = fib(n - 1);
    b = fib(n - 2);
#pragma omp taskwait
    return a + b;
}

static long fib_root(long n) {
    long result = 0;
#pragma omp parallel
#pragma omp single
    result = fib(n);
    return result;
}

static long launch(long rounds) {
    static long cells[LAUNCH_WIDTH];
    for (long r = 0; r < rounds; r++) {
#pragma omp parallel for schedule(static)
        for (long i = 0; i < LAUNCH_WIDTH; i++) cells[i] += i;
    }
    return cells[LAUNCH_WIDTH - 1];
}

static long mandel(long n) {
    long sum = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : sum)
    for (long row = 0; row < n; row++) sum += mandel_row(row, n);
    return sum;
}

static long relax(long rows) {
    stencil grids = stencil_new(rows);
#pragma omp parallel for schedule(static)
    for (long row = 0; row < rows; row++) stencil_fill(&grids, row);
    for (int sweep = 0; sweep < STENCIL_SWEEPS; sweep++) {
#pragma omp parallel for schedule(static)
        for (long row = 0; row < rows; row++) stencil_relax(&grids, row);
        stencil_swap(&grids);
    }
    long sum = 0;
#pragma omp parallel for schedule(static) reduction(+ : sum)
    for (long row = 0; row < rows; row++) sum += stencil_sum(&grids, row);
    stencil_free(&grids);
    return sum;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    long size = atol(argv[2]);
    omp_set_num_threads(atoi(argv[3]));
    fib_root(15);
    double start = now();
    if (!strcmp(argv[1], "fib"))
        report(argv[1], start, fib_root(size));
    else if (!strcmp(argv[1], "launch"))
        report(argv[1], start, launch(size));
    else if (!strcmp(argv[1], "mandel"))
        report(argv[1], start, mandel(size));
    else if (!strcmp(argv[1], "stencil"))
        report(argv[1], start, relax(size));
    else
        return 2;
}
