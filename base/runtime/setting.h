/* A setting: a number, a choice or a path, from one of the origins in weft/info.h. Its
 * part reads value, which holds the default until then, once it has started. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <weft/info.h>

typedef enum weft__setting_kind {
    WEFT__SETTING_COUNT,  /* decimal */
    WEFT__SETTING_SIZE,   /* bytes, with an optional K, M, G or T */
    WEFT__SETTING_BITS,   /* 64 bits, decimal or 0x hexadecimal */
    WEFT__SETTING_CHOICE, /* one of the words and nothing else */
    WEFT__SETTING_PATH,   /* of a file that Weft writes, in its own letter case, or "off" */
} weft__setting_kind;

typedef struct weft__setting_word {
    const char *text;
    uint64_t value;
} weft__setting_word;

extern const weft__setting_word weft__on_or_off[];

typedef struct weft__setting {
    const char *name; /* in lower case; the variable is WEFT_ and the same in upper case */
    weft__setting_kind kind;
    uint64_t least, most;            /* of a count or a size */
    const weft__setting_word *words; /* accepted beside numbers; ends with a NULL text */
    bool live;                       /* may change while its part runs */
    void (*changed)(void);           /* called then, under the life cycle's lock */
    _Atomic uint64_t value;
    int64_t (*automatic)(void); /* what "auto" comes to, or -1; called under that lock */

    /* A path is always live, and has no value. This is called under the life cycle's lock before it
     * changes, by a call or from the environment, even if its part has not started. An error
     * refuses the change. NULL is "off", and the text lasts until the next change has been
     * accepted. */
    int (*accept_path)(const char *path);

    /* Kept by base/, under that lock. */
    char *path;
    weft_setting_origin origin;
} weft__setting;
