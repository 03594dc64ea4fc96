/* Modules: the program and the shared libraries that are loaded into it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* ---- Visiting them all, under the loader's lock. This also works in a child of fork() in which a
 * vanished thread still holds that lock. ---- */

/* It lasts until the visitor returns. */
typedef struct weft__module {
    const char *path;   /* empty for the program itself */
    uint64_t loads;     /* the same for all; it changes whenever a module has been loaded */
    const void *record; /* the system's own */
} weft__module;

/* The program comes first. Stops at the first visit that returns true, and returns whether one did.
 */
bool weft__modules_visit(bool (*visit)(const weft__module *module, void *arg), void *arg);

/* Calls fn while no module can be listed or unmapped. fn may call weft__modules_visit. */
void weft__modules_hold(void (*fn)(void *arg), void *arg);

bool weft__module_contains(const weft__module *module, const void *address);

/* Whether the module needs Weft's shared library, and whether it has a copy of Weft inside it. */
bool weft__module_needs_weft(const weft__module *module);
bool weft__module_has_weft(const weft__module *module);

/* Visits each range of its static data that code can write to. */
void weft__module_visit_data(const weft__module *module,
                             void (*visit)(const void *begin, const void *end));

/* A function that the module exports, if the loader has finished relocating the module; otherwise
 * NULL. Unlike dlsym, this never waits for another thread's dlopen. */
void *weft__module_function(const weft__module *module, const char *name);

/* ---- With no lock, so also in a signal handler. ---- */

/* A value that stands for the module around the address while it stays loaded, or NULL for none. */
const void *weft__module_at(const void *address);

/* The .eh_frame_hdr of the module around the address, or 0. */
uintptr_t weft__module_unwind_index(uintptr_t address);

/* For a constructor. A word that stays NULL until another module is loaded, and that may be read at
 * any time. The result itself is NULL if the system has no such word. */
const void *const *weft__modules_growth_flag(void);

/* ---- These wait for any other thread's dlopen, so their caller holds no lock. ---- */

/* Has the module around the address stay loaded after dlclose. */
void weft__module_keep(const void *address);

/* The same for the loaded module with that path. Returns a function that it exports, or NULL. */
void *weft__module_keep_and_find(const char *path, const char *name);
