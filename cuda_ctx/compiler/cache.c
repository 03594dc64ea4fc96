/* The disk cache of compiled kernels. An entry is a file whose name is the target and a hash of the
 * source. It holds the image, the whole source and a checksum of the image, so neither damage nor a
 * hash collision can make the wrong code run. Entries are replaced atomically, so no lock is
 * needed. */
#include "cuda_ctx/compiler/cache.h"
#include "base/os/folder.h"
#include "base/runtime/log.h"
#include "base/runtime/memory.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

weft__setting weft__cache_setting = {"kernel_cache", WEFT__SETTING_CHOICE, .words = weft__on_or_off,
                                     .live = true, .value = 1};

/* FNV-1a (Fowler, Noll and Vo). */
uint64_t weft__cache_hash(uint64_t sum, const void *data, size_t size) {
    for (size_t index = 0; index < size; index++)
        sum = (sum ^ ((const uint8_t *)data)[index]) * 0x100000001b3;
    return sum;
}

static uint64_t hash(const void *data, size_t size) {
    return weft__cache_hash(WEFT__EMPTY_HASH, data, size);
}

static bool find_path(char path[WEFT__PATH_SIZE], const char *target, const char *source) {
    if (!weft__cache_setting.value || !weft__user_cache_folder(path)) return false;
    size_t used = strlen(path), room = WEFT__PATH_SIZE - used;
    return snprintf(path + used, room, "/weft/kernels/%s-%016" PRIx64, target,
                    hash(source, strlen(source))) < (int)room;
}

static bool is_entry(const char *entry, size_t size, const char *source) {
    size_t length = strlen(source);
    uint64_t sum;
    if (size <= length + sizeof sum) return false;
    size_t image_size = size - length - sizeof sum;
    memcpy(&sum, entry + size - sizeof sum, sizeof sum);
    return memcmp(entry + image_size, source, length) == 0 && sum == hash(entry, image_size);
}

void *weft__cache_load(const char *target, const char *source) {
    char path[WEFT__PATH_SIZE];
    weft__file_reader reader;
    if (!find_path(path, target, source) || !weft__file_reader_open(&reader, path)) return NULL;
    char *entry = weft__alloc_no_error(reader.stamp.size);
    if (weft__file_reader_finish(&reader, entry) && is_entry(entry, reader.stamp.size, source))
        return entry;
    weft__log(WEFT__LOG_INFO, "passed over the damaged cache entry %s", path);
    weft__free(entry);
    return NULL;
}

void weft__cache_store(const char *target, const char *source, const void *image, size_t size) {
    char path[WEFT__PATH_SIZE];
    if (!find_path(path, target, source)) return;
    uint64_t sum = hash(image, size);
    weft__file_piece pieces[] = {{image, size}, {source, strlen(source)}, {&sum, sizeof sum}};
    if (!weft__file_replace(path, pieces, sizeof pieces / sizeof *pieces))
        weft__log(WEFT__LOG_INFO, "could not write the cache entry %s", path);
}
