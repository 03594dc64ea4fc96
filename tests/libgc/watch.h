/* Telling whether an object has been collected, through libgc's interface. */
#pragma once
#include "hosts/libgc/abi.h"
#include "tests/support.h"

/* Runs fn on a thread that then ends, so that no stack or register keeps what it touched. */
static inline void without_trace(void *(*fn)(void *arg), void *arg) {
    pthread_t thread;
    if (GC_pthread_create(&thread, NULL, fn, arg) || GC_pthread_join(thread, NULL)) abort();
}

/* A word, which is no pointer, that is cleared when the object goes. */
static inline void *watch(void **alive, void *object) {
    *alive = as_pointer(1);
    GC_general_register_disappearing_link(alive, object);
    return object;
}

static inline bool survives(void *const *alive) {
    clear_stack();
    GC_gcollect();
    return *alive;
}

typedef struct planting {
    void **slot, **alive;
    size_t size, offset;
} planting;

static inline void *plant_here(void *arg) {
    const planting *wanted = arg;
    *wanted->slot = (char *)watch(wanted->alive, GC_malloc(wanted->size)) + wanted->offset;
    return NULL;
}

/* Stores the only pointer to a new object in the slot. */
static inline void plant(void **slot, void **alive) {
    without_trace(plant_here, &(planting){slot, alive, 16});
}

static inline void make_garbage(size_t bytes) {
    enum { SIZE = 200 };
    for (size_t made = 0; made < bytes; made += SIZE) *(char *)GC_malloc(SIZE) = 1;
}
