/* A job: the data, the models, and how they are to be trained. While it runs, each model is written
 * only by the loop iteration that trains it. */
#pragma once
#include "tools/train/data.h"
#include "tools/train/options.h"

typedef struct model {
    network net; /* laid out for one batch */
    double rate;
    uint64_t seed;  /* of its first weights */
    tally score;    /* over the test samples, once trained */
    float *weights; /* collected; set after training if the job keeps them */
} model;

typedef struct job {
    dataset data;
    model *models; /* collected */
    int model_count;
    int steps, batch;
    bool fits_lines; /* every model is of shape 1,1, on the linear job's points */
    bool keeps_weights;
} job;

/* Loads the data and lists the models, checking that they fit it. */
int job_make(job *work, const options *chosen);
