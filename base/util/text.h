/* Reading text, whatever the host's locale. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* ---- Case-insensitive ASCII names. ----
 *
 * The C library's comparisons follow the locale, and in Turkish the lower case of I is not i. */

static inline int weft__ascii_lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static inline bool weft__starts_with_name(const char *text, const char *name) {
    for (; *name; text++, name++)
        if (weft__ascii_lower(*text) != weft__ascii_lower(*name)) return false;
    return true;
}

static inline const char *weft__skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* Whether text is that word in any letter case, with nothing but spaces around it. */
static inline bool weft__text_is_word(const char *text, const char *word) {
    text = weft__skip_spaces(text);
    return weft__starts_with_name(text, word) && !*weft__skip_spaces(text + strlen(word));
}

/* ---- UTF-8, as in RFC 3629. ---- */

typedef struct weft__character {
    int length; /* in bytes; 0 for malformed UTF-8 */
    uint32_t code;
} weft__character;

/* Decodes the first character of a NUL-terminated string. */
static inline weft__character weft__character_at(const char *text) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (*bytes < 0x80) return (weft__character){1, *bytes};
    if (*bytes < 0xc0 || *bytes >= 0xf8) return (weft__character){0};
    int length = *bytes >= 0xf0 ? 4 : *bytes >= 0xe0 ? 3 : 2;
    uint32_t code = *bytes & (0x7f >> length);
    for (int index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80) return (weft__character){0};
        code = code << 6 | (bytes[index] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    if (code < least[length] || code > 0x10ffff || is_surrogate) return (weft__character){0};
    return (weft__character){length, code};
}
