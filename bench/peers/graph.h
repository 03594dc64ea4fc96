/* Shared by weft-bench and the C peers: all of `graph` except its allocator, barrier and threads.
 *
 * A table holds 2^SIZE vertices of 32 to 256 bytes, whose edges go to random vertices. So a marker
 * can predict neither the next address nor the next size, and nothing that is allocated dies young.
 *
 * A pass visits each slot of the table once, in a scattered order. It replaces three vertices in
 * four, and gives every vertex new edges. A replaced vertex loses its own edges, and dies when the
 * last edge to it is rewired, at most a pass later. So the live size is steady from the end of the
 * second pass, which is when the clock starts.
 *
 * A pass is made of rounds, and the CHUNKS jobs of a round run in parallel. New edges avoid the
 * slots that their round visits. So the jobs do not race, and any number of threads builds the same
 * graph. */
#pragma once
#include "trees.h"
#include <stddef.h>
#include <string.h>

typedef struct vertex {
    long label, degree;
    struct vertex *edges[];
} vertex;

enum {
    ROUNDS_PER_PASS = 8,
    JOBS_PER_PASS = ROUNDS_PER_PASS * CHUNKS,
    WARM_UP_ROUNDS = 2 * ROUNDS_PER_PASS,
    ALL_ROUNDS = WARM_UP_ROUNDS + 8 * ROUNDS_PER_PASS,
    PREFETCH_DISTANCE = 8, /* in visits */
};

typedef struct graph {
    vertex **table;
    unsigned long slots; /* a power of two, and at least JOBS_PER_PASS */
} graph;

/* The slot that a pass visits at this position. An odd multiplier permutes the slots. */
static inline vertex **slot_at(graph whole, unsigned long position) {
    return &whole.table[position * 2654435761 & (whole.slots - 1)];
}

/* Does one job of a round. allocate gives zeroed memory, and store is the write barrier. */
__attribute__((always_inline)) static inline void
rewire(graph whole, long round, long chunk, vertex *(*allocate)(void *context, size_t bytes),
       void (*store)(void *slot, const void *value), void *context) {
    static const unsigned char degrees[16] = {2, 2, 2, 2, 2, 2, 2, 4, 4, 4, 4, 6, 6, 8, 14, 30};
    unsigned long job = (unsigned long)(round * CHUNKS + chunk), state = job + 1;
    unsigned long visits = whole.slots / JOBS_PER_PASS, in_round = visits * CHUNKS;
    unsigned long round_end = (unsigned long)(round + 1) * in_round;
    for (unsigned long position = job * visits; position < (job + 1) * visits; position++) {
        /* The workload is to measure the collector's cache misses, and not its own. */
        __builtin_prefetch(slot_at(whole, position + 2UL * PREFETCH_DISTANCE));
        if (position + PREFETCH_DISTANCE < (job + 1) * visits)
            __builtin_prefetch(*slot_at(whole, position + PREFETCH_DISTANCE));

        vertex **slot = slot_at(whole, position), *visited = *slot;
        state = next_state(state);
        if (!visited || state >> 62) {
            if (visited) memset(visited->edges, 0, (size_t)visited->degree * sizeof(vertex *));
            long degree = degrees[state >> 58 & 15];
            visited = allocate(context, sizeof(vertex) + (size_t)degree * sizeof(vertex *));
            visited->label = (long)(state >> 40 & 0xffff);
            visited->degree = degree;
            store(slot, visited);
        }
        for (long edge = 0; edge < visited->degree; edge++) {
            state = next_state(state);
            unsigned long beyond_round = (state >> 32) * (whole.slots - in_round) >> 32;
            store(&visited->edges[edge], *slot_at(whole, round_end + beyond_round));
        }
    }
}

/* Reads the far end of every edge, so a vertex that was freed too soon changes the result. */
static inline long sum_labels(graph whole) {
    long sum = 0;
    for (unsigned long slot = 0; slot < whole.slots; slot++) {
        const vertex *each = whole.table[slot];
        for (long edge = 0; edge < each->degree; edge++)
            sum += each->label ^ each->edges[edge]->label;
    }
    return sum;
}
