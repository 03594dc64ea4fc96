/* The limits of the container that the process is in. */
#pragma once
#include <stdint.h>

/* The tightest limit among the process's control groups and their parents, or UINT64_MAX. */
uint64_t weft__cgroup_cpus(void); /* rounded up */
uint64_t weft__cgroup_memory(void);
