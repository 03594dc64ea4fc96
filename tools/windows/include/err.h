/* Each prints the program's name and the message, and exits. err adds errno's text. */
#pragma once
#include <stdio.h>

__attribute__((noreturn, format(__MINGW_PRINTF_FORMAT, 2, 3))) void err(int status,
                                                                        const char *format, ...);
__attribute__((noreturn, format(__MINGW_PRINTF_FORMAT, 2, 3))) void errx(int status,
                                                                         const char *format, ...);
