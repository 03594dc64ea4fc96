/* Making arrays. memory/access.h defines their record. */
#pragma once
#include "cuda_ctx/memory/access.h"

/* Makes an array whose memory is allocated as the pattern says, for work on that stream. May wait
 * and collect. */
int weft__array_new(weft_gpu_array **made, const weft__memory *pattern, weft__stream *stream);
