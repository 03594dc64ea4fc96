/* A balanced search tree of records, from the C library. A tree is a pointer that starts as NULL.
 * Its user brings the lock. Only inserting and removing call malloc, so the rest may be done in a
 * pause.
 */
#pragma once

typedef int weft__tree_order(const void *left, const void *right);

/* The record that is equal to key, or NULL. */
void *weft__tree_find(void *const *tree, const void *key, weft__tree_order *order);

/* The record itself once it is in the tree, or an equal one that was there before, or NULL when out
 * of memory. */
void *weft__tree_insert(void **tree, void *record, weft__tree_order *order);

void weft__tree_remove(void **tree, const void *key, weft__tree_order *order);

/* In order. */
void weft__tree_visit(const void *tree, void (*visit)(void *record, void *arg), void *arg);

/* Empties the tree, and gives each record to `release`. */
void weft__tree_clear(void **tree, void (*release)(void *record));
