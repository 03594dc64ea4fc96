/* Reading the kernel's small text files, for the *_linux files only. */
#pragma once
#include <fcntl.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Reads as much of a file as fits, and ends the text with a zero. Returns false if that is empty.
 *
 * It avoids stdio: if a fork() finds a FILE locked, musl's exit hangs in the child. These are bare
 * system calls, which pthread_cancel cannot act on, and whose descriptor ThreadSanitizer cannot
 * take for one of the host's. */
static inline bool weft__read_kernel_file(const char *path, char *text, size_t size) {
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = file < 0 ? 0 : syscall(SYS_read, file, text, size - 1);
    if (file >= 0) syscall(SYS_close, file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}
