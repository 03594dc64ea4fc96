/* Outside memory is counted under a lock that other threads, finalizers and a hook all need. The
 * lock checks for errors, so a collection that starts under it is reported and does not hang. */
#include "stress_tests/support/objects.h"
#include <inttypes.h>

enum { STEPS = 20, CLAIMED = 64 << 20, BUFFER = 100000 };

static pthread_mutex_t lock;
static long owners; /* guarded by `lock`: the owners that are not yet finalized */
static int64_t outside_at_first;

static void take_lock(void) {
    stress_check(pthread_mutex_lock(&lock) == 0, "a collection or finalizer began under the lock");
}

static void pass_through_lock(const weft_gc_event *event, void *unused) {
    (void)event, (void)unused;
    take_lock();
    pthread_mutex_unlock(&lock);
}

static void give_back(void *owner, void *unused) {
    (void)owner, (void)unused;
    take_lock();
    weft_gc_count_outside(-CLAIMED);
    owners--;
    pthread_mutex_unlock(&lock);
}

static void *claim(void *seed) {
    for (int step = 0; step < STEPS; step++) {
        cell *list = new_list((uintptr_t)seed);
        take_lock();
        weft_gc_count_outside(CLAIMED);
        weft_free(allocated(weft_realloc(allocated(weft_malloc(BUFFER)), 2 * BUFFER)));
        owners++;
        pthread_mutex_unlock(&lock);
        /* The object is large, since only the allocator's slow path checks the count of outside
         * bytes. */
        stress_ok(weft_gc_finalize(allocated(weft_gc_alloc_data(BUFFER)), give_back, NULL));
        check_list(list, (uintptr_t)seed);
    }
    return NULL;
}

static void prepare(void) {
    pthread_mutexattr_t checked;
    pthread_mutexattr_init(&checked);
    pthread_mutexattr_settype(&checked, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&lock, &checked);
    static const weft_gc_hooks hooks = {sizeof hooks, .before = pass_through_lock,
                                        .after = pass_through_lock};
    stress_ok(weft_gc_add_hooks(&hooks));
    outside_at_first = stress_stat("gc.outside_bytes");
}

static void run(uint64_t seed) {
    int64_t before = stress_stat("gc.collections");
    run_on_tasks_and_threads(claim, seed);
    stress_check(stress_stat("gc.collections") > before, "outside bytes brought no collection");
    weft_gc_collect();
    stress_ok(weft_gc_wait_finalizers());
    int64_t outside = stress_stat("gc.outside_bytes") - outside_at_first;
    stress_check(owners <= STEPS && outside == owners * CLAIMED,
                 "%ld owners are left, and %" PRId64 " bytes are counted", owners, outside);
}

STRESS_SCENARIO(.name = "counting-under-lock", .prepare = prepare, .round = run,
                .summary = "counting outside bytes under a lock starts no collection there")
