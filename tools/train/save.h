/* Saving the weights as safetensors: MODEL.LAYER.weight (out x in) and MODEL.LAYER.bias. */
#pragma once
#include "tools/train/job.h"

/* A check before training: fails if the file cannot be created or replaced. It leaves nothing
 * behind. */
int save_check(const char *path);

/* Replaces the file as a whole, or not at all. */
int save_weights(const job *work, const char *path);
