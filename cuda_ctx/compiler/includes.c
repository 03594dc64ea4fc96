/* Finding the files that a kernel's source includes, since NVRTC does not report those that it
 * read. A digest of those files is part of the disk cache's key.
 *
 * The scan may find too many files, but never too few without clearing `complete`. It ignores
 * conditionals and comments, and looks for each name in every folder where the compiler might.
 * Every file that exists adds to the digest, so the digest also changes when a new header hides
 * another. */
#include "cuda_ctx/compiler/includes.h"
#include "base/os/folder.h"
#include "base/os/system.h"
#include "base/runtime/memory.h"
#include "base/runtime/tree.h"
#include "cuda_ctx/compiler/cache.h"
#include "cuda_ctx/driver/names.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- The toolkit's folders. ---- */

/* The resolved path, from malloc, or NULL. */
static char *resolve_to_copy(const char *path) {
    char resolved[WEFT__PATH_SIZE];
    size_t size = weft__path_resolve(resolved, path) ? strlen(resolved) + 1 : 0;
    char *copy = size ? malloc(size) : NULL;
    return copy ? memcpy(copy, resolved, size) : NULL;
}

/* Adds root/subfolder to the path, if it contains the file or folder `marker` and is not listed
 * yet. */
static void add_folder(weft__include_path *path, const char *root, const char *subfolder,
                       const char *marker) {
    char name[WEFT__PATH_SIZE];
    if (path->count == WEFT__MOST_INCLUDE_FOLDERS ||
        snprintf(name, sizeof name, "%s/%s/%s", root, subfolder, marker) >= WEFT__PATH_SIZE ||
        !weft__path_exists(name))
        return;
    name[strlen(name) - strlen(marker)] = '\0';
    char *folder = resolve_to_copy(name);
    bool is_new = folder;
    for (size_t index = 0; is_new && index < path->count; index++)
        is_new = strcmp(path->folders[index], folder) != 0;
    if (is_new)
        path->folders[path->count++] = folder;
    else
        free(folder);
}

/* From CUDA 13, CUB and libcu++ are in a folder of their own. */
static void add_toolkit(weft__include_path *path, const char *root) {
    add_folder(path, root, "include", "cuda_fp16.h");
    add_folder(path, root, "include/cccl", "cuda/std");
}

void weft__include_path_find(weft__include_path *path, const char *compiler_file) {
    *path = (weft__include_path){0};
    char *library_folder = resolve_to_copy(compiler_file);
    if (library_folder) {
        *strrchr(library_folder, '/') = '\0';
        add_folder(path, library_folder, "../include", "cuda_fp16.h");
        add_folder(path, library_folder, "../include/cccl", "cuda/std");
        add_folder(path, library_folder, "../../include", "cuda_fp16.h"); /* Debian's packages */
        /* pip's packages for CUDA 12 */
        add_folder(path, library_folder, "../../cuda_runtime/include", "cuda_fp16.h");
        add_folder(path, library_folder, "../../cuda_nvcc/include", "crt");
        add_folder(path, library_folder, "../../cuda_cccl/include", "cuda/std");
    }
    free(library_folder);
    const char *root = weft__environment("CUDA_PATH");
    if (root && *root) add_toolkit(path, root);
    if (weft__cu_names.default_toolkit) add_toolkit(path, weft__cu_names.default_toolkit);
}

void weft__include_path_clear(weft__include_path *path) {
    while (path->count) free(path->folders[--path->count]);
}

/* ---- Scanning. ---- */

typedef struct weft__header_stamp {
    struct weft__header_stamp *next;
    weft__file_stamp stamp; /* all zero if the file could not be opened */
    char path[];
} header;

typedef struct scan {
    weft__includes *found;
    const weft__include_path *path;
    void *seen;     /* a tree of the headers' paths */
    header *unread; /* found, and not yet scanned */
    header *read;   /* scanned, and not kept in found->own */
} scan;

static int compare_paths(const void *left, const void *right) { return strcmp(left, right); }

/* Makes the absolute path of folder/name, or returns false if that is not a regular file. Links are
 * resolved only in the folder. If the file itself is a link, the compiler looks for its includes
 * beside the link, and not beside the link's target. */
static bool resolve(char path[WEFT__PATH_SIZE], const char *folder, const char *name, int length) {
    char given[WEFT__PATH_SIZE];
    if (snprintf(given, WEFT__PATH_SIZE, "%s%s%.*s", folder, *folder ? "/" : "", length, name) >=
            WEFT__PATH_SIZE ||
        !weft__path_is_regular_file(given))
        return false;
    ptrdiff_t folder_length = weft__path_file_name(given) - given;
    if (folder_length <= 0) return false;
    char *slash = given + folder_length - 1;
    *slash = '\0';
    if (!weft__path_resolve(path, slash == given ? "/" : given)) return false;
    size_t used = strlen(path);
    return snprintf(path + used, WEFT__PATH_SIZE - used, "/%s", slash + 1) <
           (int)(WEFT__PATH_SIZE - used);
}

static void note_file(scan *self, const char *folder, const char *name, int length) {
    char path[WEFT__PATH_SIZE];
    if (!resolve(path, folder, name, length)) return;
    size_t size = strlen(path) + 1;
    self->found->digest = weft__cache_hash(self->found->digest, path, size);
    if (weft__tree_find(&self->seen, path, compare_paths)) return;
    header *made = weft__alloc_no_error(sizeof *made + size);
    if (made && weft__tree_insert(&self->seen, memcpy(made->path, path, size), compare_paths)) {
        made->next = self->unread;
        self->unread = made;
    } else {
        weft__free(made);
        self->found->complete = false;
    }
}

/* NVRTC looks in the including file's folder and on the include path. The kernel's source counts as
 * a file in the working folder. */
static void note_name(scan *self, const char *folder, const char *name, int length) {
    if (weft__path_is_absolute(name)) {
        note_file(self, "", name, length);
        return;
    }
    note_file(self, folder, name, length);
    for (size_t index = 0; index < self->path->count; index++)
        note_file(self, self->path->folders[index], name, length);
}

static const char *skip_blanks_and_comments(const char *at) {
    for (;;) {
        at += strspn(at, " \t\f\v");
        const char *end = strncmp(at, "/*", 2) == 0 ? strstr(at + 2, "*/") : NULL;
        if (!end) return at;
        at = end + 2;
    }
}

/* Whether the word may follow a directive's # or its digraph %:. A comment just before the word may
 * hide either, so it counts too. */
static bool may_be_directive(const char *text, const char *word) {
    while (word > text && isblank((unsigned char)word[-1])) word--;
    if (word > text && word[-1] == '#') return true;
    return word > text + 1 && (strncmp(word - 2, "%:", 2) == 0 || strncmp(word - 2, "*/", 2) == 0);
}

static void join_continued_lines(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (from[0] == '\\' && from[1] == '\n')
            from += 1;
        else if (from[0] == '\\' && from[1] == '\r' && from[2] == '\n')
            from += 2;
        else
            *to++ = *from;
    }
    *to = '\0';
}

/* Searching for "include" finds #include, #include_next and __has_include. */
static void scan_text(scan *self, char *text, const char *folder) {
    join_continued_lines(text);
    for (const char *word = text; (word = strstr(word, "include")); word++) {
        const char *at = word + strlen("include");
        if (strncmp(at, "_next", strlen("_next")) == 0) at += strlen("_next");
        at = skip_blanks_and_comments(at);
        if (*at == '(') at = skip_blanks_and_comments(at + 1);
        if (*at == '"' || *at == '<') {
            size_t length = strcspn(at + 1, *at == '"' ? "\"\n" : ">\n");
            if (length < WEFT__PATH_SIZE) note_name(self, folder, at + 1, (int)length);
        } else if (may_be_directive(text, word)) {
            self->found->complete = false;
        }
    }
}

/* The file's text with a terminating zero, which the caller frees, or NULL. */
static char *read_header(header *file) {
    weft__file_reader reader;
    if (!weft__file_reader_open(&reader, file->path)) return NULL;
    file->stamp = reader.stamp;
    char *text = weft__alloc_no_error(file->stamp.size + 1);
    if (weft__file_reader_finish(&reader, text)) return text;
    weft__free(text);
    return NULL;
}

static void scan_header(scan *self, header *file) {
    char *text = read_header(file), folder[WEFT__PATH_SIZE];
    self->found->complete &= text != NULL;
    if (!text) return;
    self->found->digest = weft__cache_hash(self->found->digest, text, file->stamp.size + 1);
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(file->path, '/') - file->path),
             file->path);
    scan_text(self, text, folder);
    weft__free(text);
}

static bool is_in_toolkit(const weft__include_path *path, const header *file) {
    for (size_t index = 0; index < path->count; index++) {
        size_t length = strlen(path->folders[index]);
        if (strncmp(file->path, path->folders[index], length) == 0 && file->path[length] == '/')
            return true;
    }
    return false;
}

static void free_headers(header *first) {
    for (header *next; first; first = next) {
        next = first->next;
        weft__free(first);
    }
}

static void keep_key(void *key) { (void)key; }

void weft__includes_scan(weft__includes *found, const char *source,
                         const weft__include_path *path) {
    size_t size = strlen(source) + 1;
    char *text = weft__alloc_no_error(size);
    *found = (weft__includes){WEFT__EMPTY_HASH, text != NULL};
    scan self = {found, path};
    if (text) scan_text(&self, memcpy(text, source, size), ".");
    weft__free(text);
    for (header *file; (file = self.unread);) {
        self.unread = file->next;
        scan_header(&self, file);
        header **list =
            is_in_toolkit(path, file) || !file->stamp.file_id ? &self.read : &found->own;
        file->next = *list;
        *list = file;
    }
    weft__tree_clear(&self.seen, keep_key);
    free_headers(self.read);
}

/* A header that has been deleted does not count as changed, so the kernel stays usable. */
bool weft__includes_changed(const weft__includes *found) {
    for (const header *file = found->own; file; file = file->next) {
        weft__file_stamp now, then = file->stamp;
        if (weft__file_stamp_get(&now, file->path) &&
            (now.file_id != then.file_id || now.size != then.size ||
             now.changed_at != then.changed_at))
            return true;
    }
    return false;
}

void weft__includes_clear(weft__includes *found) {
    free_headers(found->own);
    found->own = NULL;
}
