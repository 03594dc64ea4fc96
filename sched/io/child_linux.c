/* child.h on Linux.
 *
 * uv_spawn is not used. It calls fork(), which copies the page tables of the whole heap and runs
 * the atfork handlers, and it takes SIGCHLD from the host.
 *
 * A child starts as it does in glibc's posix_spawn: from clone with CLONE_VM and CLONE_VFORK, so it
 * shares the host's memory, and the calling thread sleeps until the exec. Unlike posix_spawn, clone
 * also gives a pidfd, before anyone can reap the child. That matters to a host that ignores SIGCHLD
 * or reaps every child with waitpid(-1): from Linux 6.15 the pidfd still tells the status. */
#include "base/os/libc_linux.h"
#include "base/os/thread.h"
#include "base/os/unseen_linux.h"
#include "base/runtime/memory.h"
#include "base/util/sanitizer.h"
#include "base/util/valgrind.h"
#include "sched/io/child.h"
#include "sched/io/file.h"
#include "sched/io/poller.h"
#include "sched/thread/thread.h"
#include "sched/thread/topology.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STREAMS = 3 };

/* What the child does before its exec. The parent prepares all of it. */
typedef struct plan {
    weft__launch *launch;
    const char *const *environment;
    char **paths;         /* where the program may be; ends with NULL */
    int sources[STREAMS]; /* what becomes each standard stream: a descriptor above 2, or -1 */
    int *errno_place;     /* the calling thread's errno, which the child shares */
    int error;            /* the errno that stopped the child */
} plan;

/* ---- In the child. ----
 *
 * The host's other threads go on in the same memory. So this code takes no lock, and makes only
 * bare system calls, which no sanitizer or preloaded library intercepts. */

#if __has_attribute(disable_sanitizer_instrumentation)
#define IN_CHILD WEFT__UNSANITIZED __attribute__((disable_sanitizer_instrumentation))
#else
#define IN_CHILD WEFT__UNSANITIZED
#endif

/* A handler of the host's must not run in the child. An ignored signal stays ignored, as nohup
 * needs, except for those that a host ignores for its own sake. */
IN_CHILD static void reset_signals(void) {
    /* The kernel's struct sigaction starts with the handler, and all zero is the default action. */
    static const uintptr_t default_action[4];
    static const uint64_t no_signals;
    for (int number = 1; number < NSIG; number++) {
        uintptr_t action[4];
        if (syscall(SYS_rt_sigaction, number, NULL, action, sizeof no_signals) != 0) continue;
        bool may_stay_ignored = number != SIGPIPE && number != SIGXFSZ && number != SIGCHLD;
        if (action[0] == (uintptr_t)SIG_DFL ||
            (action[0] == (uintptr_t)SIG_IGN && may_stay_ignored))
            continue;
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof no_signals);
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, NULL, sizeof no_signals);
}

/* Returns an errno, unless the exec succeeds. As in execvp, the search goes on past a file that may
 * not be run. */
IN_CHILD static int try_to_exec(const plan *own) {
    const weft_process_options *options = &own->launch->options;
    if (options->folder && syscall(SYS_chdir, options->folder) != 0) {
        own->launch->folder_failed = true;
        return *own->errno_place;
    }
    if (options->new_session && syscall(SYS_setsid) < 0) return *own->errno_place;
    for (int stream = 0; stream < STREAMS; stream++) {
        bool joins = stream == STDERR_FILENO && options->errors.kind == WEFT_STDIO_OUTPUT;
        int source = joins ? STDOUT_FILENO : own->sources[stream];
        if (source >= 0 && syscall(SYS_dup3, source, stream, 0) < 0) return *own->errno_place;
    }
    reset_signals();
    int error = ENOENT;
    for (char **path = own->paths; *path; path++) {
        syscall(SYS_execve, *path, own->launch->arguments, own->environment);
        if (*own->errno_place == ENOENT || *own->errno_place == ENOTDIR) continue;
        error = *own->errno_place;
        if (error != EACCES) break;
    }
    return error;
}

IN_CHILD static int run_child(void *arg) {
    plan *own = arg;
    own->error = try_to_exec(own);
    return 127;
}

/* ---- Starting. ---- */

static const char *search_path(const char *const *environment) {
    for (; environment && *environment; environment++)
        if (strncmp(*environment, "PATH=", 5) == 0) return *environment + 5;
    const char *hosts = getenv("PATH");
    return hosts ? hosts : "/bin:/usr/bin";
}

/* The program in each folder of PATH, as one allocation. An empty entry of PATH is the working
 * folder, and a program with a slash is looked for only there. */
static char **list_paths(const weft_process_options *options) {
    const char *folders = strchr(options->program, '/') ? "" : search_path(options->environment);
    size_t count = 1;
    for (const char *at = folders; *at; at++) count += *at == ':';
    size_t text_size = strlen(folders) + count * (strlen(options->program) + 2);
    char **paths = weft__alloc_no_error((count + 1) * sizeof *paths + text_size);
    if (!paths) return NULL;
    char *text = (char *)(paths + count + 1);
    for (size_t index = 0; index < count; index++) {
        size_t length = strcspn(folders, ":");
        paths[index] = text;
        text = mempcpy(text, folders, length);
        if (length > 0) *text++ = '/';
        text = stpcpy(text, options->program) + 1;
        folders += length + 1;
    }
    return paths;
}

static int copy_above_standard(int descriptor) {
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, STREAMS);
    return copy < 0 ? -errno : weft__show_to_sanitizer(copy);
}

/* Takes a new descriptor, or -1 with errno set. If the host has closed a standard stream, the new
 * descriptor may have that number, and would be mistaken for the stream. */
static int move_above_standard(int descriptor) {
    if (descriptor < 0) return -errno;
    if (descriptor >= STREAMS) return descriptor;
    int moved = copy_above_standard(descriptor);
    close(descriptor);
    return moved;
}

/* Opens the child's end of a stream, and for a pipe the host's end. The caller closes both. */
static int open_stream(const weft_stdio *stream, bool is_input, int *childs, int *hosts) {
    int ends[2];
    switch (stream->kind) {
    case WEFT_STDIO_NULL:
        return *childs = move_above_standard(open("/dev/null", O_RDWR | O_CLOEXEC));
    case WEFT_STDIO_DESCRIPTOR: return *childs = copy_above_standard(*stream->descriptor);
    case WEFT_STDIO_PIPE:
        if (pipe2(ends, O_CLOEXEC) != 0) return -errno;
        *childs = move_above_standard(ends[!is_input]);
        *hosts = move_above_standard(ends[is_input]);
        return *childs < 0 ? *childs : *hosts;
    default: return 0;
    }
}

/* Returns the child's id or a negated errno. Every signal is blocked until the child has reset the
 * handlers, including the two that pthread_sigmask will not block. */
static int clone_child(plan *own, int *pidfd) {
    alignas(16) char stack[4096];
    uint64_t all = UINT64_MAX, before;
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    int id = weft__libc_clone(run_child, stack + sizeof stack, flags | CLONE_PIDFD, own, pidfd);
    if (id < 0) { /* no descriptor is left, or an emulator lacks the flag */
        *pidfd = -1;
        id = weft__libc_clone(run_child, stack + sizeof stack, flags, own, NULL);
    }
    if (id < 0) id = -errno;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
    return id;
}

/* The child of a worker that is bound to one processor would inherit that binding. */
static int clone_unbound(plan *own, int *pidfd) {
    const weft__thread *thread = weft__thread_self();
    cpu_set_t binding;
    bool is_bound = weft__bind.value && thread && thread->is_worker &&
                    sched_getaffinity(0, sizeof binding, &binding) == 0;
    if (is_bound) weft__topology_unbind();
    int id = clone_child(own, pidfd);
    if (is_bound) sched_setaffinity(0, sizeof binding, &binding);
    return id;
}

/* Before Linux 6.9 a pidfd has no inode of its own. It could not be told from a file that had
 * reused its number, and it keeps no status, so it is closed. */
static void keep_handle(weft__child *child, int pidfd) {
    enum { PIDFS_MAGIC = 0x50494446 };
    int handle = move_above_standard(weft__show_to_sanitizer(pidfd));
    struct statfs system;
    weft__identity identity;
    if (handle < 0) return;
    if (fstatfs(handle, &system) == 0 && system.f_type == PIDFS_MAGIC &&
        weft__descriptor_identify(handle, &identity) == 0) {
        child->handle = handle;
        child->handle_number = identity.number;
    } else {
        close(handle);
    }
}

__attribute__((noinline)) static void reap(pid_t id) {
    while (waitpid(id, NULL, 0) < 0 && errno == EINTR) continue;
}

static int carry_out(plan *own) {
    int pidfd = -1, id = clone_unbound(own, &pidfd);
    if (id < 0) return id;
    weft__child *child = own->launch->child;
    *child = (weft__child){id, own->launch->options.new_session, -1};
    keep_handle(child, pidfd);
    if (!own->error) return 0;
    reap(id);
    weft__child_release(child);
    return -own->error;
}

__attribute__((noinline)) ptrdiff_t weft__child_start(void *arg) {
    weft__launch *launch = arg;
    const weft_process_options *options = &launch->options;
    const weft_stdio streams[STREAMS] = {options->input, options->output, options->errors};
    plan own = {launch,
                options->environment ? options->environment : (const char *const *)environ,
                list_paths(options),
                {-1, -1, -1},
                &errno};
    int hosts[STREAMS] = {-1, -1, -1}, result = own.paths ? 0 : -ENOMEM;
    for (int index = 0; index < STREAMS && result >= 0; index++)
        result = open_stream(&streams[index], index == 0, &own.sources[index], &hosts[index]);
    if (result >= 0) result = carry_out(&own);
    for (int index = 0; index < STREAMS; index++) {
        if (own.sources[index] >= 0) close(own.sources[index]);
        if (hosts[index] >= 0 && result < 0) close(hosts[index]);
        if (hosts[index] >= 0 && result == 0) *streams[index].descriptor = hosts[index];
    }
    weft__free(own.paths);
    return result;
}

/* ---- Waiting and killing. ---- */

static bool has_handle(const weft__child *child) {
    weft__identity identity;
    return weft__descriptor_identify(child->handle, &identity) == 0 &&
           identity.number == child->handle_number;
}

void weft__child_release(weft__child *child) {
    WEFT__DEFER_PTHREAD_CANCEL;
    if (has_handle(child)) close(child->handle);
    child->handle = -1;
}

/* waitid that does not block, and returns 0 or a negated errno. si_pid is 0 if the child is
 * running. The handle is the safer name, since the host may have reaped the child and started
 * another with its id. */
__attribute__((noinline)) static int look_at(const weft__child *child, siginfo_t *info, int flags) {
    WEFT__DEFER_PTHREAD_CANCEL;
    enum { BY_PIDFD = 3 }; /* P_PIDFD, which glibc has from 2.36 */
    info->si_pid = 0;
    flags |= WEXITED | WNOHANG;
    if (has_handle(child)) {
        if (waitid((idtype_t)BY_PIDFD, (id_t)child->handle, info, flags) == 0) return 0;
        if (errno != EBADF) return -errno; /* EBADF: the host has just closed the handle */
    }
    return waitid(P_PID, (id_t)child->id, info, flags) < 0 ? -errno : 0;
}

/* The status of a child that the host has reaped, from the PIDFD_GET_INFO ioctl. While the host's
 * reaping is under way, the ioctl may give no status yet, or fail once. */
static int recall_status(const weft__child *child, int *status) {
    enum { INFO_EXIT = 8 };
    struct pidfd_info_v0 {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info;
    for (int tries = 0; tries < 2 && has_handle(child); tries++) {
        info = (struct pidfd_info_v0){INFO_EXIT};
        if (syscall(SYS_ioctl, child->handle, _IOWR(0xFF, 11, struct pidfd_info_v0), &info) != 0)
            continue;
        *status = info.status;
        return info.mask & INFO_EXIT ? 0 : -EAGAIN;
    }
    return -ECHILD;
}

int weft__child_try_reap(const weft__child *child, weft_process_status *status) {
    siginfo_t info;
    int word = 0, result = look_at(child, &info, 0);
    if (result == -ECHILD)
        result = recall_status(child, &word);
    else if (result == 0 && info.si_pid == 0)
        result = -EAGAIN;
    else if (result == 0)
        word = info.si_code == CLD_EXITED ? info.si_status << 8 : info.si_status;
    if (result < 0) return result;
    *status = WIFEXITED(word) ? (weft_process_status){WEXITSTATUS(word), 0}
                              : (weft_process_status){-1, WTERMSIG(word)};
    return 0;
}

static void reap_orphan(void *id) { reap((pid_t)(intptr_t)id); }

/* A small thread waits for the child. A task could do that too, but would prevent a shutdown. */
bool weft__child_abandon(const weft__child *child) {
    enum { STACK_SIZE = 256 << 10 };
    weft__os_thread thread;
    void *id = (void *)(intptr_t)child->id;
    int error = weft__os_thread_start(&thread, reap_orphan, id,
                                      (weft__os_thread_options){"weft reaper", STACK_SIZE});
    /* A host's thread-locals may be too large for that stack. */
    if (error == EINVAL)
        error = weft__os_thread_start(&thread, reap_orphan, id,
                                      (weft__os_thread_options){"weft reaper"});
    if (!error) weft__os_thread_detach(thread);
    return !error;
}

/* A notifier is marked as in weft__descriptor_mark, but with another signal, so that it cannot pass
 * for one of the poller's descriptors. */
enum { NOTIFIER_MARK = 60 };

__attribute__((noinline)) int weft__child_open_notifier(const weft__child *child) {
    if (weft__on_valgrind()) return -ENOSYS; /* before 3.20 it says so with a warning */
    WEFT__DEFER_PTHREAD_CANCEL;
    int notifier = move_above_standard(
        weft__show_to_sanitizer((int)syscall(SYS_pidfd_open, (pid_t)child->id, 0)));
    if (notifier < 0 || fcntl(notifier, F_SETSIG, NOTIFIER_MARK) == 0) return notifier;
    int result = -errno;
    close(notifier);
    return result;
}

int weft__child_await(int notifier, uint64_t deadline) {
    int error = weft__poller_wait(weft__begin_using(notifier), WEFT_READABLE, deadline);
    weft__poller_wake_all(notifier, 0);
    return error;
}

void weft__child_close_notifier(int notifier) {
    if (fcntl(notifier, F_GETSIG) == NOTIFIER_MARK) weft__descriptor_close(notifier);
}

/* A child that has ended keeps its id and its group's until it is reaped. */
__attribute__((noinline)) int weft__child_signal(const weft__child *child, int number) {
    siginfo_t info;
    if (look_at(child, &info, WNOWAIT) == -ECHILD) return 0;
    pid_t id = (pid_t)child->id;
    return kill(child->leads_group ? -id : id, number) == 0 || errno == ESRCH ? 0 : -errno;
}
