/* Executable memory on Windows. Pages are committed, written and only then made executable, so they
 * are never writable and executable at once. The code has no file. */
#include "base/os/code.h"
#include "base/os/error_windows.h"
#include "base/os/pages.h"
#include <errno.h>
#include <windows.h>

const char weft__code_method[] = "VirtualProtect";

int weft__code_map(weft__code *code, size_t pattern, void *begin) {
    code->failed_step = "commit";
    if (!weft__pages_commit(begin, code->size)) return ENOMEM;
    for (size_t at = 0; at < code->size; at += code->pattern_size)
        memcpy((char *)begin + at, (const char *)code->patterns + pattern * code->pattern_size,
               code->pattern_size);
    code->failed_step = "protect";
    if (!VirtualProtect(begin, code->size, PAGE_EXECUTE_READ, &(DWORD){0}))
        return weft__last_errno();
    FlushInstructionCache(GetCurrentProcess(), begin, code->size);
    return 0;
}

int weft__code_allow_refetch(void) { return 0; }

/* It interrupts every processor that runs the process, and the return from that serializes. */
void weft__code_refetch(void) { FlushProcessWriteBuffers(); }
