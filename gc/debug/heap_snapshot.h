/* The work that weft_gc_snapshot does in a collection. gc/inspect.c passes these functions as the
 * callbacks of a full collection. */
#pragma once
#include "base/os/file.h"

/* The first bytes of every snapshot, by which Weft recognises a file that it may overwrite. */
#define WEFT__SNAPSHOT_OPENING "{\"snapshot\":{\"meta\":{"

typedef struct weft__heap_snapshot_request {
    weft__owned_file file;
    int error; /* an errno; EAGAIN if the objects' pointers were not the same in every pass */
} weft__heap_snapshot_request;

/* During marking: log the kind of root that marking turns to, and each pointer that it finds. */
void weft__heap_snapshot_log_roots(const char *kind);
void weft__heap_snapshot_log_pointer(const void *object, const void *from);

/* After marking: writes all that needs the heap to stand still. */
void weft__heap_snapshot_write(void *arg);

/* After the restart: names the logged roots, writes the rest of the file, and frees the log. */
void weft__heap_snapshot_finish(void *arg);
