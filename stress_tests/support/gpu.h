/* Helpers for the GPU's scenarios. Arrays hold floats. Call stress_need_gpu first, on the main
 * thread; the other functions work from any task. */
#pragma once
#include "stress_tests/harness/stress.h"

/* Skips the scenario unless there is a GPU and a compiler for it, and loads the kernels below. */
void stress_need_gpu(void);

weft_gpu_array *stress_floats(size_t count, float value);

/* Fails unless every element equals `expected`. `what` names the array in the message. */
void stress_expect_floats(weft_gpu_array *array, float expected, const char *what);

/* Queues `to += from`, in a kernel that first idles for about `microseconds`. */
int stress_add(weft_gpu_array *to, weft_gpu_array *from, int microseconds);

/* The kernel that stress_add launches: add(float *to, const float *from, int count, int delay). */
extern const char stress_add_source[];
extern const weft_gpu_kernel *stress_add_kernel;

/* Runs `body` in `count` tasks at once, each with its own index and seed, and waits for them. */
void stress_side_by_side(int count, void (*body)(int index, uint64_t seed), uint64_t seed);
