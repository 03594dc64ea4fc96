/* The life cycle: starting parts as they are needed, and stopping them all. */
#include "base/runtime/subsystem.h"
#include "base/os/module.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "base/runtime/crash.h"
#include "base/runtime/error.h"
#include "base/runtime/lock.h"
#include "base/runtime/log.h"
#include <weft/error.h>
#include <weft/runtime.h>

static weft__subsystem *registered; /* complete before main */

static _Thread_local bool is_awaited;
static atomic_bool is_stopping;

static weft__lock lock; /* over the rest */
static weft__subsystem *last_started;
static unsigned users;
static int holders_cancel_state;

const char *weft_version(void) { return WEFT_VERSION; }

void weft__subsystem_register(weft__subsystem *part) {
    part->next = registered;
    registered = part;
}

weft__subsystem *weft__subsystems(void) { return registered; }

void weft__subsystems_mark_thread_exiting(void) { is_awaited = true; }

/* False if a shutdown has the lock, and will keep it until this very thread has ended. */
__attribute__((noinline)) static bool lock_unless_awaited(void) {
    enum { BETWEEN_LOOKS_NS = 1000000 };
    if (!is_awaited) weft__lock_acquire(&lock);
    while (is_awaited && !weft__lock_acquire_until(&lock, weft_now() + BETWEEN_LOOKS_NS))
        if (is_stopping) return false;
    holders_cancel_state = weft__pthread_cancel_defer();
    return true;
}

static const char TOO_LATE[] =
    "a worker's hook or destructor called Weft while weft_shutdown was ending it";

void weft__subsystems_lock(void) {
    if (!lock_unless_awaited()) weft__crash("%s", TOO_LATE);
}

void weft__subsystems_unlock(void) {
    int state = holders_cancel_state;
    weft__lock_release(&lock);
    weft__pthread_cancel_restore(&state);
}

/* ---- Two copies of Weft in one process would each stop only their own threads, and fight over the
 * signals. So only the copy that was loaded first may start. ---- */

static const char *first_copy, *own_copy; /* the paths of their modules */

static bool note_copy(const weft__module *module, void *unused) {
    (void)unused;
    if (!first_copy && weft__module_has_weft(module)) first_copy = module->path;
    if (weft__module_contains(module, &lock)) own_copy = module->path;
    return own_copy;
}

/* Threads, signal handlers and destructors of thread-locals lead into this code for good. So a
 * library that has the static Weft inside it stays loaded, as the shared one does. */
WEFT__REGISTER static void find_copies(void) {
    weft__modules_visit(note_copy, NULL);
    weft__module_keep(&lock);
}

static const char *shown(const char *path) { return *path ? path : weft__program_path(); }

static int check_is_first_copy(void) {
    if (!first_copy || !own_copy || first_copy == own_copy) return 0;
    return weft_fail(WEFT_EBUSY,
                     "%s has a second copy of Weft, beside the one in %s; link both with the "
                     "shared library",
                     shown(own_copy), shown(first_copy));
}

/* ---- Starting. ---- */

/* The environment is read for all parts at once, so that a bad variable shows at the first call. */
static int load_settings(void) {
    int error = 0;
    for (weft__subsystem *part = registered; part && !error; part = part->next)
        error = weft__settings_load(part);
    return error;
}

static int start(weft__subsystem *part) {
    if (part->started) return 0;
    int error = check_is_first_copy();
    if (!error) error = load_settings();
    if (!error && part->needs) error = start(part->needs);
    for (weft__subsystem *each = registered; each && !error; each = each->next)
        if (each->precedes == part) error = start(each);
    if (!error && part->start) error = part->start();
    if (error) return error;
    if (!part->permanent) {
        part->started_before = last_started;
        last_started = part;
    }
    part->running = part->started = true;
    weft__log(WEFT__LOG_DEBUG, "started %s", part->name);
    return 0;
}

int weft__subsystem_start_slow(weft__subsystem *part) {
    if (part->prepare) part->prepare();
    if (!lock_unless_awaited()) return weft__fail_literal(WEFT_EBUSY, TOO_LATE);
    int error = start(part);
    weft__subsystems_unlock();
    return error;
}

int weft_init(void) {
    for (weft__subsystem *part = registered; part; part = part->next)
        if (part->eager && part->prepare && !part->running) part->prepare();
    if (!lock_unless_awaited()) return weft__fail_literal(WEFT_EBUSY, TOO_LATE);
    int error = load_settings();
    for (weft__subsystem *part = registered; part && !error; part = part->next)
        if (part->eager) error = start(part);
    if (!error) users++;
    weft__subsystems_unlock();
    return error;
}

static void set_running(bool running) {
    for (weft__subsystem *part = last_started; part; part = part->started_before)
        part->running = running;
}

static int stop_all(void) {
    set_running(false);
    for (weft__subsystem *part = last_started; part; part = part->started_before) {
        int error = part->busy ? part->busy() : 0;
        if (error) {
            set_running(true);
            return error;
        }
    }
    is_stopping = true;
    for (; last_started; last_started = last_started->started_before) {
        if (last_started->stop) last_started->stop();
        last_started->started = false;
    }
    is_stopping = false;
    users = 0;
    return 0;
}

/* With the lock held: true if that was not the last user. */
static bool leave_to_others(void) {
    if (users <= 1) return false;
    users--;
    return true;
}

int weft_shutdown(void) {
    weft__subsystems_lock();
    bool nested = leave_to_others();
    weft__subsystems_unlock();
    if (nested) return 0;

    for (weft__subsystem *part = registered; part; part = part->next)
        if (part->running && part->drain) part->drain();

    weft__subsystems_lock();
    int error = leave_to_others() ? 0 : stop_all();
    weft__subsystems_unlock();
    return error;
}

static void forget_started(void) {
    for (; last_started; last_started = last_started->started_before)
        last_started->running = last_started->started = false;
}

WEFT__ATFORK(.lock = &lock, .child = forget_started)
