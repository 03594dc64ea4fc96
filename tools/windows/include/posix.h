/* The few functions of POSIX and glibc that Weft's own programs use and MinGW lacks. On Windows
 * each of their files gets this header first, and the others in this folder in place of the
 * system's. The library uses none of them. */
#pragma once
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>

#undef PATH_MAX
#define PATH_MAX 4096
#define O_CLOEXEC O_NOINHERIT

#ifdef __cplusplus
extern "C" {
#endif

extern char *program_invocation_name;

int setenv(const char *name, const char *value, int replaces);
int unsetenv(const char *name);
int pipe(int ends[2]);
char *stpcpy(char *to, const char *from);
char *strndup(const char *text, size_t most);
char *strcasestr(const char *text, const char *wanted);

#ifdef __cplusplus
}
#endif
