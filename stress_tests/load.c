/* The background work. One thread starts and stops it. */
#include "load.h"
#include "objects.h"

enum { TASKS = 4, ITERATIONS = 16 };

static void allocate(uint64_t seed) {
    cell *list = new_list(seed);
    cell **large = allocated(weft_gc_alloc(1 + sizeof(cell *) + seed % 100000));
    *large = new_list(~seed);
    weft_gc_weak *weak = allocated(weft_gc_weak_new(list));
    check_list(*large, ~seed);
    stress_check(weft_gc_weak_get(weak) == list, "a weak reference lost a live object");
    check_list(list, seed);
}

static void collect(uint64_t seed) {
    cell *list = new_list(seed);
    seed % 4 ? weft_gc_collect_young() : weft_gc_collect();
    new_list(~seed);
    check_list(list, seed);
}

static void check_finalized(void *list, void *unused) {
    (void)unused;
    check_list(list, ((cell *)list)->number);
}

static void finalize(uint64_t seed) {
    stress_ok(weft_gc_finalize(new_list(seed), check_finalized, NULL));
}

static int fill_range(int64_t begin, int64_t end, void *lists) {
    for (int64_t index = begin; index < end; index++) ((cell **)lists)[index] = new_list(index);
    return 0;
}

static void loop(uint64_t seed) {
    cell *lists[ITERATIONS] = {0};
    weft_loop_options options = stress_any_schedule(&seed);
    options.scratch_size = 64;
    stress_ok(weft_for_with(0, ITERATIONS, fill_range, lists, &options));
    for (int index = 0; index < ITERATIONS; index++) check_list(lists[index], index);
}

static void *send_later(void *chan) {
    stress_ok(weft_sleep(20000));
    stress_ok(weft_chan_send(chan, new_list((uintptr_t)chan)));
    return NULL;
}

static void spawn(uint64_t seed) {
    weft_chan *chan;
    weft_task *task;
    void *list;
    stress_ok(weft_chan_new(&chan, seed % 2));
    stress_ok(weft_spawn(&task, send_later, chan));
    stress_ok(weft_chan_recv(chan, &list));
    stress_ok(weft_wait(task, NULL));
    check_list(list, (uintptr_t)chan);
    weft_chan_free(chan);
}

static void *print_later(void *descriptor) {
    stress_ok(weft_sleep(20000));
    stress_ok(weft_print(*(int *)descriptor, "line"));
    return NULL;
}

static void transfer(uint64_t unused) {
    (void)unused;
    int ends[2];
    stress_check(pipe(ends) == 0, "pipe: %m");
    weft_task *task;
    stress_ok(weft_spawn(&task, print_later, &ends[1]));
    char text[8] = "";
    size_t count;
    stress_ok(weft_read(ends[0], text, sizeof text - 1, &count));
    stress_check(strcmp(text, "line\n") == 0, "a pipe gave \"%s\"", text);
    stress_ok(weft_wait(task, NULL));
    stress_ok(weft_close(ends[0]));
    stress_ok(weft_close(ends[1]));
}

static void (*const steps[])(uint64_t seed) = {allocate, finalize, collect, loop, spawn, transfer};
enum { STEPS = sizeof steps / sizeof *steps };

void stress_load_once(uint64_t seed) {
    for (int step = 0; step < STEPS; step++) steps[step](stress_random(&seed));
}

static atomic_bool stopping;
static weft_task *tasks[TASKS];
static pthread_t thread;

static void *keep_working(void *seed) {
    for (uint64_t random = (uintptr_t)seed; !stopping; weft_yield()) {
        uint64_t step = stress_below(&random, STEPS);
        steps[step](stress_random(&random));
    }
    return NULL;
}

void stress_load_start(uint64_t seed) {
    stopping = false;
    for (int index = 0; index < TASKS; index++)
        stress_ok(weft_spawn(&tasks[index], keep_working, (void *)stress_random(&seed)));
    thread = start_thread(keep_working, (void *)stress_random(&seed));
}

void stress_load_stop(void) {
    stopping = true;
    for (int index = 0; index < TASKS; index++) stress_ok(weft_wait(tasks[index], NULL));
    pthread_join(thread, NULL);
}
