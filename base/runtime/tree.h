/* A balanced search tree of pointers to records.
 * A tree is a pointer that starts as NULL, and the caller does the locking. Only inserting,
 * removing and clearing use malloc, so a pause may find and visit. */
#pragma once
#include <stdbool.h>

/* Compares two records as for qsort. A key is a record with only the compared fields set. */
typedef int weft__tree_order(const void *left, const void *right);

/* The record that is equal to key, or NULL. */
void *weft__tree_find(void *const *tree, const void *key, weft__tree_order *order);

/* Returns `record` once it is inserted, or an equal record that was in the tree already, or NULL
 * when out of memory. */
void *weft__tree_insert(void **tree, void *record, weft__tree_order *order);

void weft__tree_remove(void **tree, const void *key, weft__tree_order *order);

/* Visits the records in ascending order. `visit` must not change the tree. */
void weft__tree_visit(const void *tree, void (*visit)(void *record, void *arg), void *arg);

/* Empties the tree, and gives each record to `release`. */
void weft__tree_clear(void **tree, void (*release)(void *record));
