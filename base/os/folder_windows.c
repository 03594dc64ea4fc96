/* Folders and whole files on Windows. */
#include "base/os/folder.h"
#include "base/os/path_windows.h"
#include "base/os/system.h"
#include <stdio.h>

/* ---- Paths. ---- */

/* For a file or a folder, and without the right to read it. */
static HANDLE open_to_query(const char *path) {
    return weft__handle_open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

static DWORD attributes_of(const char *path) {
    weft__wide_path wide;
    return weft__path_widen(wide, path) ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
}

bool weft__path_exists(const char *path) { return attributes_of(path) != INVALID_FILE_ATTRIBUTES; }

/* INVALID_FILE_ATTRIBUTES has every bit set. */
bool weft__path_is_regular_file(const char *path) {
    return !(attributes_of(path) & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_DEVICE));
}

bool weft__path_resolve(char resolved[WEFT__PATH_SIZE], const char *path) {
    HANDLE file = open_to_query(path);
    if (file == INVALID_HANDLE_VALUE) return false;
    bool is_known = weft__handle_path(resolved, file);
    CloseHandle(file);
    return is_known;
}

bool weft__user_cache_folder(char path[WEFT__PATH_SIZE]) {
    const char *base = weft__environment("XDG_CACHE_HOME");
    if (!base || !weft__path_is_absolute(base)) base = weft__environment("LOCALAPPDATA");
    return base && *base && snprintf(path, WEFT__PATH_SIZE, "%s", base) < WEFT__PATH_SIZE;
}

/* ---- Reading. ---- */

/* A program can set a file's time of writing back, but that moves its ChangeTime. */
static bool read_stamp(weft__file_stamp *stamp, HANDLE file) {
    BY_HANDLE_FILE_INFORMATION info;
    FILE_BASIC_INFO times;
    if (!GetFileInformationByHandle(file, &info) ||
        !GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times))
        return false;
    uint64_t id = (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow;
    *stamp = (weft__file_stamp){id ? id : 1, (size_t)info.nFileSizeHigh << 32 | info.nFileSizeLow,
                                (uint64_t)times.ChangeTime.QuadPart};
    return true;
}

bool weft__file_stamp_get(weft__file_stamp *stamp, const char *path) {
    HANDLE file = open_to_query(path);
    if (file == INVALID_HANDLE_VALUE) return false;
    bool is_read = read_stamp(stamp, file);
    CloseHandle(file);
    return is_read;
}

bool weft__file_reader_open(weft__file_reader *reader, const char *path) {
    HANDLE file = weft__handle_open(path, GENERIC_READ, OPEN_EXISTING, 0);
    if (file == INVALID_HANDLE_VALUE) return false;
    reader->handle = (intptr_t)file;
    if (read_stamp(&reader->stamp, file)) return true;
    CloseHandle(file);
    return false;
}

bool weft__file_reader_finish(weft__file_reader *reader, void *buffer) {
    HANDLE file = (HANDLE)reader->handle;
    DWORD count;
    bool is_whole = buffer && ReadFile(file, buffer, (DWORD)reader->stamp.size, &count, NULL) &&
                    count == reader->stamp.size;
    CloseHandle(file);
    return is_whole;
}

/* ---- Writing. ---- */

/* Errors are ignored: creating the file then fails. The new folders inherit their parent's access
 * list, which in a user's profile admits only that user. */
static void make_parent_folders(wchar_t *path) {
    for (wchar_t *end = path; (end = wcschr(end + 1, '\\'));) {
        *end = 0;
        CreateDirectoryW(path, NULL);
        *end = '\\';
    }
}

/* Writes a temporary file in the same folder, and renames it over the path. A thread's id is unique
 * among all processes. */
bool weft__file_replace(const char *path, const weft__file_piece *pieces, size_t count) {
    char temporary[WEFT__PATH_SIZE + 16];
    snprintf(temporary, sizeof temporary, "%s.%lu", path, GetCurrentThreadId());
    weft__wide_path from, to;
    if (!weft__path_widen(from, temporary) || !weft__path_widen(to, path)) return false;
    make_parent_folders(from);
    HANDLE file = weft__handle_open(temporary, GENERIC_WRITE, CREATE_ALWAYS, 0);
    if (file == INVALID_HANDLE_VALUE) return false;
    bool is_whole = true;
    DWORD written;
    for (const weft__file_piece *each = pieces; is_whole && each < pieces + count; each++)
        is_whole =
            WriteFile(file, each->data, (DWORD)each->size, &written, NULL) && written == each->size;
    if (CloseHandle(file) && is_whole && MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING))
        return true;
    DeleteFileW(from);
    return false;
}
