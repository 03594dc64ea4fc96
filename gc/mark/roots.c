/* Static data is found anew in each pause, by visiting the loaded modules. Added ranges and handles
 * are each kept in a hash table by address. The tables are in malloc memory, which is not
 * scanned. */
#include "gc/mark/roots.h"
#include "base/os/module.h"
#include "base/runtime/lock.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "gc/heap/space.h"
#include "gc/mark/mark.h"
#include <weft/error.h>
#include <weft/gc.h>

/* ---- Static data. ---- */

enum { NONE, LINKED, ALL };

static const weft__setting_word choices[] = {{"linked", LINKED}, {"all", ALL}, {"none", NONE}, {0}};
weft__setting weft__static_roots = {"static_roots", WEFT__SETTING_CHOICE, .words = choices,
                                    .live = true, .value = LINKED};

/* LINKED selects the program, the module that contains Weft, and the modules that link to Weft. */
static bool mark_module(const weft__module *module, void *is_program) {
    bool is_wanted = *(bool *)is_program || weft__static_roots.value == ALL ||
                     weft__module_contains(module, choices) || weft__module_needs_weft(module);
    *(bool *)is_program = false; /* the program is the first module visited */
    if (is_wanted) weft__module_visit_data(module, weft__mark_range);
    return false;
}

void weft__static_data_mark(void) {
    if (weft__static_roots.value != NONE) weft__modules_visit(mark_module, &(bool){true});
}

/* ---- Added ranges and handles. ---- */

typedef struct root {
    weft__map_entry entry;
    size_t size; /* a range's bytes, or a handle's retain count */
} root;

static weft__lock lock;
static weft__map ranges, handles;

void weft__roots_lock(void) { weft__lock_acquire(&lock); }
void weft__roots_unlock(void) { weft__lock_release(&lock); }

void weft__ranges_mark(void) {
    for (weft__link *link = ranges.all.first; link; link = link->next) {
        const root *range = (const root *)link;
        weft__mark_range(range->entry.key, (const char *)range->entry.key + range->size);
    }
}

int weft_gc_add_roots(void *begin, size_t size) {
    if (!begin || size > UINTPTR_MAX - (uintptr_t)begin)
        return weft_fail(WEFT_EINVAL, "%zu bytes at %p are not a range of memory", size, begin);
    weft__roots_lock();
    root *range = (root *)weft__map_find(&ranges, begin);
    if (!range) range = (root *)weft__map_add(&ranges, begin, sizeof *range);
    if (range) range->size = size;
    weft__roots_unlock();
    return range ? 0 : WEFT_ENOMEM;
}

int weft_gc_remove_roots(void *begin) {
    weft__roots_lock();
    weft__map_entry *entry = weft__map_find(&ranges, begin);
    if (entry) weft__map_remove(&ranges, entry);
    weft__roots_unlock();
    if (!entry) return weft_fail(WEFT_EINVAL, "no added range of roots begins at %p", begin);
    weft__free(entry);
    return 0;
}

void weft__handles_mark(void) {
    for (weft__link *link = handles.all.first; link; link = link->next)
        weft__mark_pointer(((const root *)link)->entry.key);
}

int weft_gc_retain(void *object) {
    int error = weft__space_check_object(object);
    if (error) return error;
    weft__roots_lock();
    root *handle = (root *)weft__map_find(&handles, object);
    if (!handle) handle = (root *)weft__map_add(&handles, object, sizeof *handle);
    if (handle) handle->size++;
    weft__roots_unlock();
    return handle ? 0 : WEFT_ENOMEM;
}

int weft_gc_release(void *object) {
    weft__roots_lock();
    root *handle = (root *)weft__map_find(&handles, object);
    bool found = handle;
    weft__check(!found || handle->size > 0);
    if (found && --handle->size == 0) {
        weft__map_remove(&handles, &handle->entry);
        weft__free(handle);
    }
    weft__roots_unlock();
    return found ? 0 : weft_fail(WEFT_EINVAL, "%p is not retained", object);
}

WEFT__ATFORK(.lock = &lock)
