/* Files on Windows. Reads and writes go to the descriptor's handle, so no line ending is changed.
 */
#include "base/os/error_windows.h"
#include "base/os/path_windows.h"
#include <errno.h>
#include <io.h>

enum { LARGEST_WRITE = 1 << 30 };

static OVERLAPPED at_offset(uint64_t offset) {
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

/* `position` is NULL for the handle's own, and is otherwise used for each part. */
static int write_all(HANDLE file, const char *data, size_t size, OVERLAPPED *position) {
    if (!file) return EBADF;
    for (DWORD written; size > 0; data += written, size -= written)
        if (!WriteFile(file, data, size < LARGEST_WRITE ? size : LARGEST_WRITE, &written, position))
            return weft__last_errno();
    return 0;
}

int weft__file_write_all(int descriptor, const void *data, size_t size) {
    return write_all(weft__handle_of(descriptor), data, size, NULL);
}

void weft__write_standard_error(const char *text, size_t size) {
    DWORD saved = GetLastError();
    weft__file_write_all(2, text, size);
    SetLastError(saved);
}

int weft__file_check_descriptor(int descriptor) { return weft__handle_of(descriptor) ? 0 : EBADF; }

/* Only an attempt can tell whether a folder allows a new file. */
int weft__file_check_writable(const char *path) {
    HANDLE file = weft__handle_open(path, GENERIC_WRITE, OPEN_EXISTING, 0);
    if (file == INVALID_HANDLE_VALUE && GetLastError() == ERROR_FILE_NOT_FOUND)
        file = weft__handle_open(path, GENERIC_WRITE, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE);
    if (file == INVALID_HANDLE_VALUE) return weft__last_errno();
    CloseHandle(file);
    return 0;
}

/* ---- Owned files. ---- */

/* The identity of a pipe or a console is its handle. */
static weft__owned_file identify(int descriptor, uint64_t *size) {
    HANDLE handle = weft__handle_of(descriptor);
    BY_HANDLE_FILE_INFORMATION info;
    *size = UINT64_MAX;
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileInformationByHandle(handle, &info))
        return (weft__owned_file){handle, descriptor, 0, (uintptr_t)handle};
    *size = (uint64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow;
    return (weft__owned_file){true, descriptor, info.dwVolumeSerialNumber,
                              (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow};
}

/* *size is UINT64_MAX for anything but a regular file. */
static bool is_same_file(const weft__owned_file *file, int descriptor, uint64_t *size) {
    weft__owned_file other = identify(descriptor, size);
    return file->was_opened && other.was_opened && other.volume == file->volume &&
           other.id == file->id;
}

int weft__owned_file_adopt(weft__owned_file *file, int descriptor) {
    *file = identify(descriptor, &(uint64_t){0});
    return file->was_opened ? 0 : EBADF;
}

bool weft__owned_file_is_open(const weft__owned_file *file) {
    return file->was_opened && is_same_file(file, file->descriptor, &(uint64_t){0});
}

int weft__owned_file_close(weft__owned_file *file) {
    bool failed = weft__owned_file_is_open(file) && _close(file->descriptor) != 0;
    file->was_opened = false;
    return failed ? EIO : 0;
}

static int truncate_to(HANDLE file, uint64_t size) {
    FILE_END_OF_FILE_INFO end = {{.QuadPart = (LONGLONG)size}};
    return SetFileInformationByHandle(file, FileEndOfFileInfo, &end, sizeof end)
               ? 0
               : weft__last_errno();
}

/* Windows's locks keep readers out too, so the locked byte lies beyond any contents. */
static int lock_and_truncate(HANDLE file, const char *signature) {
    if (GetFileType(file) != FILE_TYPE_DISK) return 0;
    OVERLAPPED beyond = at_offset(INT64_MAX - 1);
    if (!LockFileEx(file, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &beyond) &&
        GetLastError() == ERROR_LOCK_VIOLATION)
        return EWOULDBLOCK;
    char opening[64];
    DWORD length;
    if (!ReadFile(file, opening, strnlen(signature, sizeof opening), &length, NULL))
        return weft__last_errno();
    return memcmp(opening, signature, length) == 0 ? truncate_to(file, 0) : EEXIST;
}

int weft__owned_file_create(weft__owned_file *file, const char *path, const char *signature) {
    int descriptor = weft__handle_adopt(
        weft__handle_open(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, 0), 0);
    if (descriptor < 0) return -descriptor;
    int error = lock_and_truncate(weft__handle_of(descriptor), signature);
    if (!error) return weft__owned_file_adopt(file, descriptor);
    _close(descriptor);
    return error;
}

/* An offset of all ones means the end of the file. */
int weft__owned_file_write(const weft__owned_file *file, const void *data, size_t size) {
    OVERLAPPED end = at_offset(UINT64_MAX);
    HANDLE handle = weft__handle_of(file->descriptor);
    return write_all(handle, data, size, GetFileType(handle) == FILE_TYPE_DISK ? &end : NULL);
}

/* ---- Changing what has been written. ---- */

bool weft__owned_file_is_private(const weft__owned_file *file, uint64_t size) {
    uint64_t present;
    return !is_same_file(file, 1, &present) && !is_same_file(file, 2, &present) &&
           is_same_file(file, file->descriptor, &present) && present == size;
}

/* Each write says where it goes. */
void weft__owned_file_set_appending(const weft__owned_file *file, bool is_appending) {
    (void)file, (void)is_appending;
}

int weft__owned_file_write_at(const weft__owned_file *file, const void *data, size_t size,
                              uint64_t offset) {
    OVERLAPPED position = at_offset(offset);
    return write_all(weft__handle_of(file->descriptor), data, size, &position);
}

int weft__owned_file_truncate(const weft__owned_file *file, uint64_t size) {
    return truncate_to(weft__handle_of(file->descriptor), size);
}
