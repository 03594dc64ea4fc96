/* Finding a symbol means reading a file's whole table. So names are cached by address. The
 * latest entry is tried first, so that all the words of a large variable need only one search. */
#include "gc/debug/root_name.h"
#include "base/os/file.h"
#include "base/os/pages.h"
#include "base/os/symbol.h"
#include "sched/roots.h"
#include <stdio.h>

enum { CACHED_PLACES = 4093 };

const char weft__static_data[] = "static data";

typedef struct cached_place {
    uintptr_t address;
    weft__symbol symbol;
} cached_place;

struct weft__root_namer {
    weft__holder_search holders;
    char place[WEFT__ROOT_NAME];
    cached_place places[CACHED_PLACES];
    size_t latest; /* an index into `places` */
};

weft__root_namer *weft__root_namer_new(void) {
    return weft__pages_map_sparse(sizeof(weft__root_namer));
}

void weft__root_namer_free(weft__root_namer *self) {
    if (self) weft__pages_unmap(self, sizeof *self);
}

weft__root_name weft__root_name_of(weft__root_namer *self, const char *kind, const void *word) {
    static const char held_by_weft[] = "a channel or another value that Weft holds";
    weft__holder_search *holders = &self->holders;
    if (!kind && !(word && weft__holder_find(holders, word))) kind = held_by_weft;
    if (!kind) return (weft__root_name){holders->task, holders->task_name, true, holders->code};
    return (weft__root_name){kind, kind, false, kind == weft__static_data ? (uintptr_t)word : 0};
}

static bool covers(const cached_place *cached, uintptr_t address) {
    return address - cached->address < cached->symbol.rest;
}

/* The cycle holds the loader's lock, so the modules' records can be read directly. A stripped file
 * gives its own name and an offset. */
const char *weft__root_place_name(weft__root_namer *self, uintptr_t place) {
    if (!covers(&self->places[self->latest], place)) self->latest = place % CACHED_PLACES;
    cached_place *cached = &self->places[self->latest];
    weft__symbol *symbol = &cached->symbol;
    if (!covers(cached, place)) {
        weft__probe probe;
        weft__probe_open_trusted(&probe, 1, UINTPTR_MAX);
        weft__symbol_find(&probe, cached->address = place, symbol);
    }
    if (*symbol->name)
        snprintf(self->place, sizeof self->place, "%.159s", symbol->name);
    else
        snprintf(self->place, sizeof self->place, "%.128s%s%#zx",
                 weft__path_file_name(symbol->file), *symbol->file ? "+" : "",
                 (size_t)(symbol->offset + place - cached->address));
    return self->place;
}
