/* One collection. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef struct weft__collection {
    bool full;
    /* All optional, and called in the pause: as the marking of each kind of root begins; as each
     * object is marked; once marking is over; and last of all. */
    void (*stage)(const char *roots);
    void (*observe)(const void *object, const void *from);
    void (*marked)(void *arg);
    void (*then)(void *arg);
    void *arg;
} weft__collection;

/* For collect.c, which lets one run at a time. False if collection had been disabled by the time
 * the world stopped. */
bool weft__collection_run(const weft__collection *asked);

/* When the collection that is under way began to wait for the loader's lock, or 0 if it is not. */
extern _Atomic uint64_t weft__collection_awaits_loader;
