/* Visiting, in a pause, every stack and every value that the scheduler holds. */
#pragma once
#include "sched/context/stack.h"

/* It must have read the words by the time it returns. The bounds need not be aligned. */
typedef void weft__visitor(const void *begin, const void *end, void *arg);

void weft__scan_begin(void);

/* Visits a share of them, or is false if none is left. Several threads may call it at once. */
bool weft__scan_some(weft__visitor *visit, void *arg);

/* Visits a stack that has been switched away from. */
void weft__scan_suspended(const weft__stack *stack, weft__visitor *visit, void *arg);

/* Whether the caller, which is attached, runs on a stack that a scan would find. */
bool weft__scan_sees_caller(void);

/* In a pause: says which task's stack or record has that word, if any does. */
bool weft__scan_describe(const void *word, char *text, size_t size);
