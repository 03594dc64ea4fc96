/* Buffered output of text. Unlike a FILE, it takes no lock and allocates nothing, so it works in a
 * pause and beside a thread that has crashed. No locale changes its numbers. */
#pragma once
#include "base/os/file.h"
#include <string.h>
#include <weft/api.h>

typedef struct weft__output {
    char *buffer;
    size_t size, used;
    const weft__owned_file *file; /* gets each full buffer; if NULL, a full buffer is an error */
    int error;                    /* the first errno, after which the text is dropped */
} weft__output;

/* Returns out->error. */
int weft__output_flush(weft__output *out);

/* `size` must not exceed the buffer's. */
static inline void weft__output_bytes(weft__output *out, const void *bytes, size_t size) {
    if (size > out->size - out->used) weft__output_flush(out);
    memcpy(out->buffer + out->used, bytes, size);
    out->used += size;
}

static inline void weft__output_text(weft__output *out, const char *text) {
    weft__output_bytes(out, text, strlen(text));
}

static inline void weft__output_number(weft__output *out, uint64_t number) {
    char digits[20], *first = digits + sizeof digits;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    weft__output_bytes(out, first, (size_t)(digits + sizeof digits - first));
}

/* The result is cut at 255 bytes. */
WEFT_PRINTF(2, 3) void weft__output_format(weft__output *out, const char *format, ...);

/* Writes the contents of a JSON string, or nothing for NULL. A control character becomes a space,
 * and a byte that is not valid UTF-8 becomes U+FFFD. */
void weft__output_json_text(weft__output *out, const char *text);
