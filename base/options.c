/* Options structs of any version. */
#include "base/options.h"
#include <string.h>
#include <weft/error.h>

enum { LARGEST = 4096 };

int weft__options_read(void *known, size_t known_size, const void *given, const char *type) {
    if (!given) return 0;
    size_t size = *(const size_t *)given;
    if (size < sizeof size || size > LARGEST)
        return weft_fail(WEFT_EINVAL, "the size field is %zu; set it to sizeof(%s)", size, type);
    for (size_t at = known_size; at < size; at++)
        if (((const char *)given)[at])
            return weft_fail(WEFT_ENOTSUP, "%s sets a field that Weft " WEFT_VERSION " lacks",
                             type);
    memcpy(known, given, size < known_size ? size : known_size);
    return 0;
}
