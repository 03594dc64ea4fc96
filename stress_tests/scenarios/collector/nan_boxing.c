/* Lists are known only by NaN-boxed pointers, in each place where a host may keep a value, while
 * collections run. The plain pointer stays behind on the stack of a task that has ended. */
#include "stress_tests/support/objects.h"

#define BOX (UINT64_C(0xfffc) << 48)

enum { REGISTER, CHANNEL, TASK_LOCAL, CONSERVATIVE, BITMAP, TRACED, PLACES };

static weft_gc_type types[PLACES];
static const weft_local local_key;

static void trace_value(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)size;
    uintptr_t value = *(uintptr_t *)object;
    if ((value & BOX) == BOX) weft_gc_trace(tracer, (void *)(value & ~BOX));
}

static void *make_boxed(void *seed) { return (void *)((uintptr_t)new_list((uintptr_t)seed) | BOX); }

typedef struct parcel {
    int place;
    uint64_t seed;
    weft_chan *chan;
    void **holder;
} parcel;

static void *put_away(void *arg) {
    const parcel *it = arg;
    void *boxed = make_boxed((void *)it->seed);
    if (it->place == CHANNEL)
        stress_ok(weft_chan_send(it->chan, boxed));
    else if (it->place >= CONSERVATIVE)
        weft_gc_store(it->holder, boxed);
    else
        return boxed;
    return NULL;
}

static void try_place(int place, uint64_t *random) {
    parcel it = {place, stress_random(random), NULL,
                 allocated(weft_gc_alloc_typed(types[place], 8))};
    stress_ok(weft_chan_new(&it.chan, 1));
    weft_task *task;
    void *boxed;
    stress_ok(weft_spawn(&task, put_away, &it));
    stress_ok(weft_wait(task, &boxed));
    if (place == TASK_LOCAL) {
        stress_ok(weft_local_set(&local_key, boxed));
        boxed = NULL;
    }
    collect_and_reuse(random);
    __asm__ volatile("" : "+r"(boxed)); /* or the compiler might unbox it early */
    if (place == CHANNEL) stress_ok(weft_chan_recv(it.chan, &boxed));
    if (place == TASK_LOCAL) boxed = weft_local_get(&local_key);
    if (place >= CONSERVATIVE) boxed = *it.holder;
    check_list((cell *)((uintptr_t)boxed & ~BOX), it.seed);
    weft_chan_free(it.chan);
}

static void *try_places(void *seed) {
    uint64_t random = (uintptr_t)seed;
    for (int place = 0; place < PLACES; place++) try_place(place, &random);
    return NULL;
}

static void prepare(void) {
    stress_ok(weft_configure("pointer_mask", "0xffffffffffff"));
    types[BITMAP] =
        new_type((weft_gc_type_options){.name = "box", .head = {1, 1}, .barrier = true});
    types[TRACED] =
        new_type((weft_gc_type_options){.name = "value", .trace = trace_value, .barrier = true});
}

static void run(uint64_t seed) { run_on_tasks_and_threads(try_places, seed); }

STRESS_SCENARIO(.name = "nan-boxing", .prepare = prepare, .round = run,
                .summary = "with pointer_mask set, a boxed pointer keeps its object anywhere")
