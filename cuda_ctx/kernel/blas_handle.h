/* The cuBLAS handles of a task's stream, and their workspaces. The first use loads cuBLAS. */
#pragma once
#include "cuda_ctx/queue/queue.h"

typedef struct weft__blas_setup {
    weft__cu_blas handle;
    weft__cu_address workspace;
    weft__access access; /* to the workspace; only in a recording, where work must list it */
} weft__blas_setup;

/* Finds the handle and the workspace for one of Weft's own products. May wait and collect. */
int weft__blas_prepare(weft__blas_setup *setup, weft__queue *queue);

/* With the context bound: has the handle of a weft__blas_setup work on that stream. */
int weft__blas_set_stream(weft__cu_stream stream, void *setup);

/* The host's handle, set up for where the task's work goes now. If resets is true, its modes are
 * those of a new handle. May wait and collect. */
int weft__blas_lend(void **handle, weft__queue *queue, bool resets);

/* A result of cuBLAS as a Weft error, whose cause starts with what was being done. */
int weft__blas_check(weft__cu_result result, const char *doing);
