/* Naming, locking and writing a trace's file. Children and MPI ranks inherit the setting, so a
 * process that finds the file locked puts its id in the name. */
#include "base/trace/file.h"
#include "base/runtime/log.h"
#include "base/trace/json.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/error.h>

static const char PROCESS[] = "%p";

/* Puts the process's id in a path. One that grows too long is left empty. */
static void splice_in(char *path, size_t at, size_t removed, const char *before) {
    char rest[PATH_MAX];
    snprintf(rest, sizeof rest, "%s", path + at + removed);
    int length = snprintf(path + at, PATH_MAX - at, "%s%d%s", before, (int)getpid(), rest);
    if (at + (size_t)length >= PATH_MAX) *path = '\0';
}

static void expand(char *path, const char *pattern) {
    if (snprintf(path, PATH_MAX, "%s", pattern) >= PATH_MAX) *path = '\0';
    for (const char *at; (at = strstr(path, PROCESS));)
        splice_in(path, (size_t)(at - path), strlen(PROCESS), "");
}

/* run.json becomes run.1234.json. */
static void set_apart(char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    splice_in(path, dot && dot != name ? (size_t)(dot - path) : strlen(path), 0, ".");
}

/* The working folder may have changed since the trace began. */
static void anchor(weft__trace_file *file) {
    char whole[PATH_MAX];
    if (!*file->folder || !*file->path) return;
    if (snprintf(whole, sizeof whole, "%s/%s", file->folder, file->path) >= PATH_MAX) *whole = '\0';
    memcpy(file->path, whole, sizeof whole);
}

static bool is_held(const weft__trace_file *file) {
    struct stat status;
    return file->is_open && fstat(file->descriptor, &status) == 0 &&
           status.st_dev == file->device && status.st_ino == file->inode;
}

void weft__trace_file_close(weft__trace_file *file) {
    if (is_held(file)) close(file->descriptor);
    file->is_open = false;
}

/* Even one that was cut short. */
static bool holds_a_trace(const char *path) {
    char opening[sizeof WEFT__TRACE_OPENING - 1];
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    ssize_t length = read(descriptor, opening, sizeof opening);
    close(descriptor);
    return length >= 0 && memcmp(opening, WEFT__TRACE_OPENING, (size_t)length) == 0;
}

/* Gives an errno. A file system with no locks is used without. */
static int lock_and_empty(int descriptor, const char *path, off_t size) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return EWOULDBLOCK;
    if (size > 0 && !holds_a_trace(path)) return EEXIST;
    return ftruncate(descriptor, 0) == 0 ? 0 : errno;
}

/* Gives an errno. A pipe that nobody reads is refused rather than waited for. Appending spares what
 * the program itself writes to the file meanwhile. */
static int claim(weft__trace_file *file) {
    if (!*file->path) return ENAMETOOLONG;
    int descriptor = open(file->path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (descriptor < 0) return errno;
    struct stat status;
    bool failed = fstat(descriptor, &status) != 0 || fcntl(descriptor, F_SETFL, O_APPEND) != 0;
    int error = failed ? errno : 0;
    if (!failed && S_ISREG(status.st_mode))
        error = lock_and_empty(descriptor, file->path, status.st_size);
    if (failed || error) {
        close(descriptor);
        return error;
    }
    file->is_open = true;
    file->descriptor = descriptor;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    return 0;
}

static int fail(const weft__trace_file *file, int error) {
    return weft_fail(WEFT_ERRNO(error), "cannot write the trace to %s: %s",
                     *file->path ? file->path : "that path",
                     error == EEXIST ? "that file exists, and is not a trace" : strerror(error));
}

static int create(weft__trace_file *file) {
    int error = claim(file);
    if (error == EWOULDBLOCK) {
        set_apart(file->path);
        error = claim(file);
    }
    return error ? fail(file, error) : 0;
}

int weft__trace_file_open(weft__trace_file *file, const char *pattern) {
    if (*pattern == '/' || !getcwd(file->folder, sizeof file->folder)) *file->folder = '\0';
    expand(file->path, pattern);
    return create(file);
}

/* The parent may have ended, and unlocked its file, by the time that the child writes. */
void weft__trace_file_inherit(weft__trace_file *file, const char *pattern) {
    weft__trace_file_close(file);
    expand(file->path, pattern);
    if (!strstr(pattern, PROCESS)) set_apart(file->path);
}

/* Gives an errno. A failed write may send its thread a signal that would end the process, and at
 * exit the program's own output has yet to be flushed. */
static int fill_and_close(FILE *stream, void (*fill)(FILE *stream)) {
    sigset_t raised, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &before);
    fill(stream);
    int error = ferror(stream) ? errno : 0;
    if (fclose(stream) != 0) error = errno;
    if (error == EPIPE || error == EFBIG) sigtimedwait(&raised, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int weft__trace_file_write(weft__trace_file *file, void (*fill)(FILE *stream)) {
    int error = 0;
    if (!is_held(file)) {
        anchor(file);
        if ((error = create(file))) return error;
    }
    FILE *stream = fdopen(file->descriptor, "w");
    if (stream) {
        error = fill_and_close(stream, fill);
        file->is_open = false;
    } else {
        error = errno;
        weft__trace_file_close(file);
    }
    if (error) return fail(file, error);
    weft__log(WEFT__LOG_INFO, "wrote the trace to %s", file->path);
    return 0;
}
