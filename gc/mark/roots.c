/* Static data is found anew in each pause, by visiting the loaded modules. Added ranges and handles
 * are kept in hash tables by address. The host writes to static data and ranges with no barrier, so
 * every collection scans all of those. A young collection marks only from new handles. */
#include "gc/mark/roots.h"
#include "base/os/module.h"
#include "base/os/pages.h"
#include "base/runtime/lock.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "base/util/hash.h"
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

/* ---- Added ranges. ---- */

typedef struct root {
    weft__map_entry entry;
    size_t size;
} root;

static weft__lock lock;
static weft__map ranges;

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

/* ---- Handles. ----
 *
 * There are two tables, and an object's retain count is the sum of its counts in both. Retaining
 * adds to `recent`. Once a collection has marked from that table its objects are old, and the next
 * retain first moves them to `old`, which only full collections visit.
 *
 * A table is an array with linear probing. Marking scans it like any other range, so markers can
 * share it, and takes the counts for small integers. It has pages of its own, which go back to the
 * system when it shrinks. */

typedef struct handle {
    void *object; /* NULL in an empty entry */
    size_t count;
} handle;

typedef struct handle_table {
    handle *entries;
    size_t count, capacity; /* the capacity is 0 or a power of two */
} handle_table;

/* `recent` starts afresh after each collection. In between it keeps up to KEPT_CAPACITY, so that
 * retaining and releasing in batches does not resize it each time. */
enum { LEAST_CAPACITY = 256, KEPT_CAPACITY = 1 << 16 };

static handle_table recent, old;
static bool recent_are_marked;

/* The top bits of the hash, so that moving a table's entries in order writes them in order. */
static size_t home_of(const handle_table *table, const void *object) {
    return weft__mix((uintptr_t)object) >> (__builtin_clzll(table->capacity) + 1);
}

/* The object's entry, or else the empty entry where it belongs. The capacity must not be 0. */
static handle *probe(const handle_table *table, const void *object) {
    size_t index = home_of(table, object);
    while (table->entries[index].object && table->entries[index].object != object)
        index = (index + 1) & (table->capacity - 1);
    return &table->entries[index];
}

static void add_count(handle_table *table, void *object, size_t count) {
    handle *entry = probe(table, object);
    table->count += !entry->object;
    *entry = (handle){object, entry->count + count};
    weft__check(table->count < table->capacity);
}

/* `to` must have room. `from` is left empty, with no memory. */
static void move_all(handle_table *from, handle_table *to) {
    for (size_t index = 0; index < from->capacity; index++)
        if (from->entries[index].object)
            add_count(to, from->entries[index].object, from->entries[index].count);
    if (from->entries) weft__pages_unmap(from->entries, from->capacity * sizeof(handle));
    *from = (handle_table){0};
}

/* Gives the table the least capacity that `count` entries fill at most half. False when out of
 * memory. */
static bool resize(handle_table *table, size_t count) {
    handle_table resized = {.capacity = LEAST_CAPACITY};
    while (resized.capacity < 2 * count) resized.capacity *= 2;
    resized.entries = weft__pages_map(resized.capacity * sizeof(handle));
    if (!resized.entries) return false;
    weft__pages_prefault_each(
        &(weft__page_range){resized.entries, resized.capacity * sizeof(handle)}, 1);
    move_all(table, &resized);
    *table = resized;
    return true;
}

static bool make_room(handle_table *table, size_t more) {
    return table->count + more <= table->capacity / 4 * 3 || resize(table, table->count + more);
}

/* Empties an entry, and moves later ones back so that no probe stops short at the gap (Knuth,
 * volume 3, section 6.4, algorithm R). */
static void erase(handle_table *table, handle *entry) {
    size_t mask = table->capacity - 1, gap = (size_t)(entry - table->entries);
    for (size_t at = (gap + 1) & mask; table->entries[at].object; at = (at + 1) & mask) {
        if (((at - home_of(table, table->entries[at].object)) & mask) < ((at - gap) & mask))
            continue;
        table->entries[gap] = table->entries[at];
        gap = at;
    }
    table->entries[gap] = (handle){0};
    size_t kept = table == &recent ? KEPT_CAPACITY : LEAST_CAPACITY;
    if (--table->count < table->capacity / 16 && table->capacity > kept)
        resize(table, table->count);
}

/* False if the table does not have the object. */
static bool drop_count(handle_table *table, const void *object) {
    handle *entry = table->count ? probe(table, object) : NULL;
    if (!entry || !entry->object) return false;
    weft__check(entry->count > 0);
    if (--entry->count == 0) erase(table, entry);
    return true;
}

/* When out of memory the handles stay in `recent`, which costs only time. */
static void promote_recent(void) {
    recent_are_marked = false;
    if (make_room(&old, recent.count)) move_all(&recent, &old);
}

static void mark_table(const handle_table *table) {
    if (table->count > 0) weft__mark_range(table->entries, table->entries + table->capacity);
}

void weft__handles_mark(bool full) {
    if (full) mark_table(&old);
    if (full || !recent_are_marked) mark_table(&recent);
    recent_are_marked = true;
}

int weft_gc_retain(void *object) {
    int error = weft__space_check_object(object);
    if (error) return error;
    weft__roots_lock();
    if (weft__unlikely(recent_are_marked)) promote_recent();
    bool has_room = make_room(&recent, 1);
    if (has_room) add_count(&recent, object, 1);
    weft__roots_unlock();
    return has_room ? 0 : weft_fail(WEFT_ENOMEM, "out of memory for retaining another object");
}

int weft_gc_release(void *object) {
    weft__roots_lock();
    bool found = drop_count(&recent, object) || drop_count(&old, object);
    weft__roots_unlock();
    return found ? 0 : weft_fail(WEFT_EINVAL, "%p is not retained", object);
}

WEFT__ATFORK(.lock = &lock)
