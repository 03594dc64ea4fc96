/* A model of shape 1,1 is a line. Its best fit has a closed form, to compare training with. */
#pragma once
#include "tools/train/job.h"

typedef struct line {
    double slope, intercept;
} line;

/* The model must be trained, and its job must keep the weights. */
line line_of(const model *trained);

line line_least_squares(const samples *points);

/* The mean squared error. */
double line_loss(line fit, const samples *points);

/* The largest gap between two lines for x from 0 to 1. */
double line_distance(line a, line b);
