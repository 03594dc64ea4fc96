/* Training on the GPU. Once it is prepared, any task may train models. */
#pragma once
#include "tools/train/job.h"

/* Uploads the data, and compiles the kernels that the job's models need. */
int gpu_prepare(const job *work);

/* How many models of this shape one call of gpu_train should be given at most. */
int gpu_group_limit(const network *net);

/* Makes, trains and scores count models of one shape, on the calling task's stream. */
int gpu_train(const job *work, model *models, int count);
