/* Deriving random streams. Programs depend on the numbers, so the formulas never change. */
#pragma once
#include "base/util/hash.h"
#include "sched/thread/task_record.h"

/* A stream is the sequence of SplitMix64 (Steele, Lea and Flood, 2014), mixed again with the
 * stream's key, so that no stream is a shifted copy of another. */
static inline void weft__random_derive(weft_random *stream, uint64_t seed, uint64_t index) {
    *stream = (weft_random){weft__mix(weft__random(&seed) + weft__random(&index) * 3), 0};
}

static inline void weft__random_reset(weft_task *task) { task->random.spawns = 0; }

/* Gives a spawned task the next of its spawner's child streams. */
static inline void weft__random_inherit(weft_task *child, weft_task *spawner) {
    weft__random_derive(&child->random.stream, spawner->random.stream.key,
                        spawner->random.spawns++);
}
