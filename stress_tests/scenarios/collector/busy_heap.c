/* Tasks and plain threads build trees, and hand them to each other through every place where Weft
 * holds a value, while they wait, block, pin and collect. A tree's shape and contents follow from
 * its seed, so whoever ends up with it can check every word. */
#include "stress_tests/support/objects.h"
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { TASKS = 24, THREADS = 3, STEPS = 40, DEEPEST = 6 };

typedef struct tree {
    uint64_t seed;
    int depth;
    unsigned char *bytes; /* an interior pointer, to the last byte of a data object */
    struct tree *children[2];
} tree;

static weft_chan *mailbox;
static weft_mutex shared_mutex;
static tree *shared_tree;
static const weft_local local_key;
static atomic_long watched, finalized;

static size_t size_for(uint64_t seed) { return 1 + seed % (seed % 97 == 0 ? 70000 : 200); }

static tree *grow(uint64_t seed, int depth) {
    tree *made = weft_gc_alloc(sizeof *made + seed % 5 * 16);
    unsigned char *bytes = weft_gc_alloc_data(size_for(seed));
    stress_check(made && bytes, "allocation failed: %s", weft_last_error());
    stress_check(!made->seed && !made->children[1], "a new object is not zero");
    memset(bytes, (unsigned char)seed, size_for(seed));
    *made = (tree){seed, depth, bytes + size_for(seed) - 1};
    for (int side = 0; depth > 0 && side < 2; side++)
        made->children[side] = grow(stress_random(&seed), depth - 1);
    return made;
}

static void inspect(const tree *node) {
    uint64_t seed = node->seed;
    stress_check(node->depth >= 0 && node->depth <= DEEPEST, "a live node was overwritten");
    stress_check(*node->bytes == (unsigned char)seed &&
                     *(node->bytes + 1 - size_for(seed)) == (unsigned char)seed,
                 "live data was overwritten");
    for (int side = 0; node->depth > 0 && side < 2; side++) {
        stress_check(node->children[side]->seed == stress_random(&seed), "a child was replaced");
        inspect(node->children[side]);
    }
}

static void inspect_blocked(void *node) { inspect(node); }

static void *inspect_and_return(void *node) {
    inspect(node);
    return node;
}

static void inspect_dying(void *node, void *unused) {
    (void)unused;
    inspect(node);
    finalized++;
}

static int regrow_children(int64_t begin, int64_t end, void *arg) {
    tree *node = arg;
    for (int64_t side = begin; side < end && node->depth > 0; side++) {
        tree *again = grow(node->children[side]->seed, node->depth - 1);
        weft_yield();
        node->children[side] = again;
    }
    return 0;
}

static tree *swap_with_shared(tree *owned) {
    weft_mutex_lock(&shared_mutex);
    tree *other = shared_tree ? shared_tree : grow(owned->seed, 1);
    shared_tree = owned;
    weft_yield();
    stress_ok(weft_mutex_unlock(&shared_mutex));
    return other;
}

/* Passes `owned` through one of Weft's features. Returns the tree that the caller owns
 * afterwards. */
static tree *step(tree *owned, uint64_t *random) {
    void *next = owned;
    weft_task *task;
    switch (stress_below(random, 10)) {
    case 0:
        stress_ok(weft_chan_send(mailbox, owned));
        stress_ok(weft_chan_recv(mailbox, &next));
        return next;
    case 1:
        stress_ok(weft_spawn(&task, inspect_and_return, owned));
        stress_ok(weft_sleep(stress_below(random, 100000)));
        stress_ok(weft_wait(task, &next));
        return next;
    case 2:
        stress_ok(weft_local_set(&local_key, owned));
        grow(stress_random(random), DEEPEST);
        return weft_local_get(&local_key);
    case 3:
        stress_ok(weft_pin());
        next = swap_with_shared(owned);
        weft_unpin();
        return next;
    case 4: return swap_with_shared(owned);
    case 5: stress_ok(weft_blocking(inspect_blocked, owned)); return owned;
    case 6: stress_ok(weft_for(0, 2, regrow_children, owned)); return owned;
    case 7: {
        weft_gc_weak *weak = weft_gc_weak_new(owned);
        if (stress_below(random, 20) == 0) weft_gc_collect();
        stress_check(weft_gc_weak_get(weak) == owned,
                     "a weak reference to a live object was cleared");
        return owned;
    }
    case 8:
        stress_ok(weft_gc_finalize(owned, inspect_dying, NULL));
        watched++;
        return grow(stress_random(random), 2);
    default: return grow(stress_random(random), (int)stress_below(random, DEEPEST + 1));
    }
}

static void *wander(void *seed) {
    uint64_t random = (uintptr_t)seed;
    tree *owned = grow(stress_random(&random), 3);
    for (int count = 0; count < STEPS; count++) inspect(owned = step(owned, &random));
    return NULL;
}

static void run(uint64_t seed) {
    stress_ok(weft_chan_new(&mailbox, TASKS + THREADS));
    weft_task *tasks[TASKS];
    pthread_t threads[THREADS];
    for (int index = 0; index < TASKS; index++)
        stress_ok(weft_spawn(&tasks[index], wander, (void *)stress_random(&seed)));
    for (int index = 0; index < THREADS; index++)
        threads[index] = start_thread(wander, (void *)stress_random(&seed));
    for (int index = 0; index < TASKS; index++) stress_ok(weft_wait(tasks[index], NULL));
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
    weft_chan_free(mailbox);
}

static void finish(void) {
    weft_gc_collect();
    stress_ok(weft_gc_wait_finalizers());
    stress_check(finalized <= watched && finalized >= watched - 20, "%ld of %ld finalizers ran",
                 finalized, watched);
}

STRESS_SCENARIO(.name = "busy-heap", .round = run, .finish = finish,
                .summary = "objects pass between tasks and threads while collections run")
