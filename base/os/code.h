/* Executable memory that is never writable: a sealed file in memory, mapped as often as needed.
 * Functions that return int give 0 or an errno. */
#pragma once
#include "base/os/file.h"

/* Its user sets the first four fields, leaves the rest zero, and brings the lock. */
typedef struct weft__code {
    const void *patterns; /* instructions; each pattern is repeated to fill size */
    size_t pattern_count, pattern_size;
    size_t size; /* a multiple of the page size and of pattern_size */

    weft__owned_file file;
    const char *failed_step; /* after an error, a verb for "cannot ... executable code" */
} weft__code;

/* How the code is mapped here, in words. */
extern const char weft__code_method[];

/* Maps `size` bytes of one pattern over reserved address space. */
int weft__code_map(weft__code *code, size_t pattern, void *begin);

/* Makes every processor that runs the process fetch its instructions anew. The second works in a
 * pause, once the first has succeeded. */
int weft__code_allow_refetch(void);
void weft__code_refetch(void);
