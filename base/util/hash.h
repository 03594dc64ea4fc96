/* Hashes of a word, and a small random generator (Steele, Lea and Flood, SplitMix64). */
#pragma once
#include <stdint.h>

#define WEFT__GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* Fibonacci hashing. It is cheaper than weft__mix, but only the high bits of the result are well
 * mixed. */
static inline uint64_t weft__fibonacci_hash(uint64_t bits) { return bits * WEFT__GOLDEN_RATIO; }

static inline uint64_t weft__mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

static inline uint64_t weft__random(uint64_t *state) {
    return weft__mix(*state += WEFT__GOLDEN_RATIO);
}
