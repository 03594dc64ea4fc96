/* Memory outside stacks where the runtime holds values for the host. Every word in it is a root. */
#pragma once
#include "base/runtime/list.h"

typedef struct weft__held {
    weft__link link;
    void *begin;
    size_t size;
    const struct weft_task *owner; /* set beforehand, if the record is on that task's stack */
} weft__held;

/* Callable from any thread, also under a weft__lock. The record must last until it is removed. */
void weft__held_add(weft__held *held, void *begin, size_t size);
void weft__held_remove(weft__held *held);

/* In a pause. */
void weft__held_visit(void (*visit)(const void *begin, const void *end, void *arg), void *arg);
