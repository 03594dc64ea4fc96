/* The ready-made ephemeron: an object of a key and a value, which only a pause ever clears. */
#include "gc/heap/type.h"
#include "sched/mutator.h"
#include <weft/gc.h>

/* Both words were held since before it was made, so they need no barrier. They are stored at once,
 * or a collection could clear the key alone. */
weft_gc_ephemeron *weft_gc_ephemeron_new(void *key, void *value) {
    int error;
    weft_task *self = weft__enter(&error);
    if (!self) return NULL;
    void **pair = weft_gc_alloc_typed(WEFT__EPHEMERON_TYPE, 2 * sizeof *pair);
    if (pair && key) {
        weft__critical_begin(self->thread);
        pair[0] = key;
        pair[1] = value;
        weft__critical_end(self->thread);
    }
    weft__leave(self);
    return (weft_gc_ephemeron *)pair;
}

void *weft_gc_ephemeron_get(weft_gc_ephemeron *ephemeron, void **value) {
    void *key = NULL, *found = NULL;
    int error;
    weft_task *self = ephemeron ? weft__enter(&error) : NULL;
    if (self) {
        weft__critical_begin(self->thread);
        key = ((void **)ephemeron)[0];
        found = ((void **)ephemeron)[1];
        weft__critical_end(self->thread);
        weft__leave(self);
    }
    if (value) *value = found;
    return key;
}
