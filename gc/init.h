/* The collector as a part of the runtime. */
#pragma once
#include "base/runtime/subsystem.h"

extern weft__subsystem weft__collector;

/* Written only by the thread that is collecting. */
typedef struct weft__gc_counters {
    _Atomic int64_t collections, full_collections, live_bytes, markers;
    _Atomic int64_t pause_ns, longest_pause_ns, stop_ns, longest_stop_ns;
} weft__gc_counters;
extern weft__gc_counters weft__gc_counts;
