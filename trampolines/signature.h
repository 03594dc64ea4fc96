/* A parsed signature. It never changes and is never freed, so any thread may read it. */
#pragma once
#include "base/map.h"
#include "trampolines/abi.h"

typedef struct weft__type {
    const char *name;
    bool is_float;
} weft__type;

struct weft_signature {
    weft__map_entry entry; /* keyed by a hash of the types */
    weft__layout layout;
    const weft__type *result;
    size_t count;
    const weft__type *arguments[];
};
