/* Beginning and ending traces. A trace lasts from a change of the "trace" setting until the next
 * change, or until the process exits. weft_shutdown does not affect it. The file is created and
 * locked when the trace begins, and written when it ends. */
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

/* ---- The file. ----
 *
 * Child processes and MPI ranks inherit the setting. So that no two traces share a file, a process
 * that finds the file locked adds its id to the name. */

typedef struct trace_file {
    char path[WEFT__PATH_SIZE];
    char folder[WEFT__PATH_SIZE]; /* for a relative path: the working folder when the trace began */
    weft__owned_file open;
} trace_file;

static const char PROCESS[] = "%p";

/* Replaces `removed` bytes at path[at] by the prefix and the process id. A path that grows too long
 * becomes empty. */
static void insert_process_id(char *path, size_t at, size_t removed, const char *prefix) {
    char rest[WEFT__PATH_SIZE];
    snprintf(rest, sizeof rest, "%s", path + at + removed);
    int length =
        snprintf(path + at, WEFT__PATH_SIZE - at, "%s%d%s", prefix, weft__process_id(), rest);
    if (at + (size_t)length >= WEFT__PATH_SIZE) *path = '\0';
}

/* Copies the pattern, with each %p replaced by the process id. */
static void expand(char *path, const char *pattern) {
    if (snprintf(path, WEFT__PATH_SIZE, "%s", pattern) >= WEFT__PATH_SIZE) *path = '\0';
    for (const char *at; (at = strstr(path, PROCESS));)
        insert_process_id(path, (size_t)(at - path), strlen(PROCESS), "");
}

/* run.json becomes run.1234.json. */
static void add_process_suffix(char *path) {
    const char *name = weft__path_file_name(path);
    const char *dot = strrchr(name, '.');
    insert_process_id(path, dot && dot != name ? (size_t)(dot - path) : strlen(path), 0, ".");
}

/* Resolves a relative path against the working folder of when the trace began, since the host may
 * have changed it. */
static void make_absolute(trace_file *file) {
    char whole[WEFT__PATH_SIZE];
    if (!*file->folder || !*file->path) return;
    if (snprintf(whole, sizeof whole, "%s/%s", file->folder, file->path) >= WEFT__PATH_SIZE)
        *whole = '\0';
    memcpy(file->path, whole, sizeof whole);
}

static void close_file(trace_file *file) { weft__owned_file_close(&file->open); }

/* Returns 0 or an errno. */
static int try_create(trace_file *file) {
    if (!*file->path) return ENAMETOOLONG;
    return weft__owned_file_create(&file->open, file->path, WEFT__TRACE_OPENING);
}

static int fail(const trace_file *file, int error) {
    return weft_fail(WEFT_ERRNO(error), "cannot write the trace to %s: %s",
                     *file->path ? file->path : "that path",
                     error == EEXIST ? "that file exists, and is not a trace" : strerror(error));
}

static int create(trace_file *file) {
    int error = try_create(file);
    if (error == EWOULDBLOCK) {
        add_process_suffix(file->path);
        error = try_create(file);
    }
    return error ? fail(file, error) : 0;
}

/* Creates the file, or truncates one that holds an earlier trace. */
static int open_file(trace_file *file, const char *pattern) {
    if (weft__path_is_absolute(pattern) || !weft__working_folder(file->folder))
        *file->folder = '\0';
    expand(file->path, pattern);
    return create(file);
}

/* Closes the parent's file, and chooses a name for the child's, which is created only when it is
 * written. The name always has the process id, because by then the parent may have exited and
 * unlocked its own file. */
static void rename_file_in_child(trace_file *file, const char *pattern) {
    close_file(file);
    expand(file->path, pattern);
    if (!strstr(pattern, PROCESS)) add_process_suffix(file->path);
}

/* Calls `fill` to write the file, and closes it. Creates the file first in a child process, or if
 * the host has closed the descriptor. */
static int write_file(trace_file *file, void (*fill)(FILE *stream)) {
    int error = 0;
    if (!weft__owned_file_is_open(&file->open)) {
        make_absolute(file);
        if ((error = create(file))) return error;
    }
    error = weft__owned_file_fill(&file->open, fill);
    if (error) return fail(file, error);
    weft__log(WEFT__LOG_INFO, "wrote the trace to %s", file->path);
    return 0;
}

/* ---- The trace. ---- */

static int accept_path(const char *path);

static weft__setting path_setting = {"trace", WEFT__SETTING_PATH, .accept_path = accept_path};
static weft__setting size_setting = {"trace_size",      WEFT__SETTING_SIZE, WEFT__RING_SMALLEST,
                                     UINT64_C(1) << 40, .live = true,       .value = 64 << 20};

static weft__trace_source *sources; /* complete before main */

/* Guards changes to the variables below. It is taken after the subsystem lock. */
static weft__lock lock;
atomic_bool weft__trace_is_on;
static atomic_bool has_begun; /* whether this process has ever begun a trace */
static trace_file current_file;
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
    close_file(&current_file);
    return weft_fail(WEFT_ENOMEM, "out of memory for a trace_size of %" PRIu64 " bytes",
                     (uint64_t)size_setting.value);
}

/* Recording stays on while the sources are flushed. Otherwise an event that ended meanwhile would
 * be missed both by its thread and by the flush. */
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
    int error = write_file(&current_file, write_events);
    if (atomic_exchange(&weft__trace_is_on, false)) weft__ring_close();
    weft__ring_free();
    return error;
}

typedef struct change {
    const char *path;
    int error;
} change;

/* Opens the new file before it ends the old trace, so that a bad path leaves the old trace running.
 * If a later step fails, the old trace has ended, so the setting becomes "off". */
static void make_change(void *arg) {
    change *wanted = arg;
    static trace_file next; /* too large for a task's stack; the subsystem lock guards it */
    memset(&next, 0, sizeof next);
    if (wanted->path && (wanted->error = open_file(&next, wanted->path))) return;
    weft__lock_acquire(&lock);
    wanted->error = end();
    current_file = next;
    if (wanted->error)
        close_file(&current_file);
    else if (wanted->path)
        wanted->error = begin();
    weft__lock_release(&lock);
    if (!wanted->error || !path_setting.path) return;
    weft__free(path_setting.path);
    path_setting.path = NULL;
    path_setting.origin = WEFT_SETTING_CONFIGURED;
}

/* weft_configure may get here before anything has read the environment, so this reads
 * WEFT_TRACE_SIZE first. */
static int accept_path(const char *path) {
    change wanted = {path};
    weft__setting *const only_size[] = {&size_setting, NULL};
    if (path) wanted.error = weft__settings_load(&(weft__subsystem){.settings = only_size});
    if (!wanted.error) weft__run_blocked(make_change, &wanted);
    return wanted.error;
}

static void end_and_log(void *unused) {
    (void)unused;
    weft__lock_acquire(&lock);
    if (end() != 0) weft__log(WEFT__LOG_WARNING, "%s", weft_last_error());
    weft__lock_release(&lock);
}

/* The priority makes this run after the host's destructors, which may still use Weft. */
__attribute__((destructor(101))) static void end_at_exit(void) {
    if (has_begun) weft__run_blocked(end_and_log, NULL);
}

/* The subsystem lock was also held across the fork(), so path_setting is consistent. */
static void begin_in_child(void) {
    weft__ring_reset_in_child();
    if (!weft__trace_is_on) return;
    rename_file_in_child(&current_file, path_setting.path);
    began = weft_now();
    weft__trace_is_on = weft__ring_open(size_setting.value);
}

WEFT__ATFORK(.lock = &lock, .child = begin_in_child)

WEFT__REGISTER static void register_subsystem(void) {
    static weft__setting *const settings[] = {&size_setting, &path_setting, NULL};
    static weft__subsystem subsystem = {"trace", settings};
    weft__subsystem_register(&subsystem);
}
