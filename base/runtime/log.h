/* The log on standard error, as far as the "log" setting asks for it. Each line is written whole,
 * with no lock or allocation, and is cut at 1,000 bytes. */
#pragma once
#include <stdarg.h>

typedef enum weft__log_level {
    WEFT__LOG_OFF,
    WEFT__LOG_WARNING,
    WEFT__LOG_INFO,
    WEFT__LOG_DEBUG,
} weft__log_level;

void weft__log(weft__log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Writes such a line whatever the setting. */
void weft__log_line(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
