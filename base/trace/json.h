/* A trace in the Trace Event format, which Perfetto and Chrome open. */
#pragma once
#include "base/trace/ring.h"
#include <stdio.h>

/* How every trace begins. */
#define WEFT__TRACE_OPENING "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"weft\":"

/* Writes what lies between the two times. It reorders and changes the events. */
void weft__trace_json_write(FILE *file, weft__ring_contents contents, uint64_t begin, uint64_t end);
