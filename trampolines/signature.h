/* A parsed signature. It never changes and is never freed, so any thread may read it. */
#pragma once
#include "base/runtime/map.h"
#include "trampolines/abi.h"

struct weft_signature {
    weft__map_entry entry; /* keyed by a hash of the types */
    weft__layout layout;
    unsigned pool;         /* the pool that its slots come from; see weft__abi_stubs */
    weft_fn managed_entry; /* the entry of a managed cfunction that is not a handler */
    size_t count;
    weft__value result, arguments[];
};
