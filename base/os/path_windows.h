/* Paths and open files as Windows has them, for the *_windows files only. The functions that fail
 * leave the reason for GetLastError. */
#pragma once
#include "base/os/file.h"
#include <windows.h>

typedef wchar_t weft__wide_path[WEFT__PATH_SIZE];

/* The path in UTF-16, with the system's separator. One that is longer than the system's old limit
 * is made absolute, and gets the prefix that lifts the limit. */
bool weft__path_widen(weft__wide_path wide, const char *path);

/* The path in UTF-8, with '/' as its separator and without that prefix. */
bool weft__path_narrow(char path[WEFT__PATH_SIZE], const wchar_t *wide);

/* CreateFileW, sharing the file with every other reader, writer and remover, as POSIX does. */
HANDLE weft__handle_open(const char *path, DWORD access, DWORD disposition, DWORD flags);

/* The absolute path of an open file, with links resolved. */
bool weft__handle_path(char path[WEFT__PATH_SIZE], HANDLE file);

/* The handle of one of the C library's descriptors, or NULL if that is not open. */
HANDLE weft__handle_of(int descriptor);

/* Takes the first folder off a list such as PATH, which may be NULL. False if none is left. */
bool weft__next_folder(const char **list, const char **folder, int *length);

/* Makes a descriptor that owns the handle. Returns it, or closes the handle and returns a negated
 * errno. `flags` are open's. */
int weft__handle_adopt(HANDLE file, int flags);
