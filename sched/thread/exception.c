/* Finding the C++ library, which Weft does not link. If it was loaded before Weft, it is found at
 * the start. But a C program may load it at any time with a plug-in, and the loader notifies
 * nobody. So once the loader's list of libraries has grown, a task that is about to switch searches
 * the list.
 *
 * A search takes the loader's lock, which is too slow for every switch. So a switch trusts any
 * search of the last SEARCH_LASTS_TICKS, at most 20 microseconds. That is safe because the library
 * is listed before it is relocated and initialized, and those steps and a first throw take many
 * times as long. */
#include "sched/thread/exception.h"
#include "base/os/file.h"
#include "base/os/module.h"
#include "base/os/thread.h"
#include "base/runtime/lock.h"
#include "base/util/sanitizer.h"
#include "sched/thread/world.h"
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <weft/runtime.h>

enum { SEARCH_LASTS_TICKS = 20000, LONGEST_LOOKUP_NS = 50000000 };

typedef weft__exceptions *globals_getter(void);

static const char GETTER[] = "__cxa_get_globals";

static const void *const always = &always;
const void *const *weft__exceptions_possible = &always;

static globals_getter *_Atomic get_globals;
static _Atomic uint64_t searched_at;
static _Atomic uint32_t looking_up; /* a futex, which is 1 while a thread runs look_up */

static weft__lock lock;     /* guards the rest; held across fork(), so no search spans one */
static uint64_t loads_seen; /* the loader's count at the last search */
static char library[WEFT__PATH_SIZE];
static uint64_t lookup_deadline;

static bool is_cxx_library(const char *path) {
    const char *name = weft__path_file_name(path);
    return strstr(name, "libstdc++") == name || strstr(name, "libc++abi") == name;
}

/* ThreadSanitizer does not see the loader's lock, which orders the writing of a module's path
 * before this visit. */
static bool visit_modules(bool (*visit)(const weft__module *module, void *arg), void *arg) {
    if (weft__has_tsan()) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    bool is_ended = weft__modules_visit(visit, arg);
    if (weft__has_tsan()) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    return is_ended;
}

/* Gets the library's getter, and keeps the library loaded. That needs dlopen, which waits for any
 * other thread's dlopen, whose constructors may in turn be waiting for the task that searched. So
 * it runs on a thread of its own, and the task waits for it with a deadline. */
static void look_up(void *unused) {
    (void)unused;
    void *getter = weft__module_keep_and_find(library, GETTER);
    if (getter) get_globals = (globals_getter *)getter;
    looking_up = 0;
    weft__futex_wake(&looking_up, INT_MAX);
}

typedef struct search_result {
    uint64_t loads;
    bool is_found; /* and `library` names it */
} search_result;

/* Ends the visit at a C++ library, or at once if nothing has been loaded since the last search. */
static bool find_library(const weft__module *module, void *arg) {
    search_result *result = arg;
    result->loads = module->loads;
    if (module->loads == loads_seen) return true;
    result->is_found = is_cxx_library(module->path);
    if (result->is_found) snprintf(library, sizeof library, "%s", module->path);
    return result->is_found;
}

static bool start_lookup(void) {
    weft__os_thread thread;
    lookup_deadline = weft_now() + LONGEST_LOOKUP_NS;
    looking_up = 1;
    bool started = weft__os_thread_start(&thread, look_up, NULL,
                                         (weft__os_thread_options){"weft lookup"}) == 0;
    if (started)
        weft__os_thread_detach(thread);
    else
        looking_up = 0;
    return started;
}

static bool find_getter(const weft__module *module, void *getter) {
    if (!is_cxx_library(module->path)) return false;
    *(void **)getter = weft__module_function(module, GETTER);
    return true;
}

/* For when look_up is stuck behind another dlopen, whose constructors may be running tasks that
 * throw. It reads the getter from the library's symbol table instead. The loader sets up a
 * library's thread-locals just after relocating it, and the short sleep allows for that. */
static void look_up_beside_dlopen(void) {
    enum { RELOCATION_NS = 1000000 };
    void *getter = NULL;
    weft__lock_acquire(&lock);
    visit_modules(find_getter, &getter);
    weft__lock_release(&lock);
    if (!getter) return;
    weft__futex_sleep(weft_now() + RELOCATION_NS);
    get_globals = (globals_getter *)getter;
}

static void search(void *unused) {
    (void)unused;
    uint64_t began = weft__cpu_ticks();
    weft__lock_acquire(&lock);
    if (!looking_up && !get_globals) {
        search_result result = {0};
        visit_modules(find_library, &result);
        if (!result.is_found || start_lookup()) loads_seen = result.loads;
    }
    uint64_t deadline = lookup_deadline;
    weft__lock_release(&lock);
    while (looking_up && weft__futex_wait(&looking_up, 1, deadline)) continue;
    if (looking_up && !get_globals) look_up_beside_dlopen();
    searched_at = began;
}

weft__exceptions *weft__exceptions_find(weft__thread *thread) {
    uint64_t last_search = searched_at;
    if (!get_globals && weft__cpu_ticks() - last_search > SEARCH_LASTS_TICKS)
        weft__run_safe(search, NULL);
    globals_getter *getter = get_globals;
    return getter ? thread->exceptions = getter() : NULL;
}

static void forget_lookup(void) {
    looking_up = 0;
    loads_seen = 0;
}

WEFT__ATFORK(.lock = &lock, .child = forget_lookup)

WEFT__REGISTER static void find_at_start(void) {
    get_globals = (globals_getter *)weft__modules_cxx_getter();
    if (get_globals || visit_modules(find_library, &(search_result){0})) return;
    const void *const *growth_flag = weft__modules_growth_flag();
    if (growth_flag) weft__exceptions_possible = growth_flag;
}
