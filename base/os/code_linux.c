/* Executable memory on Linux. No mapping ever gains the right to execute, so it also works where
 * the kernel forbids that (PR_SET_MDWE). The file never changes once it is mapped, and the kernel
 * brings the instruction cache up to date as it maps each page, so nothing needs flushing. */
#include "base/os/code.h"
#include "base/os/pages.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/error.h>

static int refuse(const char *step) {
    bool forbidden = errno == EACCES || errno == EPERM || errno == ENOSYS;
    return weft_fail(forbidden ? WEFT_ENOTSUP : WEFT_ENOMEM, "cannot %s executable code: %s", step,
                     strerror(errno));
}

/* A host may close every descriptor, as a daemon does, and open a file of its own in that place. */
static bool is_open(const weft__code *code) {
    struct stat file;
    return code->inode && fstat(code->descriptor, &file) == 0 && file.st_dev == code->device &&
           file.st_ino == code->inode;
}

static int make_file(weft__code *code, const char *contents, size_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
        errno = EFBIG; /* the write itself might end the process, with SIGXFSZ */
        return refuse("make a file for");
    }
    int descriptor = memfd_create("weft-code", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0) return refuse("make a file for");
    struct stat file;
    errno = ENOSPC; /* what a short write means */
    if (write(descriptor, contents, size) != (ssize_t)size ||
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
        fstat(descriptor, &file)) {
        int error = refuse("write and seal");
        close(descriptor);
        return error;
    }
    code->descriptor = descriptor;
    code->device = file.st_dev;
    code->inode = file.st_ino;
    return 0;
}

static int open_file(weft__code *code) {
    size_t size = code->pattern_count * code->size;
    char *contents = weft__alloc(size);
    if (!contents) return WEFT_ENOMEM;
    for (size_t at = 0; at < size; at += code->pattern_size)
        memcpy(contents + at, (const char *)code->patterns + at / code->size * code->pattern_size,
               code->pattern_size);
    int error = make_file(code, contents, size);
    weft__free(contents);
    return error;
}

int weft__code_map(weft__code *code, size_t pattern, void *begin) {
    WEFT__DEFER_PTHREAD_CANCEL;
    int error = is_open(code) ? 0 : open_file(code);
    if (error) return error;
    /* Private, because before Linux 6.7 a sealed file has no shared mappings, even to read. */
    if (weft__chaos_fails() ||
        mmap(begin, code->size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, code->descriptor,
             (off_t)(pattern * code->size)) == MAP_FAILED)
        return refuse("map");
    return 0;
}

void weft__code_describe(weft__sysinfo *facts) {
    weft__code trial = {"", 1, 1, weft__page_size()};
    char why_not[128] = "no address space is left";
    void *page = weft__pages_reserve(trial.size);
    bool mapped = page && weft__code_map(&trial, 0, page) == 0;
    if (page && !mapped) snprintf(why_not, sizeof why_not, "%s", weft_last_error());
    if (page) weft__pages_unreserve(page, trial.size);
    if (is_open(&trial)) close(trial.descriptor);
    weft__sysinfo_text(facts, "mapping", mapped ? "sealed memfd" : NULL, why_not);
}

int weft__code_allow_refetch(void) {
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0) == 0)
        return 0;
    return weft_fail(WEFT_ENOTSUP, "processors cannot be made to see changed code: membarrier: %s",
                     strerror(errno));
}

void weft__code_refetch(void) {
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
}
