/* An entry is a file named for its target and a hash of its text. It holds the image, the text and
 * a checksum, so that neither damage nor a clash of hashes can run the wrong code. */
#include "cuda_ctx/compiler/cache.h"
#include "base/runtime/log.h"
#include "base/runtime/memory.h"
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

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

static bool find_path(char path[PATH_MAX], const char *target, const char *source) {
    const char *base = secure_getenv("XDG_CACHE_HOME"), *below = "";
    if (!base || *base != '/') {
        base = secure_getenv("HOME");
        below = "/.cache";
    }
    return weft__cache_setting.value && base && *base &&
           snprintf(path, PATH_MAX, "%s%s/weft/kernels/%s-%016" PRIx64, base, below, target,
                    hash(source, strlen(source))) < PATH_MAX;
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
    char path[PATH_MAX];
    int file = find_path(path, target, source) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return NULL;
    struct stat status;
    size_t size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    char *entry = weft__alloc_no_error(size);
    bool whole = entry && read(file, entry, size) == (ssize_t)size && is_entry(entry, size, source);
    close(file);
    if (whole) return entry;
    weft__log(WEFT__LOG_INFO, "passed over the damaged cache entry %s", path);
    weft__free(entry);
    return NULL;
}

static void make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* The rename lets a reader see one writer's entry whole, however many there are. */
void weft__cache_store(const char *target, const char *source, const void *image, size_t size) {
    char path[PATH_MAX], draft[PATH_MAX + sizeof ".XXXXXX"];
    if (!find_path(path, target, source)) return;
    make_folders(path);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file >= 0) {
        uint64_t sum = hash(image, size);
        size_t length = strlen(source);
        struct iovec parts[] = {
            {(void *)image, size}, {(void *)source, length}, {&sum, sizeof sum}};
        bool whole = writev(file, parts, 3) == (ssize_t)(size + length + sizeof sum);
        if (close(file) == 0 && whole && rename(draft, path) == 0) return;
        unlink(draft);
    }
    weft__log(WEFT__LOG_INFO, "could not write the cache entry %s", path);
}
