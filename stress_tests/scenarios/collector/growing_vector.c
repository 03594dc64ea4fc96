/* Vectors keep their elements in malloc memory, and change their length, capacity and buffer slowly
 * and in the worst order, inside a critical section. The trace function must never see a
 * half-finished update. */
#include "stress_tests/support/objects.h"

enum { VECTORS = 10, LENGTH = 200, LINGER = 5000 };

typedef struct buffer {
    size_t capacity;
    cell *elements[];
} buffer;

typedef struct vector {
    volatile size_t length, capacity;
    buffer *volatile buffer;
} vector;

static weft_gc_type vector_type;
static atomic_bool torn;

static void trace_vector(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)size;
    const vector *self = object;
    if (self->capacity != (self->buffer ? self->buffer->capacity : 0) ||
        (self->length && (!self->buffer || !self->buffer->elements[self->length - 1])))
        torn = true;
    else if (self->length)
        weft_gc_trace_range(tracer, self->buffer->elements, self->length * sizeof(cell *));
}

static void linger(void) {
    for (volatile int spin = 0; spin < LINGER; spin++) continue;
}

static void push(weft_task *task, vector *self, uint64_t number) {
    buffer *old = self->buffer, *next = old;
    if (!old || self->length == self->capacity) {
        size_t capacity = self->capacity + 1 + self->capacity / 8;
        next = allocated(calloc(1, sizeof *next + capacity * sizeof(cell *)));
        next->capacity = capacity;
        if (old) memcpy(next->elements, old->elements, self->length * sizeof(cell *));
    }
    weft_gc_critical_begin(task);
    self->length++;
    self->capacity = next->capacity;
    linger();
    weft_gc_critical_begin(task);
    cell *made = allocated(weft_gc_new(task, WEFT_GC_CONSERVATIVE, sizeof *made));
    made->number = number;
    weft_gc_critical_end(task);
    self->buffer = next;
    next->elements[self->length - 1] = made;
    weft_gc_changed(self);
    weft_gc_critical_end(task);
    if (next != old) free(old);
}

static void *grow_vectors(void *seed) {
    weft_task *task = weft_self();
    for (int count = 0; count < VECTORS; count++) {
        vector *self = allocated(weft_gc_new(task, vector_type, sizeof *self));
        for (int index = 0; index < LENGTH; index++) push(task, self, (uintptr_t)seed + index);
        weft_yield();
        buffer *last = self->buffer;
        stress_check(!torn, "a trace function saw half of an update");
        for (int index = 0; index < LENGTH; index++)
            stress_check(last->elements[index]->number == (uintptr_t)seed + index,
                         "element %d was lost", index);
        weft_gc_critical_begin_ffi(task);
        self->buffer = NULL;
        linger();
        self->length = self->capacity = 0;
        weft_gc_critical_end_ffi(task);
        free(last);
        stress_progress();
    }
    return NULL;
}

static void prepare(void) {
    vector_type =
        new_type((weft_gc_type_options){.name = "vector", .trace = trace_vector, .barrier = true});
}

static void run(uint64_t seed) {
    collector other;
    start_collector(&other, stress_random(&seed));
    run_on_tasks_and_threads(grow_vectors, seed);
    stop_collector(&other);
    stress_check(!torn, "a trace function saw half of an update");
}

STRESS_SCENARIO(.name = "growing-vector", .prepare = prepare, .round = run,
                .summary = "no stop falls inside the critical section of a vector that grows")
