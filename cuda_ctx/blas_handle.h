/* cuBLAS, for the host's own calls. */
#pragma once
#include "cuda_ctx/queue.h"

/* The handle of the stream in use, set up for where the task's work goes now. May wait. */
int weft__blas_lend(void **handle, weft__queue *queue);
