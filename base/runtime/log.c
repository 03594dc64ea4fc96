/* The "log" setting, and the writing of lines. Any thread may log, even in a pause or a crash. */
#include "base/runtime/log.h"
#include "base/os/file.h"
#include "base/runtime/subsystem.h"
#include <stdio.h>
#include <string.h>

static const weft__setting_word levels[] = {{"off", WEFT__LOG_OFF},
                                            {"warning", WEFT__LOG_WARNING},
                                            {"info", WEFT__LOG_INFO},
                                            {"debug", WEFT__LOG_DEBUG},
                                            {0}};
static weft__setting level_setting = {"log", WEFT__SETTING_CHOICE, .words = levels, .live = true,
                                      .value = WEFT__LOG_WARNING};

void weft__log_line(const char *format, va_list args) {
    char line[1000] = "weft: ";
    size_t length = strlen(line);
    vsnprintf(line + length, sizeof line - length, format, args);
    length = strlen(line);
    line[length++] = '\n';
    weft__write_standard_error(line, length);
}

void weft__log(weft__log_level level, const char *format, ...) {
    if (level > level_setting.value) return;
    va_list args;
    va_start(args, format);
    weft__log_line(format, args);
    va_end(args);
}

WEFT__REGISTER static void register_subsystem(void) {
    static weft__setting *const settings[] = {&level_setting, NULL};
    static weft__subsystem subsystem = {"log", settings};
    weft__subsystem_register(&subsystem);
}
