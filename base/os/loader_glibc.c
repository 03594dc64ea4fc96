/* The list of modules that glibc's dynamic loader keeps. */
#include "atomics/futex.h"
#include "base/os/file.h"
#include "base/os/module_linux.h"
#include "base/os/pages_linux.h"
#include "base/os/thread.h"
#include "base/util/sanitizer.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>
#include <weft/runtime.h>

/* ---- The loader's lock. ----
 *
 * glibc holds this recursive lock during dl_iterate_phdr, and takes it to list a new object and to
 * unmap an old one. If another thread holds it at a fork(), it stays locked in the child process
 * for ever. Nothing can change the list of objects then, so the list is read without the lock.
 *
 * The lock has no try operation. So the first visit in a child starts a tester thread that takes
 * the lock, and treats the lock as lost if the tester has not got it within a second. */

enum { LOCK_WORKS, LOCK_UNTESTED, TESTER_STARTING, TESTER_WAITS, LOCK_IS_LOST };

static _Atomic uint32_t lock_state;
static const struct link_map *half_unloaded; /* unmapped but still listed at the fork() */

static int stop_at_once(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)object, (void)size, (void)unused;
    return 1;
}

static void set_lock_state(uint32_t state) {
    lock_state = state;
    weft__futex_wake(&lock_state, INT32_MAX);
}

static void take_lock(void *unused) {
    (void)unused;
    set_lock_state(TESTER_WAITS);
    dl_iterate_phdr(stop_at_once, NULL);
    set_lock_state(LOCK_WORKS);
}

static void start_test(void) {
    weft__os_thread tester;
    if (weft__os_thread_start(&tester, take_lock, NULL, (weft__os_thread_options){"weft loader"}) ==
        0)
        weft__os_thread_detach(tester);
    else
        set_lock_state(LOCK_WORKS);
}

static bool is_lock_lost(void) {
    enum { LONGEST_WAIT_NS = 1000000000 };
    if (atomic_compare_exchange_strong(&lock_state, &(uint32_t){LOCK_UNTESTED}, TESTER_STARTING))
        start_test();
    while (lock_state == TESTER_STARTING)
        weft__futex_wait(&lock_state, TESTER_STARTING, WEFT_FOREVER);
    uint64_t deadline = weft_now() + LONGEST_WAIT_NS;
    while (lock_state == TESTER_WAITS)
        if (!weft__futex_wait(&lock_state, TESTER_WAITS, deadline))
            atomic_compare_exchange_strong(&lock_state, &(uint32_t){TESTER_WAITS}, LOCK_IS_LOST);
    return lock_state == LOCK_IS_LOST;
}

/* Fills in what dl_iterate_phdr would. False for an object that was being loaded or unloaded at the
 * fork(), whose code cannot run in the child. */
static bool describe(const struct link_map *map, struct dl_phdr_info *object) {
    *object = (struct dl_phdr_info){map->l_addr, map->l_name, .dlpi_adds = 1};
    struct dl_find_object found;
    if (!map->l_prev) {
        object->dlpi_phdr = (const ElfW(Phdr) *)getauxval(AT_PHDR);
        object->dlpi_phnum = getauxval(AT_PHNUM);
    } else if (map != half_unloaded && _dl_find_object(map->l_ld, &found) == 0) {
        const ElfW(Ehdr) *header = found.dlfo_map_start;
        object->dlpi_phdr = (const void *)((const char *)header + header->e_phoff);
        object->dlpi_phnum = header->e_phnum;
    }
    return object->dlpi_phdr;
}

typedef struct visitor {
    bool (*visit)(const weft__module *module, void *arg);
    void *arg;
} visitor;

static int visit_object(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)size;
    const visitor *by = arg;
    return by->visit(&(weft__module){object->dlpi_name, object->dlpi_adds, object}, by->arg);
}

bool weft__modules_visit(bool (*visit)(const weft__module *module, void *arg), void *arg) {
    visitor by = {visit, arg};
    if (lock_state == LOCK_WORKS || !is_lock_lost()) return dl_iterate_phdr(visit_object, &by);
    struct dl_phdr_info object;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (describe(map, &object) && visit_object(&object, sizeof object, &by)) return true;
    return false;
}

typedef struct locked_call {
    void (*fn)(void *arg);
    void *arg;
} locked_call;

static bool call_once(const weft__module *first, void *arg) {
    (void)first;
    const locked_call *call = arg;
    call->fn(call->arg);
    return true;
}

void weft__modules_hold(void (*fn)(void *arg), void *arg) {
    weft__modules_visit(call_once, &(locked_call){fn, arg});
}

/* Runs in a child process. The test is skipped under ThreadSanitizer, which allows no new thread in
 * the child of a multithreaded process. */
static void mark_lock_untested(void) {
    if (weft__has_tsan() || __libc_single_threaded) return;
    lock_state = LOCK_UNTESTED;
    size_t page = weft__page_size();
    for (const struct link_map *map = _r_debug.r_map; map && _r_debug.r_state == RT_DELETE;
         map = map->l_next)
        if (!weft__pages_are_mapped((void *)((uintptr_t)map->l_ld & -page), page))
            half_unloaded = map;
}

__attribute__((constructor(101))) static void register_atfork_handler(void) {
    pthread_atfork(NULL, NULL, mark_lock_untested);
}

/* ---- Queries that take no lock. ---- */

const void *weft__module_at(const void *address) {
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_link_map : NULL;
}

uintptr_t weft__module_unwind_index(uintptr_t address) {
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 ? (uintptr_t)object.dlfo_eh_frame : 0;
}

/* The earliest object in the list that depends on `object`, or NULL if none does. */
static const struct link_map *first_dependent(const struct link_map *object) {
    const struct link_map *found = NULL;
    const char *name = weft__path_file_name(object->l_name);
    for (const struct link_map *each = object->l_prev; each; each = each->l_prev)
        if (weft__elf_needs(each->l_addr, each->l_ld, name)) found = each;
    return found;
}

/* The loader appends each new object to its list, so the flag is the last object's l_next. That
 * word is safe to read only if the object is never unloaded, which is true of the program, of Weft,
 * and of their dependencies. */
const void *const *weft__modules_growth_flag(void) {
    const struct link_map *own = weft__module_at((const void *)first_dependent), *last = own;
    while (last && last->l_next) last = last->l_next;
    for (const struct link_map *each = last; each; each = first_dependent(each))
        if (each == own || !each->l_prev) return (const void *const *)&last->l_next;
    return NULL;
}
