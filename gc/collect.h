/* Running a collection. The caller has entered, and holds no weft__lock. */
#pragma once
#include "base/part.h"
#include <weft/object.h>

extern weft__part weft__collector;

/* False while collection is disabled, or the caller is in the critical bracket. Then these do
 * nothing. */
bool weft__may_collect(void);

/* Collects if enough has been allocated, outside bytes included. */
void weft__collect_if_due(void);

/* The rest need the collector to have started. */

/* Returns after any full collection that began after the call. */
void weft__collect_now(void);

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

/* Runs a collection of the caller's own. False if it was held off. */
bool weft__collect(const weft__collection *wanted);
