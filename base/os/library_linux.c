/* Shared libraries on Linux. A weft__library pointer is a handle from dlopen. */
#include "base/os/library.h"
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* A static program has no dynamic symbol table in which to find dlopen. */
bool weft__libraries_can_load(void) { return dlsym(RTLD_DEFAULT, "dlopen"); }

weft__library *weft__library_open(const char *name, const char **reason) {
    weft__library *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library) *reason = dlerror();
    return library;
}

/* dlopen gives no error code. Its message has the name of the file at fault, and then a colon. */
bool weft__library_was_absent(const char *name, const char *reason) {
    const char *found = strstr(reason, name);
    return found && (found == reason || found[-1] == ' ') && found[strlen(name)] == ':' &&
           strstr(found, strerror(ENOENT));
}

weft__library *weft__library_find_loaded(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_NOLOAD);
}

void *weft__library_function(weft__library *library, const char *name) {
    return dlsym(library, name);
}

bool weft__library_real_path(weft__library *library, char path[WEFT__PATH_SIZE]) {
    struct link_map *map;
    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && realpath(map->l_name, path);
}

const char *weft__library_path_of(const void *function) {
    Dl_info found;
    return dladdr(function, &found) ? found.dli_fname : "";
}
