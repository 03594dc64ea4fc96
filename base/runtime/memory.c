/* The runtime's allocator. jemalloc's functions are weak symbols, used only if the process already
 * has them. libweft cannot depend on jemalloc, whose initial-exec thread-locals are too large for a
 * library that is loaded by dlopen. The choice is fixed when Weft is loaded. */
#include "base/runtime/memory.h"
#include "base/os/once.h"
#include "base/os/pages.h"
#include "base/os/race.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/subsystem.h"
#include <stdlib.h>
#include <string.h>
#include <weft/error.h>

/* They are declared here so that Weft also builds where there is no jemalloc. */
WEFT__IF_PRESENT void *mallocx(size_t size, int flags);
WEFT__IF_PRESENT void *rallocx(void *memory, size_t size, int flags);
WEFT__IF_PRESENT void dallocx(void *memory, int flags);
WEFT__IF_PRESENT int mallctl(const char *name, void *old, size_t *old_size, void *value,
                             size_t size);

enum { MALLOCX_ZERO = 0x40, MALLOCX_TCACHE_NONE = 0x100 };
#define MALLOCX_ARENA(arena) (((int)(arena) + 1) << 20)

static int arena_flags;

static bool has_jemalloc(void) {
    return WEFT__BINDS_WEAKLY && !weft__has_sanitizer() && mallocx && dallocx && mallctl;
}

/* If the arena cannot be created, Weft shares the host's arenas. */
static void make_arena(void) {
    unsigned arena;
    size_t size = sizeof arena;
    if (mallctl("arenas.create", &arena, &size, NULL, 0) == 0) arena_flags = MALLOCX_ARENA(arena);
}

/* Bypasses jemalloc's thread cache, which would mix blocks of the host's arenas with Weft's. */
static int flags(void) {
    static weft__once once;
    weft__once_run(&once, make_arena);
    return arena_flags | MALLOCX_TCACHE_NONE;
}

/* The live allocations. Only checked builds count them, so that tests can detect a leak. */
static _Atomic int64_t blocks;

static void *count(void *memory, int change) {
    if (WEFT_CHECKED && memory) atomic_fetch_add_explicit(&blocks, change, memory_order_relaxed);
    return memory;
}

void *weft__alloc_no_error(size_t size) {
    if (size == 0) size = 1;
    if (size > PTRDIFF_MAX || weft__chaos_fails()) return NULL;
    WEFT__RACE_IGNORE;
    return count(has_jemalloc() ? mallocx(size, flags() | MALLOCX_ZERO) : calloc(1, size), 1);
}

void *weft__resize_no_error(void *memory, size_t size) {
    if (size > PTRDIFF_MAX || weft__chaos_fails()) return NULL;
    WEFT__RACE_IGNORE;
    if (!memory) return count(has_jemalloc() ? mallocx(size, flags()) : malloc(size), 1);
    return has_jemalloc() ? rallocx(memory, size, flags()) : realloc(memory, size);
}

void *weft__alloc(size_t size) {
    void *memory = weft__alloc_no_error(size);
    if (!memory) weft_fail(WEFT_ENOMEM, "out of memory for a record of %zu bytes", size);
    return memory;
}

char *weft__copy_text(const char *text) {
    size_t size = strlen(text) + 1;
    WEFT__RACE_IGNORE;
    char *copy = weft__alloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void weft__free(void *memory) {
    WEFT__RACE_IGNORE;
    count(memory, -1);
    if (memory && has_jemalloc())
        dallocx(memory, MALLOCX_TCACHE_NONE);
    else
        free(memory);
}

static int64_t count_jemalloc(void) { return has_jemalloc(); }

static void describe(weft__sysinfo *info) {
    weft__sysinfo_bytes(info, "physical", weft__physical_memory(), "the system does not say");
    weft__sysinfo_bytes(info, "cgroup_limit", weft__cgroup_memory(), "no limit");
    weft__sysinfo_bytes(info, "address_space_limit", weft__address_space(), "no limit");
    const char *version = NULL;
    if (has_jemalloc()) mallctl("version", &version, &(size_t){sizeof version}, NULL, 0);
    weft__sysinfo_text(info, "allocator", has_jemalloc() ? "jemalloc" : "system", NULL);
    weft__sysinfo_text(info, "jemalloc_version", version, "not in use");
    weft__sysinfo_bytes(info, "page_size", weft__page_size(), NULL);
    weft__sysinfo_text(info, "guard_pages", weft__pages_guard_method(),
                       "no page could be mapped to try");
    weft__sysinfo_number(info, "mapping_limit", weft__pages_mapping_limit(),
                         "the system does not say");
}

WEFT__REGISTER static void register_subsystem(void) {
    static const weft__counter counters[] = {{"memory.jemalloc", .read = count_jemalloc},
                                             {WEFT_CHECKED ? "memory.blocks" : NULL, &blocks},
                                             {0}};
    static weft__subsystem subsystem = {"memory", .counters = counters, .topic = "memory",
                                        .describe = describe};
    weft__subsystem_register(&subsystem);
}
