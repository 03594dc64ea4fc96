/* Naming, locking and writing a trace's file. Children and MPI ranks inherit the setting, so a
 * process that finds the file locked puts its id in the name. */
#include "base/trace/file.h"
#include "base/os/system.h"
#include "base/runtime/log.h"
#include "base/trace/json.h"
#include <errno.h>
#include <string.h>
#include <weft/error.h>

static const char PROCESS[] = "%p";

/* Puts the process's id in a path. One that grows too long is left empty. */
static void splice_in(char *path, size_t at, size_t removed, const char *before) {
    char rest[WEFT__PATH_SIZE];
    snprintf(rest, sizeof rest, "%s", path + at + removed);
    int length =
        snprintf(path + at, WEFT__PATH_SIZE - at, "%s%d%s", before, weft__process_id(), rest);
    if (at + (size_t)length >= WEFT__PATH_SIZE) *path = '\0';
}

static void expand(char *path, const char *pattern) {
    if (snprintf(path, WEFT__PATH_SIZE, "%s", pattern) >= WEFT__PATH_SIZE) *path = '\0';
    for (const char *at; (at = strstr(path, PROCESS));)
        splice_in(path, (size_t)(at - path), strlen(PROCESS), "");
}

/* run.json becomes run.1234.json. */
static void set_apart(char *path) {
    const char *name = weft__path_file_name(path);
    const char *dot = strrchr(name, '.');
    splice_in(path, dot && dot != name ? (size_t)(dot - path) : strlen(path), 0, ".");
}

/* The working folder may have changed since the trace began. */
static void anchor(weft__trace_file *file) {
    char whole[WEFT__PATH_SIZE];
    if (!*file->folder || !*file->path) return;
    if (snprintf(whole, sizeof whole, "%s/%s", file->folder, file->path) >= WEFT__PATH_SIZE)
        *whole = '\0';
    memcpy(file->path, whole, sizeof whole);
}

void weft__trace_file_close(weft__trace_file *file) { weft__owned_file_close(&file->open); }

/* Gives an errno. */
static int claim(weft__trace_file *file) {
    if (!*file->path) return ENAMETOOLONG;
    return weft__owned_file_create(&file->open, file->path, WEFT__TRACE_OPENING);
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
    if (weft__path_is_absolute(pattern) || !weft__working_folder(file->folder))
        *file->folder = '\0';
    expand(file->path, pattern);
    return create(file);
}

/* The parent may have ended, and unlocked its file, by the time that the child writes. */
void weft__trace_file_inherit(weft__trace_file *file, const char *pattern) {
    weft__trace_file_close(file);
    expand(file->path, pattern);
    if (!strstr(pattern, PROCESS)) set_apart(file->path);
}

int weft__trace_file_write(weft__trace_file *file, void (*fill)(FILE *stream)) {
    int error = 0;
    if (!weft__owned_file_is_open(&file->open)) {
        anchor(file);
        if ((error = create(file))) return error;
    }
    error = weft__owned_file_fill(&file->open, fill);
    if (error) return fail(file, error);
    weft__log(WEFT__LOG_INFO, "wrote the trace to %s", file->path);
    return 0;
}
