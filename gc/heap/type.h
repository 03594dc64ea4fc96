/* Types. A record never changes once it is published, apart from its shelves. */
#pragma once
#include "gc/heap/page.h"

/* How the marker treats an object. */
typedef enum weft__scan {
    WEFT__SCAN_NOTHING,
    WEFT__SCAN_EVERY_WORD,
    WEFT__SCAN_LAYOUT,
    WEFT__SCAN_FUNCTION,
} weft__scan;

typedef struct weft__type {
    weft_gc_type_options described;
    weft__scan scan;
    weft__shelf shelves[WEFT__SIZE_CLASSES];
} weft__type;

extern weft__type *weft__types[WEFT_GC_MAX_TYPES];
extern _Atomic unsigned weft__type_count; /* publishes them */

/* Weft trusts what is in its own objects, so a host sees all of their types as WEFT_GC_OPAQUE. That
 * type never has a page, so even the inline form cannot allocate with it. */
enum {
    WEFT__EPHEMERON_TYPE = WEFT_GC_OPAQUE + 1,
    WEFT__COROUTINE_TYPE,
    WEFT__WEAK_TYPE,
    WEFT__GPU_TYPE,
    WEFT__PINNED_TYPE,
    WEFT__FIRST_HOST_TYPE,
};

static inline weft_gc_type weft__type_shown(weft_gc_type type) {
    return type > WEFT_GC_OPAQUE && type < WEFT__FIRST_HOST_TYPE ? WEFT_GC_OPAQUE : type;
}

/* Whether a young collection has to scan every old object of the type. */
static inline bool weft__type_is_rescanned(const weft__type *type) {
    return type->scan != WEFT__SCAN_NOTHING && !type->described.barrier;
}
