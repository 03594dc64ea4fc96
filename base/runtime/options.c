/* Reads and writes size-prefixed structs from callers of any version. */
#include "base/runtime/options.h"
#include <string.h>
#include <weft/error.h>

enum { LARGEST = 4096 };

int weft__options_check(const void *given, const char *type) {
    if (!given) return weft_fail(WEFT_EINVAL, "it needs a %s", type);
    size_t size = *(const size_t *)given;
    /* Every struct has a field after its size, so a size of one word is sizeof of a pointer, by
     * mistake. */
    if (size > sizeof size && size <= LARGEST) return 0;
    return weft_fail(WEFT_EINVAL, "the size field is %zu; set it to sizeof(%s)", size, type);
}

int weft__options_read(void *known, size_t known_size, const void *given, const char *type) {
    if (!given) return 0;
    int error = weft__options_check(given, type);
    if (error) return error;
    size_t size = *(const size_t *)given;
    for (size_t at = known_size; at < size; at++)
        if (((const char *)given)[at])
            return weft_fail(WEFT_ENOTSUP, "%s sets a field that Weft " WEFT_VERSION " lacks",
                             type);
    memcpy(known, given, size < known_size ? size : known_size);
    return 0;
}

void weft__options_write(void *given, const void *known, size_t known_size) {
    size_t size = *(size_t *)given;
    memset(given, 0, size);
    memcpy(given, known, size < known_size ? size : known_size);
    *(size_t *)given = size;
}
