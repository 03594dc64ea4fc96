/* Beginning and ending traces. One lasts from a change of the "trace" setting until the next, or
 * until the process exits. Shutdowns do not touch it. */
#include "base/trace/trace.h"
#include "base/runtime/log.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "base/trace/file.h"
#include "base/trace/json.h"
#include <inttypes.h>
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

static int accept_path(const char *path);

static weft__setting path_setting = {"trace", WEFT__SETTING_PATH, .accept_path = accept_path};
static weft__setting size_setting = {"trace_size",      WEFT__SETTING_SIZE, WEFT__RING_SMALLEST,
                                     UINT64_C(1) << 40, .live = true,       .value = 64 << 20};

static weft__trace_source *sources; /* complete before main */

static weft__lock lock; /* over changing these; it comes after the life cycle's */
atomic_bool weft__trace_is_on;
static atomic_bool has_begun; /* ever */
static weft__trace_file file;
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
    weft__trace_file_close(&file);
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
    int error = weft__trace_file_write(&file, write_events);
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
    file = next;
    if (wanted->error)
        weft__trace_file_close(&file);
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
    weft__trace_file_inherit(&file, path_setting.path);
    began = weft_now();
    weft__trace_is_on = weft__ring_open(size_setting.value);
}

WEFT__ATFORK(.lock = &lock, .child = begin_in_child)

WEFT__REGISTER static void register_subsystem(void) {
    static weft__setting *const settings[] = {&size_setting, &path_setting, NULL};
    static weft__subsystem part = {"trace", settings};
    weft__subsystem_register(&part);
}
