/* The log on standard error, filtered by the "log" setting. Each line is a single write, with no
 * lock or allocation, and is truncated at 1,000 bytes. */
#pragma once
#include <stdarg.h>
#include <weft/api.h>

typedef enum weft__log_level {
    WEFT__LOG_OFF,
    WEFT__LOG_WARNING,
    WEFT__LOG_INFO,
    WEFT__LOG_DEBUG,
} weft__log_level;

void weft__log(weft__log_level level, const char *format, ...) WEFT_PRINTF(2, 3);

/* Writes a line regardless of the setting. */
void weft__log_line(const char *format, va_list args) WEFT_PRINTF(1, 0);
