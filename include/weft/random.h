/* Random streams that do not depend on which thread runs what. They are not for cryptography. */
#pragma once
#include <weft/api.h>

typedef struct weft_random {
    uint64_t key, count;
} weft_random;

/* Starts the stream for a seed and an index, such as a loop's index. This is cheap enough to do in
 * every iteration.
 *
 * Here and below, a NULL stream means the calling task's own. A task's stream is derived from its
 * spawner's stream and from how many tasks the spawner had started; a plain thread's has seed 0 and
 * index 0. Loop bodies and jobs run in whichever task is free, so for repeatable results they must
 * start a stream from an index.
 * Any thread; never waits or collects. */
WEFT_API void weft_random_start(weft_random *stream, uint64_t seed, uint64_t index);

/* The next 64 bits, or a number that is uniform in [0, 1). One stream serves one task at a time.
 * Any thread; never waits or collects. */
WEFT_API uint64_t weft_random_next(weft_random *stream);
WEFT_API double weft_random_fraction(weft_random *stream);
