/* What the user sees: progress on standard error if that is a terminal, and then the results. */
#pragma once
#include "tools/train/job.h"

/* Between progress_begin and progress_end, any task may report the steps that its models have
 * taken. */
void progress_begin(const job *work);
void progress_add(int64_t steps);
void progress_end(void);

typedef struct summary {
    const char *card; /* the GPU's name, or NULL for the CPU */
    double seconds, setup_seconds;
    int ranks;
} summary;

void report_table(const job *work, const summary *run);
int report_json(const job *work, const summary *run);
