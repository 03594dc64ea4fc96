/* Shared by weft-bench and the C and C++ peers: the clock, and the line that each run prints. */
#pragma once
#include <stdio.h>
#include <time.h>

static inline double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static inline void report_seconds(const char *workload, double seconds, long checksum) {
    printf("%s %.6f %ld\n", workload, seconds, checksum);
}

static inline void report(const char *workload, double start, long checksum) {
    report_seconds(workload, now() - start, checksum);
}
