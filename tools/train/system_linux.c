/* system.h on Linux. */
#include "tools/train/system.h"
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const openblas_libraries[] = {"libopenblas.so.0", NULL};
const char mpi_module[] = "libweft-train-mpi.so";
const char system_path_separators[] = "/";

size_t system_physical_memory(void) { return (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize(); }

void system_survive_size_limit(void) { signal(SIGXFSZ, SIG_IGN); }

/* Such a command has a terminal, and job control has given it a process group of its own. */
bool system_is_shell_job(void) {
    if (getpgrp() == getsid(0)) return false;
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    return terminal >= 0 && !close(terminal);
}

/* ---- Drafts. ---- */

/* An earlier file keeps its permissions, and a link to it stays a link. */
static int find_target(draft *file, mode_t *mode, const char *path) {
    struct stat status;
    if (stat(path, &status)) {
        if (errno != ENOENT || path[strlen(path) - 1] == '/') return fail_to_save(path, NULL);
        if (!lstat(path, &status)) return fail_to_save(path, "it is a link to nothing");
        mode_t mask = umask(0);
        umask(mask);
        *mode = 0666 & ~mask;
        snprintf(file->target, sizeof file->target, "%s", path);
        return 0;
    }
    if (!S_ISREG(status.st_mode))
        return fail_to_save(path, S_ISDIR(status.st_mode) ? "it is a folder"
                                                          : "it is not a regular file");
    *mode = status.st_mode & 0777;
    return access(path, W_OK) || !realpath(path, file->target) ? fail_to_save(path, NULL) : 0;
}

int draft_open(draft *file, const char *path) {
    mode_t mode = 0;
    int error = find_target(file, &mode, path);
    if (error) return error;
    char folder[PATH_MAX];
    memcpy(folder, file->target, sizeof folder);
    snprintf(file->path, sizeof file->path, "%s/.weft-XXXXXX", dirname(folder));
    int descriptor = mkstemp(file->path);
    if (descriptor < 0) return fail_to_save(path, NULL);
    fchmod(descriptor, mode); /* a file system without permissions may refuse */
    if ((file->stream = fdopen(descriptor, "wb"))) return 0;
    error = fail_to_save(path, NULL);
    close(descriptor);
    unlink(file->path);
    return error;
}

int draft_publish(draft *file, const char *path) {
    int error = fsync(fileno(file->stream)) || rename(file->path, file->target)
                    ? fail_to_save(path, NULL)
                    : 0;
    if (error) unlink(file->path);
    fclose(file->stream);
    return error;
}

void draft_discard(draft *file) {
    fclose(file->stream);
    unlink(file->path);
}
