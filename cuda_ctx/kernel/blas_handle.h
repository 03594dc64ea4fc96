/* The cuBLAS handles of a task's stream, and their workspaces. The first use loads cuBLAS. */
#pragma once
#include "cuda_ctx/queue/queue.h"

typedef struct weft__blas_setup {
    weft__cu_blas handle;
    weft__cu_address workspace;
    size_t workspace_size;
    weft__access access; /* to the workspace; set only in a recording, whose work must list it */
} weft__blas_setup;

/* Finds the handle and the workspace for one of Weft's own products. May wait and collect. */
int weft__blas_prepare(weft__blas_setup *setup, weft__gpu_queue *queue);

/* With the context bound: gives the handle of a weft__blas_setup that stream and its workspace. */
int weft__blas_set_stream(weft__cu_stream stream, void *setup);

/* Gives the handle that is lent to the host, set to the stream where the task's work now goes. If
 * `resets` is true, its modes are first reset to those of a new handle. May wait and collect. */
int weft__blas_lend(void **handle, weft__gpu_queue *queue, bool resets);

/* Converts a cublasStatus_t to a Weft error code. On failure, sets an error message that starts
 * with `doing`. */
int weft__blas_check(weft__cu_result result, const char *doing);
