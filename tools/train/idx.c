/* Reads IDX files. zlib tells by a file's content whether it is gzipped. */
#include "tools/train/idx.h"
#include "tools/train/network.h"
#include <stdio.h>
#include <string.h>
#include <weft.h>
#include <zlib.h>

enum { UNSIGNED_BYTES = 0x08, INTEGERS = 0x0c }; /* the types of element that are read */
enum { MAX_ITEMS = 1 << 30, QMNIST_COLUMNS = 8 };
static const int64_t max_bytes = (int64_t)1 << 32;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the files' numbers need swapping");

static int fail_to_read(gzFile stream, const char *path, const char *where) {
    int code;
    gzerror(stream, &code);
    if (code == Z_ERRNO) return weft_fail(WEFT_EIO, "cannot read %s: %m", path);
    if (code == Z_OK || code == Z_BUF_ERROR)
        return weft_fail(WEFT_EIO, "%s is cut off %s", path, where);
    return weft_fail(WEFT_EIO, "%s is damaged: it does not unzip", path);
}

static int read_header(idx_file *file, gzFile stream, bool holds_labels, int *type) {
    uint8_t magic[4];
    uint32_t sizes[UINT8_MAX];
    if (!gzfread(magic, sizeof magic, 1, stream))
        return fail_to_read(stream, file->path, "in its header");
    if (magic[0] || magic[1] || !magic[3])
        return weft_fail(WEFT_EINVAL, "%s is not an IDX file%s", file->path,
                         magic[0] == 0x1f && magic[1] == 0x8b ? ": it was gzipped twice" : "");
    *type = magic[2];
    if (*type != UNSIGNED_BYTES && !(*type == INTEGERS && holds_labels))
        return weft_fail(WEFT_EINVAL, "%s holds IDX type 0x%02x, not unsigned bytes (0x08)",
                         file->path, *type);
    if (!gzfread(sizes, magic[3] * sizeof *sizes, 1, stream))
        return fail_to_read(stream, file->path, "in its header");

    int64_t count = __builtin_bswap32(sizes[0]), item_size = *type == INTEGERS ? 4 : 1;
    for (int i = 1; i < magic[3] && item_size <= MAX_WIDTH; i++)
        item_size *= __builtin_bswap32(sizes[i]);
    if (!count || !item_size) return weft_fail(WEFT_EINVAL, "%s holds no data", file->path);
    if (count > MAX_ITEMS || item_size > MAX_WIDTH || count * item_size > max_bytes)
        return weft_fail(WEFT_EINVAL,
                         "%s is too large by its header: the limits are 4 GiB, %d items, and %d "
                         "bytes in each",
                         file->path, MAX_ITEMS, MAX_WIDTH);
    file->count = (int)count;
    file->item_size = (int)item_size;
    if (magic[3] > 1) file->item_rows = (int)__builtin_bswap32(sizes[1]);
    return 0;
}

static int read_items(idx_file *file, gzFile stream) {
    /* Asking for one byte more than the data makes zlib read the gzip checksum, and report an error
     * if the checksum is missing. */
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

/* Turns 32-bit labels into bytes. QMNIST follows each label with seven more numbers about the
 * image, which are dropped. */
static int narrow_labels(idx_file *file) {
    if (file->item_size != 4 && file->item_size != 4 * QMNIST_COLUMNS)
        return weft_fail(WEFT_EINVAL, "%s does not hold labels: its items have %d numbers, not 1",
                         file->path, file->item_size / 4);
    for (int i = 0; i < file->count; i++) {
        uint32_t label;
        memcpy(&label, file->bytes + (size_t)i * file->item_size, sizeof label);
        label = __builtin_bswap32(label);
        if (label >= MAX_CLASSES)
            return weft_fail(WEFT_EINVAL, "%s has the label %d, but labels are from 0 to %d",
                             file->path, (int32_t)label, MAX_CLASSES - 1);
        file->bytes[i] = (uint8_t)label;
    }
    file->item_size = file->item_rows = 1;
    return 0;
}

static int read_file(idx_file *file, const char *path, bool holds_labels) {
    *file = (idx_file){.path = path, .item_rows = 1};
    gzFile stream = gzopen(path, "rbe");
    if (!stream) return weft_fail(WEFT_EIO, "cannot open %s: %m", path);
    int type = 0, error = read_header(file, stream, holds_labels, &type);
    if (!error) error = read_items(file, stream);
    gzclose(stream);
    if (error || !holds_labels) return error;
    if (type == INTEGERS) return narrow_labels(file);
    if (file->item_size == 1) return 0;
    return weft_fail(WEFT_EINVAL, "%s does not hold labels: its items have %d bytes, not 1", path,
                     file->item_size);
}

static bool are_equal(const idx_file *a, const idx_file *b) {
    return a->bytes && b->bytes && a->count == b->count && a->item_size == b->item_size &&
           !memcmp(a->bytes, b->bytes, (size_t)a->count * a->item_size);
}

int idx_read(idx_file *file, const path_list *copies, bool holds_labels) {
    int error = read_file(file, copies->path, holds_labels);
    for (const path_list *each = copies->next; each && !error; each = each->next) {
        idx_file copy;
        error = read_file(&copy, each->path, holds_labels);
        if (!error && !are_equal(file, &copy))
            error = weft_fail(WEFT_EINVAL, "%s and %s differ; keep only one of them", copy.path,
                              file->path);
    }
    return error;
}
