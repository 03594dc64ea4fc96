/* The texts that CreateProcessW takes. Each function gives 0 or a negated errno, and on success a
 * string for weft__free. */
#pragma once
#include <wchar.h>

/* One line that a C library's start-up code divides into these arguments again. */
int weft__command_line(wchar_t **line, const char *const *arguments);

/* The "NAME=value" strings, each with its NUL, and then one more NUL. */
int weft__environment_block(wchar_t **block, const char *const *variables);
