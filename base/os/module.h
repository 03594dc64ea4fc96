/* Modules: the program and the shared libraries that are loaded into it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- Visiting the modules. ----
 *
 * The visitor runs under the dynamic loader's lock, so no module is added or unmapped meanwhile. A
 * visit inside weft__modules_hold neither waits nor allocates, so a pause may make one. Visiting
 * also works in a child process in which the lock stays held by a thread that did not survive
 * fork(). */

/* The struct is valid until the visitor returns, and `path` while the module stays loaded. */
typedef struct weft__module {
    const char *path;   /* empty for the program itself */
    uint64_t loads;     /* process-wide; changes whenever a module has been loaded */
    const void *record; /* private to the platform file */
} weft__module;

/* Visits the program, and then the libraries in the order in which they were loaded. Stops when
 * `visit` returns true, and returns whether that happened. */
bool weft__modules_visit(bool (*visit)(const weft__module *module, void *arg), void *arg);

/* Calls fn while no module can be added or unmapped. fn may call weft__modules_visit. */
void weft__modules_hold(void (*fn)(void *arg), void *arg);

bool weft__module_contains(const weft__module *module, const void *address);

/* Whether the module imports Weft's shared library directly, and whether Weft's code is linked into
 * the module. The second must work for a module that exports no symbol. */
bool weft__module_needs_weft(const weft__module *module);
bool weft__module_has_weft(const weft__module *module);

/* Visits each range of the module's writable static data. */
void weft__module_visit_data(const weft__module *module,
                             void (*visit)(const void *begin, const void *end));

/* The calling thread's block of the module's thread-locals. NULL if the module has none, or if
 * the loader makes the block on first use and the thread has yet to use it. */
void *weft__module_thread_locals(const weft__module *module, size_t *size);

/* The exported function with that name, or NULL if there is none or the loader has not finished
 * relocating the module. It never waits for a thread that is loading a library. */
void *weft__module_function(const weft__module *module, const char *name);

/* ---- Queries that take no lock, and so work in a fault handler. ---- */

/* An opaque identity of the module that contains the address, or NULL if none does. It is valid
 * while the module stays loaded. */
const void *weft__module_at(const void *address);

/* Whether the address is in Weft's shared library. False where Weft is linked statically. */
bool weft__is_in_shared_weft(const void *address);

/* Call this from a constructor. Returns the C++ library's __cxa_get_globals if the linker has bound
 * it for Weft, as it does where that library is linked statically, and otherwise NULL. */
void *weft__modules_cxx_getter(void);

/* Call this from a constructor. Returns the address of a word that is NULL until another module is
 * loaded, and that any thread may read at any time. Returns NULL if the system has no such word,
 * which a port may always do. */
const void *const *weft__modules_growth_flag(void);

/* ---- Keeping modules loaded. ----
 *
 * These wait for any thread that is loading a library, so the caller must hold no lock. */

/* Keeps the module that contains the address loaded until the process ends. */
void weft__module_keep(const void *address);

/* Keeps the module with that path loaded, if it is loaded already. Returns its exported function
 * with that name, or NULL. */
void *weft__module_keep_and_find(const char *path, const char *name);
