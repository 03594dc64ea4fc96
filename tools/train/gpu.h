/* Training on the GPU. Once it is prepared, any task may train models. */
#pragma once
#include "tools/train/job.h"

/* Describes the card, uploads the data, and compiles the kernels that the job's models need. */
int gpu_prepare(const job *work, weft_gpu_info *card);

/* How many models, from number `first` up to `end`, the next call of gpu_train is to be given. */
int gpu_group_size(const job *work, int first, int end);

/* Makes, trains and scores such a group, on the calling task's stream. */
int gpu_train(const job *work, model *models, int count);
