/* More of Linux, so that one file can hold cases that apply to Windows beside some that do not.
 * Each test and scenario gets this header first. */
#pragma once
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- These work. ---- */

#define gettid() ((int)windows_thread_id())
#define syscall(number) ((long)windows_thread_id())
#define pipe2(ends, flags) pipe(ends)
#undef pthread_atfork
#define pthread_atfork(before, parent, child) ((void)(child))
#define system run_linux_shell
#undef popen
#undef pclose
#define popen open_linux_shell
#define pclose close_linux_shell
#define raise(number) ((number) == SIGKILL ? end_as_if_killed() : raise(number))
#define getpagesize() 4096
#define mkdir(path, mode) mkdir(path)
#define rand_r next_random
#undef pthread_sigmask
#define pthread_sigmask(how, set, before) ignore_mask(how, set, before)
enum { RTLD_LAZY, RTLD_NODELETE = 0 };

unsigned long windows_thread_id(void);
int next_random(unsigned *state);
char *mkdtemp(char *pattern);
char *strsep(char **rest, const char *separators);
#define realpath(path, resolved) _fullpath(resolved, path, PATH_MAX)
enum { _SC_PHYS_PAGES, _SC_PAGESIZE }; /* NOLINT(bugprone-reserved-identifier): POSIX's names */
int64_t sysconf(int name);
int pause(void);
int end_as_if_killed(void);
int bind_to_one_processor(void);

/* These run the shell of the Linux machine that Wine is on, in which `weft` is the one for Windows.
 */
int run_linux_shell(const char *command);
FILE *open_linux_shell(const char *command, const char *mode);
int close_linux_shell(FILE *output);

/* What Linux tells in /proc/self/status and /proc/self/fd. */
int64_t windows_process_bytes(const char *field);
int windows_descriptors(void);

ssize_t pread(int descriptor, void *data, size_t size, long long offset);

/* A connected pair of sockets, as descriptors of Weft's. */
int socket_pair(int ends[2]);

/* Only for reading one pipe, or for sleeping. */
struct pipe_poll {
    int fd;
    short events, revents;
};
int poll_one_pipe(struct pipe_poll *entry, int count, int milliseconds);

typedef struct {
    size_t gl_pathc;
    char **gl_pathv;
} glob_t;
int glob(const char *pattern, int flags, void *on_error, glob_t *found); /* in one folder */
void globfree(glob_t *found);

/* Runs fn in a new copy of the program, and returns a status for the macros below. */
int run_in_new_process(int (*fn)(void), int errors);
/* The same for another program, with one argument or none. */
int run_other_program(const char *path, const char *argument, int input, int output);

int status_as_on_linux(unsigned long exit_code);
#define WIFEXITED(status) (((status)&0xff) == 0)
#define WEXITSTATUS(status) ((status) >> 8)
#define WIFSIGNALED(status) (!WIFEXITED(status))
#define WTERMSIG(status) ((status)&0xff)

/* ---- These only compile, for the cases that left_out.txt lists. ---- */

__attribute__((noreturn)) int linux_only(const char *name, ...);

#define fork() linux_only("fork")
#define waitpid(...) linux_only("waitpid", __VA_ARGS__)
#define kill(...) linux_only("kill", __VA_ARGS__)
#define fcntl(...) linux_only("fcntl", __VA_ARGS__)
#define mkfifo(...) linux_only("mkfifo", __VA_ARGS__)
#define symlink(...) linux_only("symlink", __VA_ARGS__)
#define madvise(...) linux_only("madvise", __VA_ARGS__)
#define posix_spawn(...) linux_only("posix_spawn", __VA_ARGS__)
#define mincore(...) linux_only("mincore", __VA_ARGS__)
#define prctl(...) linux_only("prctl", __VA_ARGS__)
#define pwrite(...) linux_only("pwrite", __VA_ARGS__)
#define readlink(...) linux_only("readlink", __VA_ARGS__)
#define closefrom(...) linux_only("closefrom", __VA_ARGS__)
#define sched_getcpu() linux_only("sched_getcpu")
#define sigaction(...) linux_only("sigaction", __VA_ARGS__)
#define sigfillset(...) linux_only("sigfillset", __VA_ARGS__)
#define sigemptyset(...) linux_only("sigemptyset", __VA_ARGS__)
#define sigaddset(...) linux_only("sigaddset", __VA_ARGS__)
#define getrusage(...) linux_only("getrusage", __VA_ARGS__)
#define getrlimit(...) linux_only("getrlimit", __VA_ARGS__)
#define setrlimit(kind, ...) set_limit(kind, __VA_ARGS__)
/* NOLINTNEXTLINE(readability-redundant-declaration): MinGW's lacks the attribute */
__attribute__((noreturn)) void pthread_exit(void *result);
#define alarm(seconds) ((void)(seconds)) /* ctest's own time limit remains */

enum {
    F_GETFD,
    F_GETFL,
    F_SETFL,
    F_DUPFD_CLOEXEC,
    FD_CLOEXEC = 1,
    SA_ONSTACK,
    SA_RESTART,
    O_NONBLOCK
};
enum {
    SIGQUIT = 3,
    SIGBUS = 7,
    SIGKILL = 9,
    SIGUSR1,
    SIGUSR2 = 12,
    SIGPIPE,
    SIGURG = 23,
    SIGXFSZ,
    SIGWINCH
};
enum { RLIMIT_CORE, RLIMIT_NOFILE, RLIMIT_DATA, RLIMIT_AS, RLIMIT_FSIZE, RUSAGE_SELF };

typedef uint64_t sigset_t, rlim_t;

struct rlimit {
    rlim_t rlim_cur, rlim_max;
};

struct rusage {
    long ru_minflt, ru_maxrss;
};

struct sigaction {
    void (*sa_handler)(int);
    sigset_t sa_mask;
    int sa_flags;
};

static inline int ignore_mask(int how, const sigset_t *set, sigset_t *before) {
    (void)how, (void)set, (void)before;
    return 0;
}

/* Windows writes no core files, so that limit is met. */
static inline int set_limit(int kind, const struct rlimit *limit) {
    return kind == RLIMIT_CORE ? 0 : linux_only("setrlimit", limit);
}

#ifdef __cplusplus
}
#endif
