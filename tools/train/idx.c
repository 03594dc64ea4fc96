/* Finds and reads IDX files. zlib tells by a file's content whether it is gzipped. */
#include "tools/train/idx.h"
#include "tools/train/network.h"
#include <dirent.h>
#include <endian.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <weft.h>
#include <zlib.h>

enum { UNSIGNED_BYTES = 8, MAX_ITEMS = 1 << 30 };
static const int64_t max_bytes = (int64_t)1 << 32;

static int fail_to_read(gzFile stream, const char *path, const char *where) {
    int code;
    gzerror(stream, &code);
    if (code == Z_ERRNO) return weft_fail(WEFT_EIO, "cannot read %s: %m", path);
    if (code == Z_OK || code == Z_BUF_ERROR)
        return weft_fail(WEFT_EIO, "%s is cut off %s", path, where);
    return weft_fail(WEFT_EIO, "%s is damaged: it does not unzip", path);
}

static int read_header(idx_file *file, gzFile stream) {
    uint8_t magic[4];
    uint32_t sizes[UINT8_MAX];
    if (!gzfread(magic, sizeof magic, 1, stream))
        return fail_to_read(stream, file->path, "in its header");
    if (magic[0] || magic[1] || !magic[3])
        return weft_fail(WEFT_EINVAL, "%s is not an IDX file%s", file->path,
                         magic[0] == 0x1f && magic[1] == 0x8b ? ": it was gzipped twice" : "");
    if (magic[2] != UNSIGNED_BYTES)
        return weft_fail(WEFT_EINVAL, "%s holds IDX type 0x%02x, not unsigned bytes (0x08)",
                         file->path, magic[2]);
    if (!gzfread(sizes, magic[3] * sizeof *sizes, 1, stream))
        return fail_to_read(stream, file->path, "in its header");

    int64_t count = be32toh(sizes[0]), item_size = 1;
    for (int i = 1; i < magic[3] && item_size <= MAX_WIDTH; i++) item_size *= be32toh(sizes[i]);
    if (!count || !item_size) return weft_fail(WEFT_EINVAL, "%s holds no data", file->path);
    if (count > MAX_ITEMS || item_size > MAX_WIDTH || count * item_size > max_bytes)
        return weft_fail(WEFT_EINVAL,
                         "%s is too large by its header: the limits are 4 GiB, %d items, and %d "
                         "bytes in each",
                         file->path, MAX_ITEMS, MAX_WIDTH);
    file->count = (int)count;
    file->item_size = (int)item_size;
    if (magic[3] > 1) file->item_rows = (int)be32toh(sizes[1]);
    return 0;
}

static int read_items(idx_file *file, gzFile stream) {
    /* Asking for a byte too many makes zlib read on to the checksum, and miss it if it is gone. */
    size_t size = (size_t)file->count * file->item_size;
    file->bytes = weft_gc_alloc_data(size + 1);
    if (!file->bytes) return weft_fail(WEFT_ENOMEM, "%s: %s", file->path, weft_last_error());
    size_t length = gzfread(file->bytes, 1, size + 1, stream);
    int code;
    gzerror(stream, &code);
    if (length == size && code == Z_OK) return 0;
    if (length > size)
        return weft_fail(WEFT_EINVAL, "%s is longer than the %d items that its header gives",
                         file->path, file->count);
    char where[64] = "before its checksum";
    if (length < size)
        snprintf(where, sizeof where, "after %zu of its %d items", length / file->item_size,
                 file->count);
    return fail_to_read(stream, file->path, where);
}

static int read_file(idx_file *file) {
    gzFile stream = gzopen(file->path, "rbe");
    if (!stream) return weft_fail(WEFT_EIO, "cannot open %s: %m", file->path);
    int error = read_header(file, stream);
    if (!error) error = read_items(file, stream);
    gzclose(stream);
    return error;
}

/* Downloads often leave a file beside its gzipped copy, or beside a folder of the same name. Until
 * a file is found, found->path names such a folder. */
static int read_candidate(idx_file *found, const char *folder, const char *name) {
    char *path = weft_gc_alloc_data(strlen(folder) + strlen(name) + 2);
    if (!path) return WEFT_ENOMEM;
    sprintf(path, folder[strlen(folder) - 1] == '/' ? "%s%s" : "%s/%s", folder, name);
    struct stat status;
    if (!stat(path, &status) && S_ISDIR(status.st_mode)) {
        if (!found->bytes) found->path = path;
        return 0;
    }

    idx_file file = {.path = path, .item_size = 1, .item_rows = 1};
    int error = read_file(&file);
    if (error || !file.bytes) return error;
    if (found->bytes &&
        (file.count != found->count || file.item_size != found->item_size ||
         memcmp(file.bytes, found->bytes, (size_t)file.count * file.item_size) != 0))
        return weft_fail(WEFT_EINVAL, "%s and %s differ; keep only one of them", found->path, path);
    *found = file;
    return 0;
}

int idx_read(idx_file *file, const char *folder, const char *split, const char *kind) {
    char pattern[80];
    snprintf(pattern, sizeof pattern, "@(%s)[-._]%s[-._]idx[0-9][-._]ubyte?(.gz)",
             strcmp(split, "t10k") ? split : "t10k|test", kind);
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort), error = 0;
    if (count < 0) return weft_fail(WEFT_EIO, "cannot open the data folder %s: %m", folder);
    *file = (idx_file){0};
    for (int i = 0; i < count; i++) {
        if (!error && !fnmatch(pattern, entries[i]->d_name, FNM_CASEFOLD | FNM_EXTMATCH))
            error = read_candidate(file, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    if (error || file->bytes) return error;
    if (file->path)
        return weft_fail(WEFT_EIO, "%s is a folder, but the file itself must be in %s", file->path,
                         folder);
    return weft_fail(WEFT_EIO, "%s has no %s-%s-idx%d-ubyte, plain or gzipped", folder, split, kind,
                     strcmp(kind, "images") ? 1 : 3);
}
