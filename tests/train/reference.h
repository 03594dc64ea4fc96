/* Checks that every device must pass. They compare the command with a trainer that shares no code
 * with it, works in doubles, and takes its gradients from finite differences. */
#pragma once
#include "tests/train/harness.h"

/* ‖a - b‖ / ‖b - start‖: how far two trainings ended apart, against how far they came. */
double disagreement(const saved_model *a, const saved_model *b, const saved_model *start);

/* Trains on small_data, past the end of a pass. The weights must be the reference's, and the
 * reported loss and accuracy must be what the saved weights give. */
void check_against_reference(const char *device, const char *layers, int batch, double tolerance);

/* The saved weights and the results are the same, bit for bit, at 1, 2 and 16 threads. */
void check_threads_do_not_matter(const char *device, const char *flags);

/* The 100 models of the default run all start apart, and all end at the least-squares line. */
void check_default_run(const char *device, int seed);

/* A model that diverges has no loss, and harms no other. */
void check_divergence(const char *device, const char *flags);
