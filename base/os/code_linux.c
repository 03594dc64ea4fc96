/* Executable memory on Linux, from a sealed memfd. No existing mapping ever becomes executable, so
 * this also works under PR_SET_MDWE. The file never changes once it is mapped, and the kernel
 * brings the instruction cache up to date as it maps each page, so nothing needs flushing. */
#include "base/os/chaos.h"
#include "base/os/code.h"
#include "base/os/pages.h"
#include "base/os/thread.h"
#include "base/os/unseen_linux.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

const char weft__code_method[] = "sealed memfd";

static int make_file(weft__code *code, const char *contents, size_t size) {
    struct rlimit limit;
    /* A write past the limit on file sizes would end the process with SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) return EFBIG;
    int descriptor =
        weft__show_to_sanitizer(memfd_create("weft-code", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (descriptor < 0) return errno;
    code->failed_step = "write and seal";
    errno = ENOSPC; /* a short write sets no errno */
    if (write(descriptor, contents, size) == (ssize_t)size &&
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ==
            0)
        return weft__owned_file_adopt(&code->file, descriptor);
    int error = errno;
    close(descriptor);
    return error;
}

static int open_file(weft__code *code) {
    code->failed_step = "make a file for";
    size_t size = code->pattern_count * code->size;
    char *contents = weft__pages_map(size);
    if (!contents) return ENOMEM;
    for (size_t at = 0; at < size; at += code->pattern_size)
        memcpy(contents + at, (const char *)code->patterns + at / code->size * code->pattern_size,
               code->pattern_size);
    int error = make_file(code, contents, size);
    weft__pages_unmap(contents, size);
    return error;
}

/* The mapping is private, because before Linux 6.7 a write-sealed file refuses shared mappings,
 * even read-only ones. */
int weft__code_map(weft__code *code, size_t pattern, void *begin) {
    WEFT__DEFER_PTHREAD_CANCEL;
    int error = weft__owned_file_is_open(&code->file) ? 0 : open_file(code);
    if (error) return error;
    code->failed_step = "map";
    bool failed = weft__chaos_fails() ||
                  mmap(begin, code->size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
                       code->file.descriptor, (off_t)(pattern * code->size)) == MAP_FAILED;
    return failed ? errno : 0;
}

int weft__code_allow_refetch(void) {
    long result =
        syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
    return result == 0 ? 0 : errno;
}

void weft__code_refetch(void) {
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
}
