/* A trace in the Trace Event format, which Perfetto and Chrome open. */
#pragma once
#include "base/trace/ring.h"
#include <stdio.h>

/* The first bytes of every trace, by which Weft recognises a file that it may overwrite. */
#define WEFT__TRACE_OPENING "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"weft\":"

/* Writes the events, clamped to the time from `begin` to `end`. It reorders and modifies them. */
void weft__trace_json_write(FILE *file, weft__ring_contents contents, uint64_t begin, uint64_t end);
