/* Executable memory that is never writable: a sealed file in memory, mapped as often as needed. */
#pragma once
#include "base/runtime/sysinfo.h"
#include <stddef.h>
#include <sys/types.h>

/* Its user sets the first four fields, leaves the rest zero, and brings the lock. */
typedef struct weft__code {
    const void *patterns; /* instructions; each pattern is repeated to fill size */
    size_t pattern_count, pattern_size;
    size_t size; /* a multiple of the page size and of pattern_size */

    int descriptor;
    dev_t device;
    ino_t inode;
} weft__code;

/* Maps size bytes of one pattern over reserved address space. On failure it sets weft_last_error.
 */
int weft__code_map(weft__code *code, size_t pattern, void *begin);

/* Tries mapping some, and tells how that is done or why it cannot be. */
void weft__code_describe(weft__sysinfo *facts);

/* Makes every processor that runs the process fetch its instructions anew. The second works in a
 * pause, once the first has given 0. */
int weft__code_allow_refetch(void);
void weft__code_refetch(void);
