/* Folders and whole files on Linux. */
#include "base/os/folder.h"
#include "base/os/system.h"
#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(WEFT__PATH_SIZE >= PATH_MAX, "realpath writes up to PATH_MAX bytes");

/* ---- Paths. ---- */

bool weft__path_exists(const char *path) { return access(path, F_OK) == 0; }

bool weft__path_is_regular_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool weft__path_resolve(char resolved[WEFT__PATH_SIZE], const char *path) {
    return realpath(path, resolved);
}

/* As in the XDG Base Directory Specification, which says to ignore a relative XDG_CACHE_HOME. */
bool weft__user_cache_folder(char path[WEFT__PATH_SIZE]) {
    const char *base = weft__environment("XDG_CACHE_HOME"), *below = "";
    if (!base || *base != '/') {
        base = weft__environment("HOME");
        below = "/.cache";
    }
    return base && *base && snprintf(path, WEFT__PATH_SIZE, "%s%s", base, below) < WEFT__PATH_SIZE;
}

/* ---- Reading. ---- */

/* A program can set a file's mtime back, but not its ctime. */
static weft__file_stamp stamp_of(const struct stat *status) {
    return (weft__file_stamp){status->st_ino, (size_t)status->st_size,
                              (uint64_t)status->st_ctim.tv_sec * 1000000000 +
                                  (uint64_t)status->st_ctim.tv_nsec};
}

bool weft__file_stamp_get(weft__file_stamp *stamp, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return false;
    *stamp = stamp_of(&status);
    return true;
}

bool weft__file_reader_open(weft__file_reader *reader, const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    struct stat status;
    if (fstat(descriptor, &status) != 0) {
        close(descriptor);
        return false;
    }
    *reader = (weft__file_reader){descriptor, stamp_of(&status)};
    return true;
}

bool weft__file_reader_finish(weft__file_reader *reader, void *buffer) {
    int descriptor = (int)reader->handle;
    size_t size = reader->stamp.size;
    bool is_whole = buffer && read(descriptor, buffer, size) == (ssize_t)size;
    close(descriptor);
    return is_whole;
}

/* ---- Writing. ---- */

/* Errors are ignored: creating the file then fails. */
static void make_parent_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* Writes a temporary file in the same folder, and renames it over the path. */
bool weft__file_replace(const char *path, const weft__file_piece *pieces, size_t count) {
    char temporary[WEFT__PATH_SIZE + sizeof ".XXXXXX"];
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    make_parent_folders(temporary);
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0) return false;
    bool is_whole = true;
    for (const weft__file_piece *each = pieces; is_whole && each < pieces + count; each++)
        is_whole = write(descriptor, each->data, each->size) == (ssize_t)each->size;
    if (close(descriptor) == 0 && is_whole && rename(temporary, path) == 0) return true;
    unlink(temporary);
    return false;
}
