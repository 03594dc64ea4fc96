/* Tracing described objects, and the weak slots and ephemerons that they report. */
#include "gc/mark/trace.h"
#include "base/os/pages.h"
#include "base/util/hash.h"
#include "gc/mark/mark.h"
#include "gc/mark/tracer.h"

enum { FIRST_PAIRS = 4096 };

bool weft__pairs_add(weft__pairs *pairs, void *first, void *second) {
    if (pairs->count == pairs->capacity) {
        size_t size = pairs->capacity * sizeof *pairs->items;
        void *grown = size ? weft__pages_resize(pairs->items, size, 2 * size)
                           : weft__pages_map(FIRST_PAIRS * sizeof *pairs->items);
        if (!grown) return false;
        pairs->items = grown;
        pairs->capacity = size ? 2 * pairs->capacity : FIRST_PAIRS;
    }
    pairs->items[pairs->count++] = (struct weft__pair){first, second};
    return true;
}

void weft_gc_trace(weft_gc_tracer *tracer, const void *pointer) {
    weft__tracer_mark(tracer, &weft__now_marking, (uintptr_t)pointer, tracer->source);
}

void weft_gc_trace_range(weft_gc_tracer *tracer, const void *begin, size_t size) {
    if (size == 0) return; /* an object that is still all zero may give NULL */
    weft__words words = weft__whole_words(begin, (const char *)begin + size);
    if (!tracer->observe) {
        weft__tracer_push(tracer, words.begin, words.end);
        return;
    }
    /* The range may lie outside the object, which is what an observer wants to park of. */
    for (const weft__word *at = words.begin; (uintptr_t)at < words.end; at++)
        weft_gc_trace(tracer, (void *)weft__read_word(at));
}

/* With no memory to note it in, a slot is strong this time. */
void weft_gc_trace_weak(weft_gc_tracer *tracer, void **slot) {
    if (weft__is_unmarked(*slot) && !weft__pairs_add(&tracer->weak, slot, NULL))
        weft_gc_trace(tracer, *slot);
}

void weft_gc_trace_ephemeron(weft_gc_tracer *tracer, void **key, void **value) {
    if (weft__is_unmarked(*key) && weft__pairs_add(&tracer->weak, key, value)) return;
    weft_gc_trace(tracer, *key);
    weft_gc_trace(tracer, *value);
}

/* The words of one head or element, as far as they lie in [begin, end). */
static inline void scan_layout(weft_gc_tracer *self, const weft_gc_layout *layout,
                               const weft__word *start, const weft__word *begin,
                               const weft__word *end) {
    for (uint64_t bits = layout->pointers | layout->weak; bits; bits &= bits - 1) {
        const weft__word *at = start + __builtin_ctzll(bits);
        if (at < begin || at >= end) continue;
        if (layout->weak & bits & -bits)
            weft_gc_trace_weak(self, (void **)at);
        else
            weft__tracer_mark(self, &weft__now_marking, weft__read_word(at), at);
    }
}

void weft__tracer_scan_described(weft_gc_tracer *self, const weft__word *begin,
                                 const weft__word *end) {
    weft__slot slot = weft__slot_at(&weft__space, (uintptr_t)begin);
    const weft_gc_type_options *type = slot.page ? &weft__types[slot.page->type]->described : NULL;
    if (!type) __builtin_unreachable();
    if (type->trace) {
        self->source = slot.begin;
        self->scanned += slot.page->slot_size / sizeof(weft__word);
        type->trace(self, slot.begin, slot.page->slot_size);
        self->source = NULL;
        return;
    }
    const weft__word *object = (const weft__word *)slot.begin, *element = object + type->head.words;
    if (begin < element) scan_layout(self, &type->head, object, begin, end);
    size_t step = type->element.words;
    if (!(type->element.pointers | type->element.weak)) return;
    if (begin > element) element += (size_t)(begin - element) / step * step;
    for (; element < end; element += step) scan_layout(self, &type->element, element, begin, end);
}

/* Tracing may add to the lists, and move them. */
bool weft__ephemerons_trace(bool forward) {
    bool marked = false;
    unsigned count;
    weft_gc_tracer *tracers = weft__tracers(&count);
    for (const weft_gc_tracer *each = tracers; each < tracers + count; each++) {
        for (size_t step = 0, length = each->weak.count; step < length; step++) {
            struct weft__pair slots = each->weak.items[forward ? step : length - 1 - step];
            if (!slots.second || !weft__is_unmarked(*(void **)slots.second) ||
                weft__is_unmarked(*(void **)slots.first))
                continue;
            tracers->source = slots.second;
            weft_gc_trace(tracers, *(void **)slots.second);
            tracers->source = NULL;
            weft__mark_trace();
            marked = true;
        }
    }
    return marked;
}

/* Open addressing: keys' objects and values' slots. */
static weft__pairs by_key;

static size_t place_of(const void *object) {
    return weft__mix((uintptr_t)object) & (by_key.capacity - 1);
}
static size_t after(size_t place) { return (place + 1) & (by_key.capacity - 1); }

static void queue_values(const void *object, const void *from) {
    (void)from;
    for (size_t at = place_of(object); by_key.items[at].first; at = after(at)) {
        void **value = by_key.items[at].second;
        if (by_key.items[at].first == object)
            weft__tracer_push(weft__tracers(&(unsigned){0}), value, (uintptr_t)(value + 1));
    }
}

static void index_by_key(weft_gc_tracer *leader, const weft__pairs *noted) {
    for (const struct weft__pair *slots = noted->items; slots < noted->items + noted->count;
         slots++) {
        void **key = slots->first, **value = slots->second;
        if (!value || !weft__is_unmarked(*value)) continue;
        if (!weft__is_unmarked(*key)) {
            weft__tracer_push(leader, value, (uintptr_t)(value + 1));
            continue;
        }
        void *object = weft__slot_at(&weft__space, (uintptr_t)*key & weft__now_marking.mask).begin;
        size_t at = place_of(object);
        while (by_key.items[at].first) at = after(at);
        by_key.items[at] = (struct weft__pair){object, value};
    }
}

void weft__ephemerons_trace_chains(void) {
    unsigned count;
    weft_gc_tracer *tracers = weft__tracers(&count);
    size_t noted = 0;
    for (unsigned index = 0; index < count; index++) noted += tracers[index].weak.count;
    if (noted == 0 || tracers->observe) return;
    for (by_key.capacity = FIRST_PAIRS; by_key.capacity < 2 * noted;) by_key.capacity *= 2;
    by_key.items = weft__pages_map(by_key.capacity * sizeof *by_key.items);
    if (!by_key.items) return; /* the passes get there too */
    for (unsigned index = 0; index < count; index++)
        if (tracers[index].weak.count > 0) index_by_key(tracers, &tracers[index].weak);
    tracers->observe = queue_values;
    weft__mark_trace();
    tracers->observe = NULL;
    weft__pages_unmap(by_key.items, by_key.capacity * sizeof *by_key.items);
}

void weft__weak_slots_clear(void) {
    unsigned count;
    weft_gc_tracer *tracers = weft__tracers(&count);
    for (weft_gc_tracer *each = tracers; each < tracers + count; each++) {
        for (size_t index = 0; index < each->weak.count; index++) {
            struct weft__pair slots = each->weak.items[index];
            if (!weft__is_unmarked(*(void **)slots.first)) continue;
            *(void **)slots.first = NULL;
            if (slots.second) *(void **)slots.second = NULL;
        }
        each->weak.count = 0;
    }
}
