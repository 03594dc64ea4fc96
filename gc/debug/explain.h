/* The work that weft_gc_census and weft_gc_why_alive do in a collection. gc/inspect.c passes these
 * functions as the callbacks of a full collection. */
#pragma once
#include "gc/debug/root_name.h"
#include <weft/gc.h>

typedef struct weft__tally {
    size_t objects, bytes;
} weft__tally;

/* After marking: adds the marked objects to an array of weft__tally, indexed by type. */
void weft__census_count(void *tallies);

typedef struct weft__path_query {
    weft_gc_weak *weak; /* refers to the object in question */
    char *text;         /* gets the path */
    size_t size, used;
    int error;
    weft__root_namer *namer;
    uintptr_t place;     /* of the path's root, or 0 */
    size_t place_offset; /* where in `text` the name of that place belongs */
} weft__path_query;

/* During marking: log the kind of root that marking turns to, and each object that it marks. */
void weft__path_log_roots(const char *kind);
void weft__path_log_object(const void *object, const void *from);

/* After marking: answers a weft__path_query from the log, and frees the log. */
void weft__path_answer(void *query);

/* After the restart: adds the name of the root's place to the answer, and frees the namer. */
void weft__path_name_place(void *query);
