/* Names in any letter case. strncasecmp follows the host's locale, and in Turkish, I is not i. */
#pragma once
#include <stdbool.h>

static inline int weft__lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static inline bool weft__starts_with_name(const char *text, const char *name) {
    for (; *name; text++, name++)
        if (weft__lower(*text) != weft__lower(*name)) return false;
    return true;
}
