/* Whether a loop of the default schedule is fine-grained.
 *
 * A call of a body cannot be interrupted or split. Chunks that are sized by time alone grow to
 * thousands of cheap iterations, so a cluster of slow ones may fall into one chunk, and run on one
 * core. A fine-grained loop prevents that by cutting itself into about FINE_CHUNKS chunks, however
 * cheap they are. That adds tens of microseconds, which is much for a short loop, and a loop cannot
 * tell in advance whether it has a cluster. So a loop is fine-grained when the cost is known to be
 * a small part of the program's time:
 *
 * - The last loop with the same body was long. This one probably is too.
 * - Or the thread can pay from its token bucket, which fills at 1/PAYBACK of wall time. A run of
 *   short loops empties the bucket, and is coarse-grained from then on, but for an occasional loop.
 *
 * Neither helps if each call of the body has a large cost of its own, so schedule.c applies the
 * bound only once it has seen a cheap call. All of this is a heuristic for speed, so races on the
 * table of bodies are harmless. */
#include "base/runtime/check.h"
#include "sched/parallel/loop.h"
#include "sched/thread/thread.h"

enum {
    FINE_CHUNKS = 1024,
    LEAST_FINE_ITERATIONS = 32, /* shorter chunks would defeat a vectorised body */
    LONG_LOOP_TICKS = 10000000,
    CLAIM_TICKS = 100, /* what claiming a chunk costs, when other cores contend for it */
    BUCKET_TICKS = 500000,
    PAYBACK = 200,
    BODY_SLOTS = 64,
};

/* ---- The bodies whose last loop was long: a direct-mapped cache. ---- */

static _Atomic uintptr_t long_bodies[BODY_SLOTS];

/* Compilers align functions to 16 bytes. */
static _Atomic uintptr_t *slot_of(uintptr_t body) { return &long_bodies[body / 16 % BODY_SLOTS]; }

static bool was_long(uintptr_t body) { return weft__relaxed_load(slot_of(body)) == body; }

/* Stores only a change, so that short loops on different cores share the cache line. */
static void remember(uintptr_t body, bool is_long) {
    if (is_long != was_long(body)) weft__relaxed_store(slot_of(body), is_long ? body : 0);
}

/* ---- The token bucket. It is kept as the time at which it will be full again, as in the generic
 * cell rate algorithm, so it starts full and nothing has to refill it. ---- */

static bool has_tokens(const weft__thread *thread, uint64_t now) {
    return thread->grain_bucket_full_at < now + (uint64_t)BUCKET_TICKS * PAYBACK;
}

/* A loop pays after it has run, and so may overdraw the bucket, by at most the bucket's size. */
static void spend(weft__thread *thread, uint64_t now, uint64_t ticks) {
    uint64_t full_at = thread->grain_bucket_full_at > now ? thread->grain_bucket_full_at : now;
    uint64_t latest = now + 2 * (uint64_t)BUCKET_TICKS * PAYBACK;
    full_at += ticks * PAYBACK;
    thread->grain_bucket_full_at = full_at < latest ? full_at : latest;
}

/* ---- A loop's start and end. ---- */

void weft__grain_choose(weft__loop *loop) {
    weft__grain *grain = &loop->grain;
    weft__check(loop->adapts && grain->body);
    bool uses_bucket = !was_long(grain->body);
    if (uses_bucket && !has_tokens(loop->caller->thread, loop->started)) return;
    uint64_t chunk = (loop->count - 1) / FINE_CHUNKS + 1;
    uint64_t least = LEAST_FINE_ITERATIONS / (grain->block_length ? grain->block_length : 1);
    if (chunk < least) chunk = least;
    if (chunk >= loop->chunk) return;
    grain->fine_chunk = chunk;
    grain->uses_bucket = uses_bucket;
    weft__relaxed_store(&grain->is_timed, true);
    /* A reduction calls the host's body once for each block, however long its chunks are. */
    if (grain->block_length) weft__relaxed_store(&grain->call_ticks, 1);
}

void weft__grain_account(const weft__loop *loop) {
    const weft__grain *grain = &loop->grain;
    uint64_t now = weft__cpu_ticks(), elapsed = now > loop->started ? now - loop->started : 0;
    remember(grain->body, elapsed >= LONG_LOOP_TICKS);
    uint64_t call_ticks = weft__relaxed_load(&grain->call_ticks);
    if (!grain->uses_bucket || !call_ticks) return;
    weft__check(grain->fine_chunk > 0);
    uint64_t cost = loop->count / grain->fine_chunk * (call_ticks + CLAIM_TICKS);
    spend(loop->caller->thread, loop->started, cost < elapsed ? cost : elapsed);
}
