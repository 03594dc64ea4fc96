/* system.h on Windows. */
#include "tools/train/system.h"
#include <errno.h>
#include <sys/stat.h>
#include <windows.h>

/* As conda-forge names it, and as MSYS2 and OpenBLAS itself do. */
const char *const openblas_libraries[] = {"openblas.dll", "libopenblas.dll", NULL};
const char mpi_module[] = "libweft-train-mpi.dll";
const char system_path_separators[] = "/\\:";

size_t system_physical_memory(void) {
    MEMORYSTATUSEX status = {sizeof status};
    GlobalMemoryStatusEx(&status);
    return status.ullTotalPhys;
}

void system_survive_size_limit(void) {}
bool system_is_shell_job(void) { return false; }

/* ---- Drafts. ---- */

int draft_open(draft *file, const char *path) {
    DWORD attributes = GetFileAttributesA(path);
    if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY)
        return fail_to_save(path, "it is a folder");
    if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_READONLY)
        return fail_to_save(path, strerror(EACCES));
    char *name = NULL;
    DWORD length = GetFullPathNameA(path, sizeof file->target, file->target, &name);
    if (length == 0 || length >= sizeof file->target) return fail_to_save(path, "it is no path");
    if (!strncmp(file->target, "\\\\.\\", 4)) return fail_to_save(path, "it is not a regular file");
    if (!name) return fail_to_save(path, strerror(ENOENT));
    snprintf(file->path, sizeof file->path, "%.*s.weft-%lu", (int)(name - file->target),
             file->target, GetCurrentProcessId());
    file->stream = fopen(file->path, "wb");
    return file->stream ? 0 : fail_to_save(path, NULL);
}

/* An open file cannot be renamed, nor can one be replaced that another program has open. */
int draft_publish(draft *file, const char *path) {
    int error = _commit(_fileno(file->stream)) ? fail_to_save(path, NULL) : 0;
    fclose(file->stream);
    if (!error && !MoveFileExA(file->path, file->target, MOVEFILE_REPLACE_EXISTING))
        error = fail_to_save(path, "it cannot be replaced; another program may have it open");
    if (error) remove(file->path);
    return error;
}

void draft_discard(draft *file) {
    fclose(file->stream);
    remove(file->path);
}
