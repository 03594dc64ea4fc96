/* C library headers for kernels. NVRTC has none, and the host's do not compile for a GPU. */
#pragma once

typedef struct weft__libc_header {
    const char *name, *text;
} weft__libc_header;

enum { WEFT__LIBC_HEADERS = 19 };
extern const weft__libc_header weft__libc_headers[WEFT__LIBC_HEADERS];
