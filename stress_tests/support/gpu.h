/* What the GPU's scenarios share. Arrays hold floats. All but the first work from any task. */
#pragma once
#include "stress_tests/harness/stress.h"

/* Skips the scenario unless there is a GPU and a compiler for it, and loads the kernels below. */
void stress_need_gpu(void);

weft_gpu_array *stress_floats(size_t count, float value);

/* Fails unless every element has that value. */
void stress_expect_floats(weft_gpu_array *array, float expected, const char *what);

/* to += from, after the GPU has idled for about that long. */
int stress_add(weft_gpu_array *to, weft_gpu_array *from, int microseconds);

/* The kernel that stress_add launches. It takes to, from, their length and that delay, as ints. */
extern const char stress_add_source[];
extern const weft_gpu_kernel *stress_add_kernel;

/* Runs body for each index at once, each as a task, with a seed of its own. */
void stress_side_by_side(int count, void (*body)(int index, uint64_t seed), uint64_t seed);
