/* Shared by weft-bench and the C peers: the sizes of `latency`, and the gaps that it records.
 *
 * A table holds SIZE MiB of small trees, and each thread has an equal share of its entries. A
 * request replaces a random entry of the thread's share. The gap is the time from the end of one
 * request to the end of the next on the same thread, so it includes any pause. */
#pragma once
#include "trees.h"
#include <stdio.h>
#include <time.h>

enum {
    ENTRY_BYTES = 376, /* on average: a slot of 8 bytes, and a tree of 15 or 31 nodes of 16 */
    TURNOVERS = 3,     /* requests for each entry */
    MOST_SERVERS = 256,
    GAP_BUCKETS = 59 * 32, /* enough for any positive long */
};

static inline long entries_each(long mib, long threads) {
    return (mib << 20) / ENTRY_BYTES / threads;
}

static inline int first_depth(long entry) { return 3 + (int)(entry & 1); }
static inline int request_depth(unsigned long state) { return 3 + (int)(state >> 32 & 1); }

static inline long request_entry(unsigned long state, long entries) {
    return (long)(state >> 33) % entries;
}

/* One thread's gaps in nanoseconds, as a histogram with 32 buckets for each power of two. */
typedef struct gaps {
    _Alignas(128) long last_request;
    long longest, counts[GAP_BUCKETS];
} gaps;

static inline long nanoseconds(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000 + t.tv_nsec;
}

static inline void note_request(gaps *seen) {
    long gap = nanoseconds() - seen->last_request;
    long shift = 58 - __builtin_clzl((unsigned long)gap | 32);
    seen->counts[shift * 32 + (gap >> shift)]++;
    if (gap > seen->longest) seen->longest = gap;
    seen->last_request += gap;
}

/* The lower edge of the bucket that holds the gap of that rank, counting from the longest. */
static inline double gap_ms(const gaps *seen, long threads, long rank) {
    int bucket = GAP_BUCKETS;
    while (rank >= 0 && bucket-- > 0)
        for (long t = 0; t < threads; t++) rank -= seen[t].counts[bucket];
    return (double)(bucket < 64 ? bucket : (32L + bucket % 32) << (bucket / 32 - 1)) / 1e6;
}

/* Prints the 99.9th percentile, the 99.99th and the longest gap. */
static inline void report_gaps(const gaps *seen, long threads, long requests) {
    long longest = 0;
    for (long t = 0; t < threads; t++)
        if (seen[t].longest > longest) longest = seen[t].longest;
    printf("gaps_ms %.4f %.4f %.4f\n", gap_ms(seen, threads, requests / 1000),
           gap_ms(seen, threads, requests / 10000), (double)longest / 1e6);
}
