/* system.h under Wine, whose drive Z: is the Linux machine's root. */
#include "tests/stand_in/system.h"
#include <stdio.h>
#include <windows.h>

const char *stand_in_shell_path(const char *path) {
    return *path && path[1] == ':' ? path + 2 : path;
}

bool stand_in_is_library(const void *image) { return strncmp(image, "MZ", 2) == 0; }

/* A stripped DLL ends with its last section. */
static DWORD size_of(const char *image) {
    const IMAGE_NT_HEADERS *headers =
        (const IMAGE_NT_HEADERS *)(image + ((const IMAGE_DOS_HEADER *)image)->e_lfanew);
    const IMAGE_SECTION_HEADER *last =
        IMAGE_FIRST_SECTION(headers) + headers->FileHeader.NumberOfSections - 1;
    return last->PointerToRawData + last->SizeOfRawData;
}

/* `file` is the path of a temporary copy. */
stand_in_library stand_in_load(const void *image) {
    char folder[MAX_PATH], *path = calloc(1, MAX_PATH);
    GetTempPathA(sizeof folder, folder);
    FILE *file = path && GetTempFileNameA(folder, "gpu", 0, path) ? fopen(path, "wb") : NULL;
    if (!file || !fwrite(image, size_of(image), 1, file) || fclose(file)) abort();
    return (stand_in_library){LoadLibraryA(path), (intptr_t)path};
}

void stand_in_unload(stand_in_library library) {
    if (library.handle) FreeLibrary(library.handle);
    remove((char *)library.file);
    free((char *)library.file);
}
