/* uv_system.h on Linux. */
#include "base/util/sanitizer.h"
#include "sched/io/uv_system.h"

int weft__errno_of_libuv(int status) { return -status; }

/* ThreadSanitizer counts opening a descriptor as a write to its number, and forgets that write at
 * the close. libuv closes with a bare system call, which it does not see, so it would report the
 * number's next user as racing with the opener. This tells it of those calls. */
void weft__uv_loop_will_close(const uv_loop_t *loop) {
    if (!weft__has_tsan()) return;
    const int descriptors[] = {loop->backend_fd,       loop->async_io_watcher.fd,
                               loop->signal_pipefd[0], loop->signal_pipefd[1],
                               loop->emfile_fd,        loop->inotify_fd};
    for (size_t index = 0; index < sizeof descriptors / sizeof *descriptors; index++)
        if (descriptors[index] >= 0) __sanitizer_syscall_pre_impl_close(descriptors[index]);
}
