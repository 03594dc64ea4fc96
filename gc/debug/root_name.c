/* Finding a symbol means reading a file's whole table. So the names of functions are cached by
 * address, and the name of a variable serves all of its words. */
#include "gc/debug/root_name.h"
#include "base/os/file.h"
#include "base/os/pages.h"
#include "base/os/symbol.h"
#include "sched/roots.h"
#include <stdio.h>

enum { CACHED_FUNCTIONS = 4093 };

const char weft__static_data[] = "static data";

typedef struct cached_place {
    uintptr_t address;
    weft__symbol symbol;
} cached_place;

struct weft__root_namer {
    weft__holder_search holders;
    char place[WEFT__ROOT_NAME];
    cached_place variable, functions[CACHED_FUNCTIONS];
};

weft__root_namer *weft__root_namer_new(void) {
    return weft__pages_map_sparse(sizeof(weft__root_namer));
}

void weft__root_namer_free(weft__root_namer *self) {
    if (self) weft__pages_unmap(self, sizeof *self);
}

/* The pause holds the loader's lock, so the modules' records can be read directly. A stripped file
 * gives its own name and an offset. */
static void name_place(weft__root_namer *self, cached_place *cached, uintptr_t address) {
    weft__symbol *symbol = &cached->symbol;
    if (address - cached->address >= symbol->rest) {
        weft__probe probe;
        weft__probe_open_trusted(&probe, 1, UINTPTR_MAX);
        weft__symbol_find(&probe, cached->address = address, symbol);
    }
    if (*symbol->name)
        snprintf(self->place, sizeof self->place, "%.159s", symbol->name);
    else
        snprintf(self->place, sizeof self->place, "%.128s%s%#zx",
                 weft__path_file_name(symbol->file), *symbol->file ? "+" : "",
                 (size_t)(symbol->offset + address - cached->address));
}

weft__root_name weft__root_name_of(weft__root_namer *self, const char *kind, const void *word) {
    static const char held_by_weft[] = "a channel or another value that Weft holds";
    weft__holder_search *holders = &self->holders;
    *self->place = '\0';
    if (kind == weft__static_data) name_place(self, &self->variable, (uintptr_t)word);
    if (!kind && !(word && weft__holder_find(holders, word))) kind = held_by_weft;
    if (kind) return (weft__root_name){kind, kind, false, self->place};
    if (holders->code)
        name_place(self, &self->functions[holders->code % CACHED_FUNCTIONS], holders->code);
    return (weft__root_name){holders->task, holders->task_name, true, self->place};
}
