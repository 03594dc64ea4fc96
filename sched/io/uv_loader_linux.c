/* Only in the shared library: libuv is found for the first weft_uv_run. It has to be the copy that
 * the host uses, so the program's own comes first. */
#include "base/os/forward_linux.h"
#include "sched/io/uv_loader.h"
#include <uv.h>

/* clang-format off */
#define FUNCTIONS(X) \
    X(int, uv_async_init, (uv_loop_t *a, uv_async_t *b, uv_async_cb c), (a, b, c)) \
    X(int, uv_async_send, (uv_async_t *a), (a)) \
    X(int, uv_backend_fd, (const uv_loop_t *a), (a)) \
    X(void, uv_close, (uv_handle_t *a, uv_close_cb b), (a, b)) \
    X(int, uv_is_closing, (const uv_handle_t *a), (a)) \
    X(int, uv_loop_close, (uv_loop_t *a), (a)) \
    X(int, uv_loop_init, (uv_loop_t *a), (a)) \
    X(int, uv_run, (uv_loop_t *a, uv_run_mode b), (a, b)) \
    X(void, uv_stop, (uv_loop_t *a), (a)) \
    X(char *, uv_strerror_r, (int a, char *b, size_t c), (a, b, c)) \
    X(void, uv_walk, (uv_loop_t *a, uv_walk_cb b, void *c), (a, b, c))
/* clang-format on */

FUNCTIONS(WEFT__FORWARD)

const char *weft__uv_load(void) {
    const char *missing = NULL;
    weft__library *library = NULL;
    if (!weft__library_function(NULL, "uv_loop_init"))
        library = weft__library_open("libuv.so.1", &missing);
    if (missing) return missing;
    FUNCTIONS(WEFT__FORWARD_TO_LIBRARY)
    return missing;
}
