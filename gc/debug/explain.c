/* The census counts marks, page by page.
 *
 * To explain why an object is alive, the collection marks on one thread and logs each object with
 * the word that led to it. That word lies in a root, or in an object that was logged earlier. So
 * one backward walk over the log finds a path from a root. */
#include "gc/debug/explain.h"
#include "gc/mark/tracer.h"
#include "gc/weak/weak.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

void weft__census_count(void *tallies) {
    weft__tally *by_type = tallies;
    for (const weft__page *page = weft__space.pages; page < weft__space.pages + weft__space.extent;
         page++) {
        if (!weft__page_has_objects(page)) continue;
        size_t objects = 0;
        for (size_t slot = 0, slots = page->slots; slot < slots; slot++)
            objects += page->states[slot] == weft__space.mark;
        by_type[page->type].objects += objects;
        by_type[page->type].bytes += objects * page->slot_size;
    }
}

/* The log, which exists only during a pause. An entry is an object and the word that led to it, or
 * NULL and the name of the kind of root that the following entries were reached from. */
static weft__pairs steps;
static bool incomplete; /* the log ran out of memory */

void weft__path_log_object(const void *object, const void *from) {
    incomplete |= !weft__pairs_add(&steps, (void *)object, (void *)from);
}

void weft__path_log_roots(const char *kind) { weft__path_log_object(NULL, kind); }

WEFT_PRINTF(2, 3) static void append(weft__path_query *asked, const char *format, ...) {
    if (asked->used >= asked->size) return;
    va_list args;
    va_start(args, format);
    asked->used +=
        (size_t)vsnprintf(asked->text + asked->used, asked->size - asked->used, format, args);
    va_end(args);
}

/* Names the root at `word`, which led to the log's entry `index`. Entries that no kind of root
 * precedes were reached from the scheduler's roots. */
static void append_root(weft__path_query *asked, size_t index, const void *word) {
    while (index > 0 && steps.items[index].first) index--;
    const char *kind = steps.items[index].first ? NULL : steps.items[index].second;
    weft__root_name name = weft__root_name_of(asked->namer, kind, word);
    append(asked, "%s%s", name.is_task ? "the stack, locals or value of " : "", name.owner);
    if (word) append(asked, " at %p", word);
    if (name.place) append(asked, ", in ");
    asked->place = name.place;
    asked->place_offset = asked->used;
    append(asked, "\n");
}

/* Walks back from the object to a root. Returns the index of the path's first entry, and sets *word
 * to the root's address. Each entry of the path is left with the index of the next entry in
 * `second`, and the last with 0. */
static size_t reverse_path(const void *object, const void **word) {
    size_t later = 0;
    for (size_t index = steps.count; object && index-- > 0;) {
        if (steps.items[index].first != object) continue;
        *word = steps.items[index].second;
        steps.items[index].second = (void *)later;
        later = index;
        object = weft__slot_at(&weft__space, (uintptr_t)*word).begin;
    }
    return later;
}

void weft__path_answer(void *query) {
    weft__path_query *asked = query;
    uintptr_t target = (uintptr_t)asked->weak->object;
    weft__slot slot = weft__slot_at(&weft__space, target & weft__current_marking.mask);
    const void *object = slot.page && *slot.state == weft__space.mark ? slot.begin : NULL,
               *word = NULL;
    asked->namer = weft__root_namer_new();
    incomplete |= !asked->namer;
    asked->error = !target ? WEFT_ECLOSED : !object ? WEFT_EINVAL : incomplete ? WEFT_ENOMEM : 0;
    if (!asked->error) {
        size_t index = reverse_path(object, &word);
        append_root(asked, index, word);
        do {
            const void *step = steps.items[index].first;
            const weft__page *page = weft__slot_at(&weft__space, (uintptr_t)step).page;
            append(asked, "-> %s %p\n", page ? weft__types[page->type]->options.name : "", step);
        } while ((index = (size_t)steps.items[index].second) != 0);
    }
    weft__pairs_free(&steps);
    incomplete = false;
}

/* Inserts `addition` before `text`, and cuts the result to fit in `size` bytes. */
static void prepend(char *text, size_t size, const char *addition) {
    size_t room = size - 1, added = strlen(addition), kept = strlen(text);
    if (added > room) added = room;
    if (kept > room - added) kept = room - added;
    memmove(text + added, text, kept);
    memcpy(text, addition, added);
    text[added + kept] = '\0';
}

void weft__path_name_place(void *query) {
    weft__path_query *asked = query;
    if (asked->place && asked->place_offset < asked->size)
        prepend(asked->text + asked->place_offset, asked->size - asked->place_offset,
                weft__root_place_name(asked->namer, asked->place));
    weft__root_namer_free(asked->namer);
}
