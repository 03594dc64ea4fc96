/* Finding the files that a kernel's source includes. These functions block. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WEFT__MOST_INCLUDE_FOLDERS = 16 };

/* The folders that hold the CUDA toolkit's headers, with links resolved. */
typedef struct weft__include_path {
    size_t count;
    char *folders[WEFT__MOST_INCLUDE_FOLDERS];
} weft__include_path;

/* Lists the folders that belong with the NVRTC library at `compiler_file`, and then those under
 * CUDA_PATH and /usr/local/cuda. */
void weft__include_path_find(weft__include_path *path, const char *compiler_file);
void weft__include_path_clear(weft__include_path *path);

typedef struct weft__includes {
    uint64_t digest; /* of the path and contents of each file that the source may include */
    bool complete;   /* false if a file may be missing, such as one named by a macro */
    struct weft__header_stamp *own; /* the host's own headers, outside the toolkit */
} weft__includes;

void weft__includes_scan(weft__includes *found, const char *source, const weft__include_path *path);

/* Whether one of the host's own headers has been rewritten since the scan. */
bool weft__includes_changed(const weft__includes *found);

void weft__includes_clear(weft__includes *found);
