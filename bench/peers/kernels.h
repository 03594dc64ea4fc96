/* Loop bodies shared by weft-bench and the C and C++ peers. */
#pragma once
#include <err.h>
#include <stdlib.h>

enum { LAUNCH_WIDTH = 1024, MANDEL_LIMIT = 1000, STENCIL_WIDTH = 1024, STENCIL_SWEEPS = 32 };

/* Iterations spent on one row of an n x n image. Rows differ in cost by orders of magnitude. */
static inline long mandel_row(long row, long n) {
    long total = 0;
    for (long col = 0; col < n; col++) {
        double cr = -2.0 + 2.5 * (double)col / (double)n, ci = 1.25 * (double)row / (double)n;
        double zr = 0, zi = 0;
        int k = 0;
        for (; k < MANDEL_LIMIT && zr * zr + zi * zi <= 4.0; k++) {
            double next = zr * zr - zi * zi + cr;
            zi = 2 * zr * zi + ci;
            zr = next;
        }
        total += k;
    }
    return total;
}

/* A five-point Jacobi stencil. The cells at both ends of a row never change, and the last row lies
 * next to the first. */
typedef double stencil_row[STENCIL_WIDTH + 2];
typedef struct stencil {
    long rows;
    stencil_row *from, *to;
} stencil;

/* calloc leaves a large block untouched, so each page goes to the node that fills it. */
static inline stencil stencil_new(long rows) {
    stencil grids = {rows, (stencil_row *)calloc(rows, sizeof(stencil_row)),
                     (stencil_row *)calloc(rows, sizeof(stencil_row))};
    if (!grids.from || !grids.to) errx(1, "there is no memory for two grids of %ld rows", rows);
    return grids;
}

static inline void stencil_fill(const stencil *grids, long row) {
    for (long col = 0; col < STENCIL_WIDTH + 2; col++)
        grids->from[row][col] = grids->to[row][col] = (double)((row * row + col * col) & 0xffff);
}

static inline void stencil_average(double *__restrict out, const double *__restrict above,
                                   const double *__restrict level, const double *__restrict below) {
    for (long col = 1; col <= STENCIL_WIDTH; col++)
        out[col] = 0.25 * (above[col] + below[col] + level[col - 1] + level[col + 1]);
}

static inline void stencil_relax(const stencil *grids, long row) {
    long above = (row + grids->rows - 1) % grids->rows, below = (row + 1) % grids->rows;
    stencil_average(grids->to[row], grids->from[above], grids->from[row], grids->from[below]);
}

static inline void stencil_swap(stencil *grids) {
    stencil_row *newer = grids->to;
    grids->to = grids->from;
    grids->from = newer;
}

/* In whole numbers, so that the order in which rows are added does not matter. */
static inline long stencil_sum(const stencil *grids, long row) {
    long sum = 0;
    for (long col = 1; col <= STENCIL_WIDTH; col++) sum += (long)grids->from[row][col];
    return sum;
}

static inline void stencil_free(stencil *grids) {
    free(grids->from);
    free(grids->to);
}
