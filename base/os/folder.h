/* Looking for files in folders, and reading and replacing whole files. These functions block. Paths
 * are UTF-8. On every system '/' is accepted as a separator, and is the one that results use. */
#pragma once
#include "base/os/file.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Paths. ---- */

bool weft__path_exists(const char *path);
bool weft__path_is_regular_file(const char *path); /* follows links */

/* The absolute form of an existing path, with no links, "." or "..". False on failure. */
bool weft__path_resolve(char resolved[WEFT__PATH_SIZE], const char *path);

/* The folder where the user's programs keep caches, which may not exist yet. False if the user has
 * none, or its path is too long. */
bool weft__user_cache_folder(char path[WEFT__PATH_SIZE]);

/* ---- Reading. ---- */

/* Identifies one version of a file: writing to the file or replacing it gives a different stamp. */
typedef struct weft__file_stamp {
    uint64_t file_id; /* unique within its file system, and not 0 */
    size_t size;
    uint64_t changed_at; /* comparable only for equality */
} weft__file_stamp;

bool weft__file_stamp_get(weft__file_stamp *stamp, const char *path); /* false on failure */

typedef struct weft__file_reader {
    intptr_t handle;
    weft__file_stamp stamp;
} weft__file_reader;

/* Opens a file and sets reader->stamp. If it returns true, weft__file_reader_finish must follow. */
bool weft__file_reader_open(weft__file_reader *reader, const char *path);

/* Reads reader->stamp.size bytes into the buffer, and closes the file. False if fewer were read, or
 * if the buffer is NULL. */
bool weft__file_reader_finish(weft__file_reader *reader, void *buffer);

/* ---- Writing. ---- */

typedef struct weft__file_piece {
    const void *data;
    size_t size;
} weft__file_piece;

/* Creates or replaces a file atomically: a reader sees all of one writer's pieces, or the old file.
 * Missing folders are created. Only the user can read them and the file. False on failure. */
bool weft__file_replace(const char *path, const weft__file_piece *pieces, size_t count);
