/* Tasks and plain threads spin without calling Weft until several collections have completed. Some
 * only keep a list alive. Others allocate inline, either so slowly that whole collections fall
 * between two calls of the slow path, or so fast that a thread is often stopped inside an
 * allocation. */
#include "stress_tests/support/objects.h"

enum { COLLECTIONS = 10, MOST_TASKS = 4, KINDS = 3, THREADS = KINDS };

static weft_gc_type cell_type;
static atomic_int started;
static atomic_bool stop;

static void *hold(void *seed) {
    const cell *list = new_list((uintptr_t)seed);
    started++;
    while (!stop) continue;
    check_list(list, (uintptr_t)seed);
    return NULL;
}

static void *allocate_inline(uint64_t random, int pause) {
    weft_task *self = weft_self();
    started++;
    while (!stop) {
        uint64_t first = stress_random(&random);
        cell *list = allocated(weft_gc_new(self, cell_type, sizeof *list)), *last = list;
        list->number = first;
        for (int index = 1; index < LIST_LENGTH; index++) {
            cell *made = allocated(weft_gc_new(self, cell_type, sizeof *made));
            stress_check(!made->next && !made->number, "a new cell is not zero");
            made->number = first + index;
            weft_gc_store(&last->next, made);
            last = made;
            for (int spins = pause; spins > 0 && !stop; spins--) continue;
        }
        check_list(list, first);
    }
    return NULL;
}

static void *allocate_slowly(void *seed) { return allocate_inline((uintptr_t)seed, 4000); }
static void *allocate_fast(void *seed) { return allocate_inline((uintptr_t)seed, 0); }

static void prepare(void) {
    cell_type = new_type((weft_gc_type_options){.name = "cell", .head = {2, 1}, .barrier = true});
}

static void run(uint64_t seed) {
    void *(*const spinners[])(void *) = {hold, allocate_slowly, allocate_fast};
    int count = stress_threads() / 2 < MOST_TASKS ? stress_threads() / 2 : MOST_TASKS;
    weft_task *tasks[MOST_TASKS];
    pthread_t threads[THREADS];
    started = 0;
    stop = false;
    for (int index = 0; index < count; index++)
        stress_ok(weft_spawn(&tasks[index], spinners[stress_below(&seed, KINDS)],
                             (void *)stress_random(&seed)));
    while (started < count) weft_yield();
    for (int index = 0; index < THREADS; index++)
        threads[index] = start_thread(spinners[index], (void *)stress_random(&seed));
    while (started < count + THREADS) continue;
    for (int round = 0; round < COLLECTIONS; round++) collect_and_reuse(&seed);
    stop = true;
    for (int index = 0; index < count; index++) stress_ok(weft_wait(tasks[index], NULL));
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
}

STRESS_SCENARIO(.name = "tight-loop", .prepare = prepare, .round = run,
                .summary = "collections go on while tasks spin, or only allocate inline")
