/* Random streams. A task's own is touched only by that task. */
#include "sched/run/random.h"
#include "atomics/platform.h"

WEFT__THREAD_LOCAL(weft_random, unattached, 0)

/* A thread that cannot attach still gets numbers. */
static weft_random *resolve(weft_random *stream) {
    if (stream) return stream;
    weft_task *self = weft_self();
    return self ? &self->random.stream : unattached();
}

void weft_random_start(weft_random *stream, uint64_t seed, uint64_t index) {
    weft__random_derive(resolve(stream), seed, index);
    weft_task *self = stream ? NULL : weft_self();
    if (self) self->random.spawns = 0;
}

uint64_t weft_random_next(weft_random *stream) {
    stream = resolve(stream);
    return weft__mix(weft__random(&stream->count) ^ stream->key);
}

double weft_random_fraction(weft_random *stream) {
    return (double)(weft_random_next(stream) >> 11) * 0x1p-53;
}
