/* The tree is a treap (Seidel and Aragon, "Randomized Search Trees"): it is ordered by its records,
 * and is a heap by a hash of each node's address, which keeps its expected depth logarithmic. */
#include "base/runtime/tree.h"
#include "base/runtime/memory.h"
#include "base/util/hash.h"

typedef struct node {
    void *record;
    void *lower, *higher; /* trees */
} node;

static bool outranks(const node *first, const node *second) {
    return weft__mix((uintptr_t)first) > weft__mix((uintptr_t)second);
}

/* The link to the node whose record equals the key, or the empty link where that would be. */
static void *const *link_to(void *const *tree, const void *key, weft__tree_order *order) {
    int side;
    for (const node *at; (at = *tree) && (side = order(key, at->record)) != 0;)
        tree = side < 0 ? &at->lower : &at->higher;
    return tree;
}

void *weft__tree_find(void *const *tree, const void *key, weft__tree_order *order) {
    const node *found = *link_to(tree, key, order);
    return found ? found->record : NULL;
}

/* Divides the tree between the two sides of `root`. */
static void split(node *tree, node *root, weft__tree_order *order) {
    void **lower = &root->lower, **higher = &root->higher;
    while (tree) {
        if (order(root->record, tree->record) < 0) {
            *higher = tree;
            tree = *(higher = &tree->lower);
        } else {
            *lower = tree;
            tree = *(lower = &tree->higher);
        }
    }
    *lower = *higher = NULL;
}

void *weft__tree_insert(void **tree, void *record, weft__tree_order *order) {
    void *equal = weft__tree_find(tree, record, order);
    node *added = equal ? NULL : weft__alloc_no_error(sizeof *added);
    if (!added) return equal;
    added->record = record;
    for (node *at; (at = *tree) && outranks(at, added);)
        tree = order(record, at->record) < 0 ? &at->lower : &at->higher;
    split(*tree, added, order);
    *tree = added;
    return record;
}

/* Joins two trees, of which the first has the lower records. */
static node *join(node *lower, node *higher) {
    if (!lower || !higher) return lower ? lower : higher;
    if (outranks(lower, higher)) {
        lower->higher = join(lower->higher, higher);
        return lower;
    }
    higher->lower = join(lower, higher->lower);
    return higher;
}

void weft__tree_remove(void **tree, const void *key, weft__tree_order *order) {
    void **link = (void **)link_to(tree, key, order);
    node *found = *link;
    if (found) *link = join(found->lower, found->higher);
    weft__free(found);
}

void weft__tree_visit(const void *tree, void (*visit)(void *record, void *arg), void *arg) {
    for (const node *at = tree; at; at = at->higher) {
        weft__tree_visit(at->lower, visit, arg);
        visit(at->record, arg);
    }
}

void weft__tree_clear(void **tree, void (*release)(void *record)) {
    for (node *at; (at = *tree); weft__free(at)) {
        weft__tree_clear(&at->lower, release);
        release(at->record);
        *tree = at->higher;
    }
}
