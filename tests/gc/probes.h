/* Objects whose fate a test can ask about without ever holding a pointer to them. */
#pragma once
#include "tests/gc/garbage.h"

static inline weft_gc_type new_type(weft_gc_type_options options) {
    weft_gc_type type;
    options.size = sizeof options;
    assert_ok(weft_gc_type_new(&type, &options));
    return type;
}

typedef struct seedling {
    void *slot;
    void (*store)(void *slot, const void *value);
    weft_gc_weak *weak;
} seedling;

static inline void store_plainly(void *slot, const void *value) {
    memcpy(slot, &value, sizeof value);
}

static inline void sow(void *arg) {
    seedling *it = arg;
    void *object = weft_gc_alloc(16);
    it->weak = weft_gc_weak_new(object);
    if (it->slot) it->store(it->slot, object);
}

/* A new object that only the slot points at, or nothing if that is NULL. */
static inline weft_gc_weak *plant_with(void *slot, void (*store)(void *slot, const void *value)) {
    seedling it = {slot, store};
    without_trace(sow, &it);
    return it.weak;
}

static inline weft_gc_weak *plant(void *slot) { return plant_with(slot, weft_gc_store); }

static inline bool is_alive(weft_gc_weak *weak) {
    void *answer = weak;
    without_trace(look, &answer);
    return answer;
}

static inline bool is_zero(const void *memory, size_t size) {
    const char *bytes = memory;
    return size == 0 || (!*bytes && memcmp(bytes, bytes + 1, size - 1) == 0);
}
