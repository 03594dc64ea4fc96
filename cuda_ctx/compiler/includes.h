/* The files that a kernel's text includes. These functions block. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WEFT__MOST_INCLUDE_FOLDERS = 16 };

/* Where the CUDA toolkit's headers are, as real paths. */
typedef struct weft__include_path {
    size_t count;
    char *folders[WEFT__MOST_INCLUDE_FOLDERS];
} weft__include_path;

/* Finds the headers that belong with the NVRTC in that file, and then those of other toolkits. */
void weft__include_path_find(weft__include_path *path, const char *compiler_file);
void weft__include_path_clear(weft__include_path *path);

typedef struct weft__includes {
    uint64_t digest; /* of the paths and contents of all the files that the text may include */
    bool complete;   /* false if it may include others, as one that is named by a macro */
    struct weft__header_stamp *own; /* the files that are not the toolkit's */
} weft__includes;

void weft__includes_scan(weft__includes *found, const char *source, const weft__include_path *path);

/* Whether one of the host's own headers has been rewritten since the scan. */
bool weft__includes_changed(const weft__includes *found);

void weft__includes_clear(weft__includes *found);
