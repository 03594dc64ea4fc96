/* The files that the runtime itself writes or reads. Paths are UTF-8. Functions that return int
 * give 0 or an errno. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { WEFT__PATH_SIZE = 4096 }; /* the longest path, with its zero */

/* Writes all of the bytes, and waits for room even if the descriptor does not block. It takes no
 * lock and allocates nothing, so it works in a crash. */
int weft__file_write_all(int descriptor, const void *data, size_t size);

/* Makes one attempt to write, and ignores a failure. So if standard error is non-blocking and full,
 * the text is dropped, and neither a pause nor a crash waits. Leaves errno unchanged. */
void weft__write_standard_error(const char *text, size_t size);

int weft__file_check_descriptor(int descriptor); /* 0 if it is open */

/* Whether opening the path for writing would work, without making or emptying the file. */
int weft__file_check_writable(const char *path);

bool weft__path_is_absolute(const char *path);
const char *weft__path_file_name(const char *path); /* the part after its last separator */
bool weft__working_folder(char path[WEFT__PATH_SIZE]);

/* ---- A file that Weft keeps open. A daemon may close every descriptor and open a file of its own
 * under the same number, so the record remembers which file it was. All zero is none. ---- */

typedef struct weft__owned_file {
    bool was_opened;
    int descriptor;
    uint64_t device, inode;
} weft__owned_file;

/* Takes charge of a descriptor, which it closes if that fails. */
int weft__owned_file_adopt(weft__owned_file *file, int descriptor);
bool weft__owned_file_is_open(const weft__owned_file *file);
void weft__owned_file_close(weft__owned_file *file);

/* Opens a file for appending, and locks it against other processes: EWOULDBLOCK if one has it. An
 * existing file is emptied only if it begins as `signature` does, and otherwise gives EEXIST. */
int weft__owned_file_create(weft__owned_file *file, const char *path, const char *signature);

/* Has `fill` write to the open file, and closes it. A failed write raises no signal. */
int weft__owned_file_fill(weft__owned_file *file, void (*fill)(FILE *stream));
