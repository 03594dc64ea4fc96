/* DLLs. A weft__library pointer is an HMODULE.
 *
 * A file name is looked for beside the program, in the system's folder, and on PATH. The working
 * folder, which LoadLibrary would also search, may hold anybody's files. */
#include "atomics/platform.h"
#include "base/os/folder.h"
#include "base/os/library.h"
#include "base/os/module_windows.h"
#include "base/os/system.h"
#include <stdio.h>

static const char ABSENT[] = "no such file";

typedef struct message {
    char text[400];
} message;

WEFT__THREAD_LOCAL(message, latest_reason, 0)

bool weft__libraries_can_load(void) { return true; }

static bool find_in(char path[WEFT__PATH_SIZE], const char *folders, const char *name) {
    const char *folder;
    for (int length; weft__next_folder(&folders, &folder, &length);) {
        snprintf(path, WEFT__PATH_SIZE, "%.*s/%s", length, folder, name);
        if (length > 0 && weft__path_is_regular_file(path)) return true;
    }
    return false;
}

static bool find_file(char path[WEFT__PATH_SIZE], const char *name) {
    if (weft__path_file_name(name) != name) return weft__path_resolve(path, name);
    const char *program = weft__program_path();
    snprintf(path, WEFT__PATH_SIZE, "%.*s%s", (int)(weft__program_name() - program), program, name);
    if (weft__path_is_regular_file(path)) return true;
    char system[MAX_PATH] = "";
    GetSystemDirectoryA(system, sizeof system);
    return find_in(path, system, name) || find_in(path, weft__environment("PATH"), name);
}

static const char *describe(DWORD error) {
    return error == ERROR_MOD_NOT_FOUND    ? "a library that it needs is missing"
           : error == ERROR_PROC_NOT_FOUND ? "a function that it needs is missing"
           : error == ERROR_BAD_EXE_FORMAT ? "it is not a library for this machine"
                                           : "it does not load";
}

/* Without that error mode, a missing dependency would open a dialog box. */
weft__library *weft__library_open(const char *name, const char **reason) {
    weft__library *loaded = weft__library_find_loaded(name);
    if (loaded) return loaded;
    char path[WEFT__PATH_SIZE], *text = latest_reason()->text;
    weft__wide_path wide;
    if (!find_file(path, name) || !weft__path_widen(wide, path)) {
        snprintf(text, sizeof(message), "%.300s: %s", name, ABSENT);
        *reason = text;
        return NULL;
    }
    DWORD mode;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
    HMODULE library = LoadLibraryExW(wide, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    DWORD error = GetLastError();
    SetThreadErrorMode(mode, NULL);
    if (library) return (weft__library *)library;
    snprintf(text, sizeof(message), "%.300s: %s (error %lu)", path, describe(error), error);
    *reason = text;
    return NULL;
}

bool weft__library_was_absent(const char *name, const char *reason) {
    (void)name;
    return strstr(reason, ABSENT);
}

weft__library *weft__library_find_loaded(const char *name) {
    weft__wide_path wide;
    HMODULE module;
    return weft__path_widen(wide, name) && GetModuleHandleExW(0, wide, &module)
               ? (weft__library *)module
               : NULL;
}

void *weft__library_function(weft__library *library, const char *name) {
    return (void *)GetProcAddress(library ? (HMODULE)library : GetModuleHandleW(NULL), name);
}

bool weft__library_real_path(weft__library *library, char path[WEFT__PATH_SIZE]) {
    return weft__path_resolve(path, weft__library_path_of(library));
}

const char *weft__library_path_of(const void *function) {
    const weft__image *image = weft__module_at(function);
    return image ? image->path : "";
}
