/* Beginning and ending traces. One lasts from a change of the "trace" setting until the next, or
 * until the process exits. Shutdowns do not touch it. */
#include "base/trace/trace.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "base/runtime/log.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "base/trace/json.h"
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

/* All zero is none. */
typedef struct weft__trace_file {
    char path[WEFT__PATH_SIZE];
    char folder[WEFT__PATH_SIZE]; /* if the path is relative: the working one as the trace began */
    weft__owned_file open;
} weft__trace_file;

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

static void weft__trace_file_close(weft__trace_file *file) { weft__owned_file_close(&file->open); }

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

static int weft__trace_file_open(weft__trace_file *file, const char *pattern) {
    if (weft__path_is_absolute(pattern) || !weft__working_folder(file->folder))
        *file->folder = '\0';
    expand(file->path, pattern);
    return create(file);
}

/* The parent may have ended, and unlocked its file, by the time that the child writes. */
static void weft__trace_file_inherit(weft__trace_file *file, const char *pattern) {
    weft__trace_file_close(file);
    expand(file->path, pattern);
    if (!strstr(pattern, PROCESS)) set_apart(file->path);
}

static int weft__trace_file_write(weft__trace_file *file, void (*fill)(FILE *stream)) {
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

static int accept_path(const char *path);

static weft__setting path_setting = {"trace", WEFT__SETTING_PATH, .accept_path = accept_path};
static weft__setting size_setting = {"trace_size",      WEFT__SETTING_SIZE, WEFT__RING_SMALLEST,
                                     UINT64_C(1) << 40, .live = true,       .value = 64 << 20};

static weft__trace_source *sources; /* complete before main */

static weft__lock lock; /* over changing these; it comes after the life cycle's */
atomic_bool weft__trace_is_on;
static atomic_bool has_begun; /* ever */
static weft__trace_file current_file;
static uint64_t began;

void weft__trace_register(weft__trace_source *source) {
    source->next = sources;
    sources = source;
}

static int begin(void) {
    has_begun = true;
    began = weft_now();
    weft__trace_is_on = weft__ring_open(size_setting.value);
    if (weft__trace_is_on) return 0;
    weft__trace_file_close(&current_file);
    return weft_fail(WEFT_ENOMEM, "out of memory for a trace_size of %" PRIu64 " bytes",
                     (uint64_t)size_setting.value);
}

/* Recording goes on while the sources are flushed, or what ended meanwhile would be in neither. */
static void write_events(FILE *stream) {
    uint64_t ended = weft_now();
    for (const weft__trace_source *each = sources; each; each = each->next) each->flush();
    weft__trace_is_on = false;
    weft__ring_contents contents = weft__ring_close();
    if (contents.dropped)
        weft__log(WEFT__LOG_WARNING,
                  "the trace lacks its oldest %" PRIu64 " events; raise trace_size to keep them",
                  contents.dropped);
    weft__trace_json_write(stream, contents, began, ended);
}

static int end(void) {
    if (!weft__trace_is_on) return 0;
    int error = weft__trace_file_write(&current_file, write_events);
    if (atomic_exchange(&weft__trace_is_on, false)) weft__ring_close();
    weft__ring_free();
    return error;
}

typedef struct change {
    const char *path;
    int error;
} change;

/* The setting is told if the old trace has gone although the change failed. */
static void make_change(void *arg) {
    change *wanted = arg;
    static weft__trace_file next; /* under the life cycle's lock; it is large for a task's stack */
    memset(&next, 0, sizeof next);
    if (wanted->path && (wanted->error = weft__trace_file_open(&next, wanted->path))) return;
    weft__lock_acquire(&lock);
    wanted->error = end();
    current_file = next;
    if (wanted->error)
        weft__trace_file_close(&current_file);
    else if (wanted->path)
        wanted->error = begin();
    weft__lock_release(&lock);
    if (!wanted->error || !path_setting.path) return;
    weft__free(path_setting.path);
    path_setting.path = NULL;
    path_setting.origin = WEFT_SETTING_CONFIGURED;
}

/* A call may come before anything has read the environment. */
static int accept_path(const char *path) {
    change wanted = {path};
    weft__setting *const only_size[] = {&size_setting, NULL};
    if (path) wanted.error = weft__settings_load(&(weft__subsystem){.settings = only_size});
    if (!wanted.error) weft__run_blocked(make_change, &wanted);
    return wanted.error;
}

static void end_for_good(void *unused) {
    (void)unused;
    weft__lock_acquire(&lock);
    if (end() != 0) weft__log(WEFT__LOG_WARNING, "%s", weft_last_error());
    weft__lock_release(&lock);
}

/* It runs after the host's destructors, which may still use Weft. */
__attribute__((destructor(101))) static void end_at_exit(void) {
    if (has_begun) weft__run_blocked(end_for_good, NULL);
}

/* The life cycle's lock was held too, so the setting is whole. */
static void begin_in_child(void) {
    weft__ring_forget();
    if (!weft__trace_is_on) return;
    weft__trace_file_inherit(&current_file, path_setting.path);
    began = weft_now();
    weft__trace_is_on = weft__ring_open(size_setting.value);
}

WEFT__ATFORK(.lock = &lock, .child = begin_in_child)

WEFT__REGISTER static void register_subsystem(void) {
    static weft__setting *const settings[] = {&size_setting, &path_setting, NULL};
    static weft__subsystem part = {"trace", settings};
    weft__subsystem_register(&part);
}
