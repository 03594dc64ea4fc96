/* Executable memory that is never writable. On Linux the code is written once to an anonymous
 * in-memory file, of which read-and-execute views are mapped as often as needed. Functions that
 * return int give 0 or an errno. */
#pragma once
#include "base/os/file.h"

/* The caller sets the first four fields, zeroes the rest, and serialises all calls. */
typedef struct weft__code {
    const void *patterns; /* pattern_count runs of instructions, each of pattern_size bytes */
    size_t pattern_count, pattern_size;
    size_t size; /* of a view; a multiple of the page size and of pattern_size */

    weft__owned_file file;
    const char *failed_step; /* after an error, a verb for "cannot ... executable code" */
} weft__code;

/* The name of the platform's technique, for weft doctor. */
extern const char weft__code_method[];

/* Maps a view at `begin`, in place of part of a weft__pages_reserve. The view is code->size bytes
 * of copies of the pattern with that index, and every processor may execute it at once. Creates
 * code->file on the first call, and again if the host has closed it. EACCES, EPERM or ENOSYS means
 * that the system forbids executable memory. */
int weft__code_map(weft__code *code, size_t pattern, void *begin);

/* For a JIT that has changed code: weft__code_refetch makes every processor that runs the process
 * discard the instructions that it has prefetched. It takes no lock, so it works in a pause.
 * weft__code_allow_refetch must have succeeded first. */
int weft__code_allow_refetch(void);
void weft__code_refetch(void);
