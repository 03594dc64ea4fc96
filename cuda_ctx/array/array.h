/* Making arrays. memory/access.h defines their record. */
#pragma once
#include "cuda_ctx/memory/access.h"

/* An array of new memory like the pattern, for work on that stream. May wait and collect. */
int weft__array_new(weft_gpu_array **made, const weft__memory *pattern, weft__stream *stream);
