/* Shared by weft-bench and the C peers: the binary trees that most of the collector's workloads
 * allocate, and their random numbers. */
#pragma once

typedef struct node {
    struct node *left, *right;
} node;

/* Work is cut into this many jobs, whatever the number of threads. */
enum { CHUNKS = 16 };

static inline long count(const node *tree) {
    return tree->left ? 1 + count(tree->left) + count(tree->right) : 1;
}

/* A linear congruential generator, so only the high bits of the state are random. */
static inline unsigned long next_state(unsigned long state) {
    return state * 6364136223846793005UL + 1442695040888963407UL;
}
