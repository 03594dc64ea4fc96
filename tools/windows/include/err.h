/* Each prints the program's name and the message, and exits. err adds errno's text. */
#pragma once

__attribute__((noreturn, format(gnu_printf, 2, 3))) void err(int status, const char *format, ...);
__attribute__((noreturn, format(gnu_printf, 2, 3))) void errx(int status, const char *format, ...);
