/* Settings as text, for base/runtime/setting.c. These keep no state. */
#pragma once
#include "base/runtime/setting.h"
#include <stddef.h>

/* Whatever its letter case, and the spaces around it. */
bool weft__text_is_word(const char *text, const char *word);

/* For any kind but a path. */
bool weft__setting_parse(const weft__setting *setting, const char *text, uint64_t *value);

/* Writes what would be parsed as the value. Returns true if that is a count or a size. */
bool weft__setting_format(const weft__setting *setting, uint64_t value, char *text, size_t size);

/* Writes why a text that was given under that name was not parsed. */
void weft__setting_complain(const weft__setting *setting, const char *name, const char *text,
                            char *complaint, size_t size);

/* Where the path is in a text, without the spaces around it. NULL is "off". */
const char *weft__setting_find_path(const char *text, size_t *length);
