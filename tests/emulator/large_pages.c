/* Preloaded, this makes calls on memory behave as under a kernel with pages of LARGE_PAGE bytes:
 * an address must be aligned to one, and a size is rounded up. QEMU's own option does neither. */
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int getpagesize(void) { return LARGE_PAGE; }

long sysconf(int name) {
    long (*real)(int) = dlsym(RTLD_NEXT, "sysconf");
    if (name == _SC_PHYS_PAGES) return real(name) * real(_SC_PAGESIZE) / LARGE_PAGE;
    return name == _SC_PAGESIZE ? LARGE_PAGE : real(name);
}

static size_t round_up(size_t size) { return (size + LARGE_PAGE - 1) / LARGE_PAGE * LARGE_PAGE; }

static int on_pages(long call, void *begin, size_t size, int how) {
    if ((uintptr_t)begin % LARGE_PAGE == 0) return (int)syscall(call, begin, round_up(size), how);
    errno = EINVAL;
    return -1;
}

int munmap(void *begin, size_t size) { return on_pages(SYS_munmap, begin, size, 0); }
int mprotect(void *begin, size_t size, int how) { return on_pages(SYS_mprotect, begin, size, how); }
int madvise(void *begin, size_t size, int how) { return on_pages(SYS_madvise, begin, size, how); }
int msync(void *begin, size_t size, int how) { return on_pages(SYS_msync, begin, size, how); }

void *mmap(void *begin, size_t size, int protection, int flags, int file, off_t offset) {
    size = round_up(size);
    if (!(flags & MAP_FIXED)) {
        long room = syscall(SYS_mmap, NULL, size + LARGE_PAGE, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
        if (room == -1) return MAP_FAILED;
        begin = (void *)round_up(room);
    }
    if (((uintptr_t)begin | offset) % LARGE_PAGE == 0)
        return (void *)syscall(SYS_mmap, begin, size, protection, flags | MAP_FIXED, file, offset);
    errno = EINVAL;
    return MAP_FAILED;
}
