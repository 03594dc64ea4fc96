/* Trees on glibc's tsearch. */
#include "base/os/tree.h"
#include <search.h>
#include <stddef.h>

void *weft__tree_find(void *const *tree, const void *key, weft__tree_order *order) {
    void **node = tfind(key, tree, order);
    return node ? *node : NULL;
}

void *weft__tree_insert(void **tree, void *record, weft__tree_order *order) {
    void **node = tsearch(record, tree, order);
    return node ? *node : NULL;
}

void weft__tree_remove(void **tree, const void *key, weft__tree_order *order) {
    tdelete(key, tree, order);
}

typedef struct visitor {
    void (*visit)(void *record, void *arg);
    void *arg;
} visitor;

/* glibc calls this up to three times for a node. "postorder" is between its two subtrees. */
static void visit_node(const void *node, VISIT when, void *arg) {
    const visitor *by = arg;
    if (when == postorder || when == leaf) by->visit(*(void *const *)node, by->arg);
}

void weft__tree_visit(const void *tree, void (*visit)(void *record, void *arg), void *arg) {
    twalk_r(tree, visit_node, &(visitor){visit, arg});
}

void weft__tree_clear(void **tree, void (*release)(void *record)) {
    tdestroy(*tree, release);
    *tree = NULL;
}
