/* One marker's state, and the inner loop of marking. Only its own thread touches a tracer. */
#pragma once
#include "base/util/sanitizer.h"
#include "gc/heap/type.h"
#include <stdalign.h>

typedef uintptr_t __attribute__((may_alias)) weft__word;

/* Words to scan. With DESCRIBED set in end, they are of an object whose type says which count. */
typedef struct weft__words {
    const weft__word *begin;
    uintptr_t end;
} weft__words;
enum { WEFT__DESCRIBED = 1 };

/* A list of pairs that grows in a pause. */
typedef struct weft__pairs {
    struct weft__pair {
        void *first, *second;
    } * items;
    size_t count, capacity;
} weft__pairs;

/* False when out of memory. */
bool weft__pairs_add(weft__pairs *pairs, void *first, void *second);

enum { WEFT__TRACER_STACK = 2048 };

struct weft_gc_tracer {
    alignas(WEFT__CACHE_LINE) size_t count;
    size_t marked_bytes, root_bytes, scanned;
    /* For finding bugs: told of each object as it is marked, and of the word or object that led to
     * it. */
    void (*observe)(const void *object, const void *from);
    const void *source; /* what a trace function is tracing, or NULL */
    weft__pairs weak;   /* a weak slot and NULL, or an ephemeron's key and value, not yet decided */
    weft__words stack[WEFT__TRACER_STACK];
};

/* What a collection marks by. It is copied into locals, since a store of a byte may alias anything.
 */
typedef struct weft__marking {
    weft__space_layout space;
    uintptr_t mask;
    uint8_t unmarked_old; /* the mark before a full collection */
    bool full;
} weft__marking;

extern weft__marking weft__now_marking;

void weft__tracer_spill(weft_gc_tracer *self);

static inline void weft__tracer_push(weft_gc_tracer *self, const void *begin, uintptr_t end) {
    if (weft__unlikely(self->count == WEFT__TRACER_STACK)) weft__tracer_spill(self);
    self->stack[self->count++] = (weft__words){begin, end};
}

/* The part of an object between two addresses. A trace function is given all of it. */
static inline weft__words weft__words_of(weft__scan how, const char *object, const char *begin,
                                         const char *end) {
    if (weft__likely(how == WEFT__SCAN_EVERY_WORD))
        return (weft__words){(const weft__word *)begin, (uintptr_t)end};
    if (how == WEFT__SCAN_FUNCTION) begin = end = object;
    return (weft__words){(const weft__word *)begin, (uintptr_t)end | WEFT__DESCRIBED};
}

static inline void weft__tracer_push_part(weft_gc_tracer *self, const weft__page *page,
                                          const char *object, const char *begin, const char *end) {
    if (page->scan == WEFT__SCAN_NOTHING) return;
    weft__words words = weft__words_of(page->scan, object, begin, end);
    weft__tracer_push(self, words.begin, words.end);
}

/* Whether the slot holds an object that this collection has yet to mark. */
static inline bool weft__slot_is_unmarked(const weft__marking *by, weft__slot slot) {
    if (!slot.page) return false;
    uint8_t state = weft__relaxed_load((_Atomic uint8_t *)slot.state);
    return state == WEFT__SLOT_NEW ? !slot.page->unswept : by->full && state == by->unmarked_old;
}

/* Two markers may both take an object, which only repeats work. */
static inline void weft__slot_set_mark(const weft__marking *by, weft__slot slot) {
    weft__relaxed_store((_Atomic uint8_t *)slot.state, by->space.mark);
    if (weft__unlikely(!weft__relaxed_load(&slot.page->marked)))
        weft__relaxed_store(&slot.page->marked, true);
}

static inline void weft__tracer_mark(weft_gc_tracer *self, const weft__marking *by, uintptr_t value,
                                     const void *from) {
    weft__slot slot = weft__slot_at(&by->space, value & by->mask);
    if (!weft__slot_is_unmarked(by, slot)) return;
    weft__page *page = slot.page;
    size_t size = page->slot_size;
    weft__slot_set_mark(by, slot);
    if (weft__unlikely(self->observe)) self->observe(slot.begin, from);
    self->marked_bytes += size;
    weft__tracer_push_part(self, page, slot.begin, slot.begin, slot.begin + size);
}

WEFT__UNSANITIZED static inline uintptr_t weft__read_word(const weft__word *at) {
    return *(const volatile weft__word *)at;
}

/* trace.c: scans words of a described object. */
void weft__tracer_scan_described(weft_gc_tracer *self, const weft__word *begin,
                                 const weft__word *end);

/* The aligned words of a range. */
static inline weft__words weft__whole_words(const void *begin, const void *end) {
    uintptr_t low = ((uintptr_t)begin + sizeof(weft__word) - 1) & -sizeof(weft__word);
    uintptr_t high = (uintptr_t)end & -sizeof(weft__word);
    return (weft__words){(const weft__word *)low, high > low ? high : low};
}

/* mark.c: those that this collection has used. The first is the collecting thread's. */
weft_gc_tracer *weft__tracers(unsigned *count);
