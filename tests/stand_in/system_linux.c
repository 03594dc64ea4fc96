/* system.h on Linux. */
#include "tests/stand_in/system.h"
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *stand_in_shell_path(const char *path) { return path; }

bool stand_in_is_library(const void *image) { return strncmp(image, ELFMAG, SELFMAG) == 0; }

/* The file stays open, or the loader would take the next library of this name for this one. */
stand_in_library stand_in_load(const void *image) {
    const ElfW(Ehdr) *header = image;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    int file = memfd_create("stand-in module", MFD_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    bool is_written = write(file, image, size) == (ssize_t)size;
    return (stand_in_library){is_written ? dlopen(path, RTLD_NOW) : NULL, file};
}

void stand_in_unload(stand_in_library library) {
    if (library.handle) dlclose(library.handle);
    close((int)library.file);
}
