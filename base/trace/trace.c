/* Beginning and ending traces. A trace lasts from a change of the "trace" setting until the next
 * change, or until the process exits. weft_shutdown does not affect it. The file is created and
 * locked when the trace begins, gets checkpoints meanwhile, and is written anew when it ends. */
#include "base/trace/trace.h"
#include "atomics/futex.h"
#include "atomics/platform.h"
#include "base/os/fault.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "base/runtime/crash.h"
#include "base/runtime/log.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "base/trace/checkpoint.h"
#include "base/trace/json.h"
#include "base/trace/trace_file.h"
#include "base/util/sanitizer.h"
#include <inttypes.h>
#include <string.h>
#include <weft/error.h>
#include <weft/runtime.h>

static int accept_path(const char *path);

static weft__setting path_setting = {"trace", WEFT__SETTING_PATH, .accept_path = accept_path};
static weft__setting size_setting = {"trace_size",      WEFT__SETTING_SIZE, WEFT__RING_SMALLEST,
                                     UINT64_C(1) << 40, .live = true,       .value = 64 << 20};

static weft__trace_source *sources; /* complete before main */

/* Guards changes to the variables below. It is taken after the subsystem lock. */
static weft__lock lock;
atomic_bool weft__trace_is_on;
static atomic_bool has_begun; /* whether this process has ever begun a trace */
static weft__trace_file current_file;
static uint64_t began;

void weft__trace_register(weft__trace_source *source) {
    source->next = sources;
    sources = source;
}

static void visit_unfinished(weft__event_visitor *visit) {
    for (const weft__trace_source *each = sources; each; each = each->next)
        if (each->visit_unfinished) each->visit_unfinished(visit);
}

/* ---- The thread that writes checkpoints. It never attaches, so it goes on in a pause that hangs
 * or crashes. ---- */

enum { FIRST_PERIOD_NS = 5000000, PERIOD_NS = 100000000 };
static const uint64_t LONGEST_WAIT_NS = 3000000000;

static atomic_bool has_writer;
static _Atomic uint64_t crash_deadline;   /* until when a crash waits for a checkpoint, or 0 */
static _Atomic uint32_t requests, served; /* for a checkpoint at once */

/* The thread ends with the trace, and once it alone would keep the process alive. */
static weft__checkpoint_result write_checkpoint(bool *goes_on) {
    weft__checkpoint_result result = {0};
    weft__lock_acquire(&lock);
    if (weft__trace_is_on) result = weft__checkpoint_write(&current_file.open, visit_unfinished);
    *goes_on = weft__trace_is_on &&
               (result.has_unfinished || weft__os_host_threads() != WEFT__HOST_THREADS_ENDED);
    has_writer = *goes_on;
    weft__lock_release(&lock);
    return result;
}

/* The thread works at most a quarter of the time, and a tenth if tasks only wait. */
static void run_writer(void *unused) {
    (void)unused;
    uint64_t period = FIRST_PERIOD_NS, next = weft_now() + period;
    for (bool goes_on = true; goes_on;) {
        while (requests == served && weft__futex_wait(&requests, served, next)) continue;
        uint32_t wanted = requests;
        uint64_t start = weft_now();
        bool has_new = write_checkpoint(&goes_on).has_new;
        served = wanted;
        weft__futex_wake(&served, 1);
        uint64_t now = weft_now(), rest = (now - start) * (has_new ? 3 : 9);
        period = 2 * period < PERIOD_NS ? 2 * period : PERIOD_NS;
        next = now + (rest > period ? rest : period);
    }
}

/* Called by a crashing thread. That thread may hold a lock that the writer needs, so the wait is
 * bounded. */
static void await_checkpoint(void) {
    if (!has_writer) return;
    atomic_compare_exchange_strong(&crash_deadline, &(uint64_t){0}, weft_now() + LONGEST_WAIT_NS);
    uint32_t wanted = ++requests;
    weft__futex_wake(&requests, 1);
    for (uint32_t seen; has_writer && (int32_t)((seen = served) - wanted) < 0;)
        if (!weft__futex_wait(&served, seen, crash_deadline)) return;
}

/* Under the lock. Without the thread, the trace is still written at its end. */
static void start_writer(void) {
    weft__before_crash = await_checkpoint;
    weft__os_watch_aborts(await_checkpoint);
    if (has_writer || !weft__owned_file_is_private(&current_file.open, 0)) return;
    weft__os_thread thread;
    has_writer = weft__os_thread_start(&thread, run_writer, NULL,
                                       (weft__os_thread_options){"weft trace"}) == 0;
    if (has_writer) weft__os_thread_detach(thread);
}

/* ---- Beginning and ending. ---- */

static bool open_ring(void) {
    began = weft_now();
    weft__checkpoints_begin(began, size_setting.value);
    weft__trace_is_on = weft__ring_open(size_setting.value);
    return weft__trace_is_on;
}

static int begin(void) {
    has_begun = true;
    if (open_ring()) {
        start_writer();
        return 0;
    }
    weft__owned_file_close(&current_file.open);
    return weft_fail(WEFT_ENOMEM, "out of memory for a trace_size of %" PRIu64 " bytes",
                     (uint64_t)size_setting.value);
}

static void record(const weft__event *event) { weft__trace_record(event, 0); }

/* Recording stays on while the sources are flushed. Otherwise an event that ended meanwhile would
 * be missed both by its thread and by the flush. Returns 0 or an errno. */
static int write_events(void) {
    static char buffer[16 << 10];
    uint64_t ended = weft_now();
    visit_unfinished(record);
    for (const weft__trace_source *each = sources; each; each = each->next)
        if (each->flush) each->flush();
    weft__trace_is_on = false;
    weft__ring_contents contents = weft__ring_close();
    if (contents.dropped)
        weft__log(WEFT__LOG_WARNING,
                  "the trace lacks its oldest %" PRIu64 " events; raise trace_size to keep them",
                  contents.dropped);
    weft__checkpoint_erase(&current_file.open);
    weft__output out = {buffer, sizeof buffer, .file = &current_file.open};
    weft__trace_json_write(&out, contents, began, ended);
    return weft__output_flush(&out);
}

static int write_file(void) {
    int error = weft__trace_file_reopen(&current_file);
    if (error) return error;
    error = write_events();
    int closing_error = weft__owned_file_close(&current_file.open);
    if (error || closing_error)
        return weft__trace_file_fail(&current_file, error ? error : closing_error);
    weft__log(WEFT__LOG_INFO, "wrote the trace to %s", current_file.path);
    return 0;
}

static int end(void) {
    if (!weft__trace_is_on) return 0;
    int error = write_file();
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
    static weft__trace_file next; /* too large for a task's stack; the subsystem lock guards it */
    memset(&next, 0, sizeof next);
    if (wanted->path && (wanted->error = weft__trace_file_open(&next, wanted->path))) return;
    weft__lock_acquire(&lock);
    wanted->error = end();
    current_file = next;
    if (wanted->error)
        weft__owned_file_close(&current_file.open);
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

/* The host's destructors may still use Weft, and come before this. */
static void end_at_exit(void) {
    /* Another thread's crash may be waiting for a checkpoint, and an exit must not overtake it. */
    while (crash_deadline && weft_now() < crash_deadline + PERIOD_NS)
        weft__futex_sleep(crash_deadline + PERIOD_NS);
    if (has_begun) weft__run_blocked(end_and_log, NULL);
}

WEFT__AT_EXIT(end_at_exit)

/* The subsystem lock was also held across the fork(), so path_setting is consistent. */
static void begin_in_child(void) {
    weft__ring_reset_in_child();
    has_writer = false;
    crash_deadline = 0;
    if (!weft__trace_is_on) return;
    weft__trace_file_rename_in_child(&current_file, path_setting.path);
    open_ring();
}

/* A child gets its file and its writer once it uses Weft, so one that only calls exec has none.
 * ThreadSanitizer would end the child for starting a thread. */
static void resume(void) {
    if (!weft__trace_is_on || has_writer || weft__has_tsan() || !weft__lock_try(&lock)) return;
    if (weft__trace_is_on && weft__trace_file_reopen(&current_file) == 0) start_writer();
    weft__lock_release(&lock);
}

WEFT__ATFORK(.lock = &lock, .child = begin_in_child)

WEFT__REGISTER static void register_subsystem(void) {
    static weft__setting *const settings[] = {&size_setting, &path_setting, NULL};
    static weft__subsystem subsystem = {"trace", settings, .resume = resume};
    weft__subsystem_register(&subsystem);
}
