/* Tracing described objects, and the weak slots and ephemerons that they report. */
#include "gc/trace.h"
#include "base/pages.h"
#include "gc/mark.h"
#include "gc/tracer.h"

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
    /* The range may lie outside the object, which is what an observer wants to hear of. */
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
