/* A setting: a number or a choice, from weft_configure or else from the environment. Its part
 * reads value, which holds the default until then, once it has started. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum weft__setting_kind {
    WEFT__SETTING_COUNT,  /* decimal */
    WEFT__SETTING_SIZE,   /* bytes, with an optional K, M, G or T */
    WEFT__SETTING_BITS,   /* 64 bits, decimal or 0x hexadecimal */
    WEFT__SETTING_CHOICE, /* one of the words and nothing else */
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
    bool configured; /* by a call, which the environment does not override */
} weft__setting;

/* For base/ itself, under the life cycle's lock: reads the environment for a list of settings. */
int weft__settings_load(weft__setting *const *settings);
