/* The command line of `weft train`. */
#pragma once
#include "tools/train/network.h"
#include <weft.h>

enum { MAX_MODELS = 4096 };

typedef enum { JOB_LINEAR, JOB_MIXED, JOB_SWEEP, JOB_NONE } job_name;
typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_GPU } device_name;

typedef struct options {
    job_name job;
    device_name device;
    const char *data, *save; /* NULL if not given */
    network *shapes;         /* only their depths and widths */
    double *rates;
    int shape_count, rate_count;
    int steps, threads; /* -1 if not given */
    int batch;
    uint64_t seed;
    bool json, help;
} options;

extern const char options_help[];

/* Does not start the runtime, which can therefore still be configured. Call options_free even after
 * a failure. */
int options_parse(options *chosen, int argc, char **argv);
void options_free(options *chosen);
