/* Address-ordered first fit in logarithmic time. A bitmap says which pages are taken. A binary tree
 * over its words summarizes each range by the free spans at its two ends and the longest inside it,
 * so a search descends straight to the lowest fit (Brent, "Efficient Implementation of the
 * First-Fit Strategy for Dynamic Storage Allocation", 1989).
 *
 * Most changes are of single pages, in long sequences with no search in between. So a change only
 * invalidates the summaries above it, and the next search computes those again. */
#include "gc/heap/free_map.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include <string.h>

enum { WORD = 64, FEWEST_WORDS = 64 };

/* The lengths are in pages. A node that is not valid has no valid ancestor. */
typedef struct summary {
    uint32_t at_start, at_end, longest;
    bool is_valid;
} summary;

/* One mapping holds both arrays. The root is node 1, the children of node n are 2n and 2n + 1, and
 * node `words` + w summarizes word w of the bitmap. */
static uint64_t *bitmap;
static summary *nodes;
static size_t words;       /* a power of two */
static size_t lowest_word; /* the words below it have no free page */

static size_t mapping_size(size_t count) { return count * (sizeof *bitmap + 2 * sizeof *nodes); }

bool weft__free_map_grow(size_t end) {
    size_t wanted = words ? words : FEWEST_WORDS;
    while (wanted * WORD < end) wanted *= 2;
    if (wanted == words) return true;
    uint64_t *grown = weft__pages_map(mapping_size(wanted));
    if (!grown) return false;
    if (bitmap) {
        memcpy(grown, bitmap, words * sizeof *bitmap);
        weft__pages_unmap(bitmap, mapping_size(words));
    }
    bitmap = grown;
    nodes = (summary *)(grown + wanted);
    words = wanted;
    return true;
}

uint64_t weft__free_map_taken(size_t group) { return bitmap[group]; }

void weft__free_map_set(size_t first, size_t count, bool taken) {
    weft__check(first + count <= words * WORD);
    if (!taken && first / WORD < lowest_word) lowest_word = first / WORD;
    for (size_t end = first + count, length; first < end; first += length) {
        length = end - first < WORD - first % WORD ? end - first : WORD - first % WORD;
        uint64_t bits = UINT64_MAX >> (WORD - length) << (first % WORD);
        weft__check((bitmap[first / WORD] & bits) == (taken ? 0 : bits));
        bitmap[first / WORD] ^= bits;
        for (size_t node = words + first / WORD; node > 0 && nodes[node].is_valid; node /= 2)
            nodes[node].is_valid = false;
    }
}

static uint32_t larger(uint32_t one, uint32_t other) { return one > other ? one : other; }

static summary summarize_word(uint64_t taken) {
    if (!taken) return (summary){WORD, WORD, WORD, true};
    uint32_t longest = 0;
    for (uint64_t spans = ~taken; spans; spans &= spans >> 1) longest++;
    return (summary){__builtin_ctzll(taken), __builtin_clzll(taken), longest, true};
}

/* `pages` is how many the node covers. */
static summary summarize(size_t node, size_t pages) {
    if (nodes[node].is_valid) return nodes[node];
    if (node >= words) return nodes[node] = summarize_word(bitmap[node - words]);
    size_t half = pages / 2;
    summary low = summarize(2 * node, half), high = summarize(2 * node + 1, half);
    return nodes[node] = (summary){
               low.at_start + (low.at_start == half ? high.at_start : 0),
               high.at_end + (high.at_end == half ? low.at_end : 0),
               larger(larger(low.longest, high.longest), low.at_end + high.at_start), true};
}

static size_t search(size_t count) {
    size_t node = 1, first = 0, pages = words * WORD;
    if (summarize(node, pages).longest < count) return pages - nodes[node].at_end;
    while (node < words) {
        node *= 2;
        pages /= 2;
        if (nodes[node].longest >= count) continue;
        first += pages;
        if (nodes[node].at_end + nodes[node + 1].at_start >= count)
            return first - nodes[node].at_end;
        node++;
    }
    uint64_t starts = ~bitmap[node - words];
    while (--count > 0) starts &= starts >> 1;
    return first + __builtin_ctzll(starts);
}

size_t weft__free_map_find(size_t count) {
    weft__check(count > 0 && words > 0);
    if (count > 1) return search(count);
    if (lowest_word < words && ~bitmap[lowest_word])
        return lowest_word * WORD + __builtin_ctzll(~bitmap[lowest_word]);
    size_t page = search(1);
    lowest_word = page / WORD;
    return page;
}
