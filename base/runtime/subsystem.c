/* The life cycle. A subsystem starts on first use, after those that it needs, or in weft_init if it
 * is eager. weft_init and weft_shutdown nest. The last weft_shutdown lets background work drain,
 * asks every subsystem whether it is busy, and only if none is, stops them in reverse order. */
#include "base/runtime/subsystem.h"
#include "atomics/platform.h"
#include "base/os/module.h"
#include "base/os/race.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "base/runtime/crash.h"
#include "base/runtime/error.h"
#include "base/runtime/lock.h"
#include "base/runtime/log.h"
#include <weft/error.h>
#include <weft/runtime.h>

static weft__subsystem *registered; /* complete before main */

WEFT__THREAD_LOCAL(bool, is_exiting, false) /* a shutdown may be joining this thread */
static atomic_bool is_stopping;             /* a shutdown is running the `stop` handlers */

static weft__lock lock; /* the subsystem lock; it also guards the three variables below */
static weft__subsystem *last_started;
static unsigned users; /* calls of weft_init that no weft_shutdown has matched */
static int holders_cancel_state;

const char *weft_version(void) { return WEFT_VERSION; }

void weft__subsystem_register(weft__subsystem *subsystem) {
    subsystem->next = registered;
    registered = subsystem;
}

weft__subsystem *weft__subsystems(void) { return registered; }

void weft__subsystems_mark_thread_exiting(void) { *is_exiting() = true; }

/* Takes the lock. Returns false instead if a shutdown holds it and may be waiting for this thread
 * to exit. */
__attribute__((noinline)) static bool lock_unless_joined(void) {
    enum { POLL_INTERVAL_NS = 1000000 };
    if (!*is_exiting()) weft__lock_acquire(&lock);
    while (*is_exiting() && !weft__lock_acquire_until(&lock, weft_now() + POLL_INTERVAL_NS))
        if (is_stopping) return false;
    holders_cancel_state = weft__pthread_cancel_defer();
    return true;
}

static const char TOO_LATE[] =
    "a worker's hook or destructor called Weft while weft_shutdown was ending it";

void weft__subsystems_lock(void) {
    if (!lock_unless_joined()) weft__crash("%s", TOO_LATE);
}

void weft__subsystems_unlock(void) {
    int state = holders_cancel_state;
    weft__lock_release(&lock);
    weft__pthread_cancel_restore(&state);
}

/* ---- Several copies of Weft. ----
 *
 * Two copies in one process would each stop only their own threads, and compete for the signals. So
 * only the copy that was loaded first may start. */

static const char *first_copy, *own_copy; /* the paths of their modules */

static bool note_copy(const weft__module *module, void *unused) {
    (void)unused;
    if (!first_copy && weft__module_has_weft(module)) first_copy = module->path;
    if (weft__module_contains(module, &lock)) own_copy = module->path;
    return own_copy;
}

/* Weft's threads, signal handlers and thread-exit destructors point into this code for the life of
 * the process. So a library that links Weft statically is kept loaded, as libweft.so is. */
WEFT__REGISTER static void find_copies(void) {
    weft__modules_visit(note_copy, NULL);
    weft__module_keep(&lock);
}

static const char *display_path(const char *path) { return *path ? path : weft__program_path(); }

static int check_is_first_copy(void) {
    if (!first_copy || !own_copy || first_copy == own_copy) return 0;
    return weft_fail(WEFT_EBUSY,
                     "%s has a second copy of Weft, beside the one in %s; link both with the "
                     "shared library",
                     display_path(own_copy), display_path(first_copy));
}

/* ---- Starting. ---- */

/* Reads the environment for every subsystem at once, so that a bad variable is reported by the
 * first call. */
static int load_settings(void) {
    int error = 0;
    for (weft__subsystem *subsystem = registered; subsystem && !error; subsystem = subsystem->next)
        error = weft__settings_load(subsystem);
    return error;
}

static int start(weft__subsystem *subsystem) {
    if (subsystem->started) return 0;
    int error = check_is_first_copy();
    if (!error) error = load_settings();
    if (!error && subsystem->needs) error = start(subsystem->needs);
    for (weft__subsystem *each = registered; each && !error; each = each->next)
        if (each->precedes == subsystem) error = start(each);
    if (!error && subsystem->start) error = subsystem->start();
    if (error) return error;
    if (!subsystem->permanent) {
        subsystem->started_before = last_started;
        last_started = subsystem;
    }
    subsystem->running = subsystem->started = true;
    weft__log(WEFT__LOG_DEBUG, "started %s", subsystem->name);
    return 0;
}

void weft__subsystems_resume(void) {
    for (weft__subsystem *subsystem = registered; subsystem; subsystem = subsystem->next)
        if (subsystem->resume && (subsystem->running || !subsystem->start)) subsystem->resume();
}

int weft__subsystem_start_slow(weft__subsystem *subsystem) {
    if (subsystem->prepare) subsystem->prepare();
    if (!lock_unless_joined()) return weft__fail_literal(WEFT_EBUSY, TOO_LATE);
    int error = start(subsystem);
    weft__subsystems_unlock();
    if (!error) weft__subsystems_resume();
    return error;
}

int weft_init(void) {
    for (weft__subsystem *subsystem = registered; subsystem; subsystem = subsystem->next)
        if (subsystem->eager && subsystem->prepare && !subsystem->running) subsystem->prepare();
    if (!lock_unless_joined()) return weft__fail_literal(WEFT_EBUSY, TOO_LATE);
    int error = load_settings();
    for (weft__subsystem *subsystem = registered; subsystem && !error; subsystem = subsystem->next)
        if (subsystem->eager) error = start(subsystem);
    if (!error) users++;
    weft__subsystems_unlock();
    if (!error) weft__subsystems_resume();
    return error;
}

static void set_running(bool running) {
    for (weft__subsystem *subsystem = last_started; subsystem;
         subsystem = subsystem->started_before)
        subsystem->running = running;
}

static int stop_all(void) {
    set_running(false);
    for (weft__subsystem *subsystem = last_started; subsystem;
         subsystem = subsystem->started_before) {
        int error = subsystem->busy ? subsystem->busy() : 0;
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

/* With the lock held: drops one user and returns true, unless the caller is the last user. */
static bool release_nested_user(void) {
    if (users <= 1) return false;
    users--;
    return true;
}

int weft_shutdown(void) {
    weft__subsystems_lock();
    bool nested = release_nested_user();
    weft__subsystems_unlock();
    if (nested) return 0;
    if (weft__os_threads_are_held_up())
        return weft__fail_literal(WEFT_EBUSY, "no thread can end while this one is in a DllMain");

    for (weft__subsystem *subsystem = registered; subsystem; subsystem = subsystem->next)
        if (subsystem->running && subsystem->drain) subsystem->drain();

    weft__subsystems_lock();
    int error = release_nested_user() ? 0 : stop_all();
    weft__subsystems_unlock();
    if (!error) weft__race_order_all();
    return error;
}

static void reset_in_child(void) {
    for (; last_started; last_started = last_started->started_before)
        last_started->running = last_started->started = false;
}

WEFT__ATFORK(.lock = &lock, .child = reset_in_child)
