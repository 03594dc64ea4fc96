/* Names for the roots that marking has started from.
 *
 * A root's owner is found in the pause. Its place, a function or a variable, is named only after
 * the pause, because that opens files. Under Wine, a suspended thread may hold a lock that opening
 * a file needs. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* The kind of root whose places have the names of variables. */
extern const char weft__static_data[];

typedef struct weft__root_namer weft__root_namer;

/* NULL when out of memory. */
weft__root_namer *weft__root_namer_new(void);
void weft__root_namer_free(weft__root_namer *self);

enum { WEFT__ROOT_NAME = 160 }; /* the size of an owner's or a place's name, at most */

typedef struct weft__root_name {
    const void *identity; /* the same for all roots of one owner */
    const char *owner; /* a task or a thread, or else the kind of root; lasts until the next call */
    bool is_task;
    uintptr_t place; /* an address in the function or the variable, or 0 */
} weft__root_name;

/* In the pause: names the root at the address `word`, which may be NULL. `kind` is NULL for the
 * scheduler's roots. Those must come in the order in which they were scanned. */
weft__root_name weft__root_name_of(weft__root_namer *self, const char *kind, const void *word);

/* In the cycle's after_restart: the name of a place, which lasts until the next call. */
const char *weft__root_place_name(weft__root_namer *self, uintptr_t place);
