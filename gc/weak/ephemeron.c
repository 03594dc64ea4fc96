/* An ephemeron keeps its value alive only while its key is alive by other means (Hayes,
 * "Ephemerons: A New Finalization Mechanism", 1997). Marking records each ephemeron whose key is
 * still unmarked. The collection then iterates to a fixed point, since marking one value may reach
 * another key. Iteration is quadratic for a chain in random order. So if it keeps making progress,
 * a hash table by key is built, which finds each value as its key is marked.
 *
 * A weak slot is recorded in the same list, as a key without a value. */
#include "gc/weak/ephemeron.h"
#include "base/os/pages.h"
#include "base/runtime/check.h"
#include "base/util/hash.h"
#include "gc/mark/mark.h"
#include "sched/mutator.h"
#include <weft/gc.h>

enum { SMALLEST_TABLE = 4096 };

/* Marking may append to a tracer's list and move it, so each entry is read anew by its index. */
bool weft__ephemerons_trace(bool forward) {
    bool marked = false;
    weft_gc_tracer *self = weft__main_tracer();
    for (unsigned index = 0, count = weft__tracers.count; index < count; index++) {
        const weft__pairs *recorded = &weft__tracers.items[index].weak;
        for (size_t step = 0, length = recorded->count; step < length; step++) {
            struct weft__pair slots = recorded->items[forward ? step : length - 1 - step];
            void **key = slots.first, **value = slots.second;
            if (!value || !weft__is_unmarked(*value) || weft__is_unmarked(*key)) continue;
            self->source = value;
            weft_gc_trace(self, *value);
            self->source = NULL;
            weft__mark_drain();
            marked = true;
        }
    }
    return marked;
}

/* A hash table with linear probing, at most half full. It maps the start of an unmarked key object
 * to the value slot of each ephemeron with that key. */
static weft__pairs by_key;

static size_t first_probe(const void *object) {
    return weft__mix((uintptr_t)object) & (by_key.capacity - 1);
}
static size_t next_probe(size_t at) { return (at + 1) & (by_key.capacity - 1); }

static void queue_value(void **value) {
    weft__tracer_push(weft__main_tracer(), value, (uintptr_t)(value + 1));
}

/* An observer of marking: queues the values whose key is `object`. */
static void queue_values_of(const void *object, const void *from) {
    (void)from;
    for (size_t at = first_probe(object); by_key.items[at].first; at = next_probe(at))
        if (by_key.items[at].first == object) queue_value(by_key.items[at].second);
}

static void index_by_key(const weft__pairs *recorded) {
    for (size_t index = 0; index < recorded->count; index++) {
        void **key = recorded->items[index].first, **value = recorded->items[index].second;
        if (!value || !weft__is_unmarked(*value)) continue;
        if (!weft__is_unmarked(*key)) {
            queue_value(value);
            continue;
        }
        void *object =
            weft__slot_at(&weft__space, (uintptr_t)*key & weft__current_marking.mask).begin;
        size_t at = first_probe(object);
        while (by_key.items[at].first) at = next_probe(at);
        by_key.items[at] = (struct weft__pair){object, value};
        by_key.count++;
    }
    weft__check(2 * by_key.count <= by_key.capacity);
}

/* Does nothing if the tracer already has an observer, or if there is no memory for the table. The
 * iteration then reaches the same fixed point, more slowly. */
void weft__ephemerons_trace_chains(void) {
    weft_gc_tracer *self = weft__main_tracer();
    size_t recorded = 0;
    for (unsigned index = 0; index < weft__tracers.count; index++)
        recorded += weft__tracers.items[index].weak.count;
    if (recorded == 0 || self->observe) return;
    by_key = (weft__pairs){.capacity = SMALLEST_TABLE};
    while (by_key.capacity < 2 * recorded) by_key.capacity *= 2;
    by_key.items = weft__pages_map(by_key.capacity * sizeof *by_key.items);
    if (!by_key.items) return;
    for (unsigned index = 0; index < weft__tracers.count; index++)
        index_by_key(&weft__tracers.items[index].weak);
    self->observe = queue_values_of;
    weft__mark_drain();
    self->observe = NULL;
    weft__pages_unmap(by_key.items, by_key.capacity * sizeof *by_key.items);
}

static void keep_only_dead(weft__pairs *recorded) {
    size_t dead = 0;
    for (size_t index = 0; index < recorded->count; index++) {
        void **key = recorded->items[index].first, **value = recorded->items[index].second;
        if (weft__is_unmarked(*key))
            recorded->items[dead++] = recorded->items[index];
        else /* at the fixed point, a marked key has a marked value */
            weft__check(!value || !weft__is_unmarked(*value));
    }
    recorded->count = dead;
}

/* All keys are tested before any slot is zeroed. Records may share a slot, and a zeroed key would
 * count as alive. */
void weft__weak_slots_clear(void) {
    for (unsigned tracer = 0; tracer < weft__tracers.count; tracer++)
        keep_only_dead(&weft__tracers.items[tracer].weak);
    for (unsigned tracer = 0; tracer < weft__tracers.count; tracer++) {
        weft__pairs *dead = &weft__tracers.items[tracer].weak;
        for (size_t index = 0; index < dead->count; index++) {
            void **key = dead->items[index].first, **value = dead->items[index].second;
            *key = NULL;
            if (value) *value = NULL;
        }
        dead->count = 0;
    }
}

/* ---- weft_gc_ephemeron objects. Only a pause changes one after gc/opaque.c has made it. ---- */

void weft__ephemeron_trace(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)size;
    weft_gc_trace_ephemeron(tracer, object, (void **)object + 1);
}

/* The critical section keeps a pause from clearing the ephemeron between the two loads. */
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
