/* Steps with objects of each kind, roots, weak references and finalizers. */
#include "stress_tests/steps/steps.h"

enum { SLOTS = 256, KINDS = 3 };

/* Long-lived, so that its pointers lead from an old object to young ones. */
typedef struct holder {
    token *strong;
    token *weak_slot; /* weak in the described types */
    weft_gc_weak *weak;
    weft_gc_ephemeron *ephemeron;
    uint64_t seed;
} holder;

static weft_gc_type types[KINDS] = {WEFT_GC_CONSERVATIVE};
static holder *_Atomic slots[SLOTS]; /* a step owns the holder that it swaps out */
static _Atomic int64_t finalizers_left;

static void trace_holder(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)size;
    holder *self = object;
    weft_gc_trace(tracer, self->strong);
    weft_gc_trace_weak(tracer, (void **)&self->weak_slot);
    weft_gc_trace_range(tracer, &self->weak, 2 * sizeof(void *));
}

static int make_types(void *unused) {
    (void)unused;
    weft_gc_type_options layout = {sizeof layout, "layout", {4, 0xd, 0x2}, .barrier = true};
    weft_gc_type_options traced = {sizeof traced, "traced", .trace = trace_holder, .barrier = true};
    int error = types[1] ? 0 : weft_gc_type_new(&types[1], &layout);
    return error ? error : weft_gc_type_new(&types[2], &traced);
}

bool object_steps_prepare(void) {
    static weft_once once;
    return granted(weft_once_run(&once, make_types, NULL));
}

/* The target of a weak reference may have been collected, but must be intact if it is still
 * there. */
static void check_holder(const holder *old) {
    token_expect(old->strong, old->seed);
    const token *weak = weft_gc_weak_get(old->weak), *in_slot = old->weak_slot;
    if (weak) token_expect(weak, old->seed + 1);
    if (in_slot) token_expect(in_slot, old->seed + 1);
    void *value;
    if (!old->ephemeron || !old->strong) return;
    stress_check(weft_gc_ephemeron_get(old->ephemeron, &value) == old->strong,
                 "an ephemeron lost a live key");
    token_expect(value, old->seed + 2);
}

static void refill_holder(uint64_t seed) {
    holder *_Atomic *slot = &slots[stress_below(&seed, SLOTS)];
    holder *own = atomic_exchange(slot, NULL);
    if (own) check_holder(own);
    if (!own || stress_below(&seed, 8) == 0)
        own = obtained(weft_gc_new(weft_self(), types[stress_below(&seed, KINDS)], sizeof *own));
    if (!own) return;
    own->seed = seed;
    weft_gc_store(&own->strong, token_new(seed));
    token *doomed = token_new(seed + 1);
    weft_gc_store(&own->weak_slot, doomed);
    weft_gc_store(&own->weak, obtained(weft_gc_weak_new(doomed)));
    weft_gc_store(&own->ephemeron,
                  obtained(weft_gc_ephemeron_new(own->strong, token_new(seed + 2))));
    *slot = own;
}

static void resize(uint64_t seed) {
    size_t alignment = (size_t)16 << stress_below(&seed, 9), size = 8 + stress_below(&seed, 60000);
    token **first = obtained(weft_gc_alloc_aligned(WEFT_GC_CONSERVATIVE, 8, alignment));
    if (!first) return;
    stress_check((uintptr_t)first % alignment == 0 && !*first, "an object is misplaced or dirty");
    *first = token_new(seed);
    token **grown = obtained(weft_gc_realloc(first, size));
    if (!grown) return;
    steps_nest(seed);
    token_expect(*grown, seed);
    stress_check(size < 16 || !grown[size / 8 - 1], "an object's new part is dirty");
}

/* Out of line, so that no pointer to the token stays in the caller's frame, and only the root under
 * test keeps it alive. */
__attribute__((noinline)) static void put_token(token **place, uint64_t seed, bool retains) {
    token *made = token_new(seed);
    *place = made && retains && !granted(weft_gc_retain(made)) ? NULL : made;
}

static void trace_place(weft_gc_tracer *tracer, void *place) {
    weft_gc_trace_range(tracer, place, sizeof(token *));
}

static void hold_outside(uint64_t seed) {
    enum { HANDLE, RANGE, HOOK, WAYS };
    uint64_t way = stress_below(&seed, WAYS);
    token **place = obtained(weft_malloc(sizeof(token *)));
    if (!place) return;
    token **grown = obtained(weft_realloc(place, 8 + seed % 50000));
    if (grown) place = grown;
    *place = NULL;
    weft_gc_hooks hooks = {sizeof hooks, trace_place, .arg = place};
    if (way == HANDLE || granted(way == RANGE ? weft_gc_add_roots(place, sizeof(token *))
                                              : weft_gc_add_hooks(&hooks))) {
        put_token(place, seed, way == HANDLE);
        steps_nest(seed);
        token_expect(*place, seed);
        if (way == HANDLE && *place) stress_ok(weft_gc_release(*place));
        if (way == RANGE) stress_ok(weft_gc_remove_roots(place));
        if (way == HOOK) stress_ok(weft_gc_remove_hooks(&hooks));
    }
    weft_free(place);
}

static void check_finalized(void *object, void *arg) {
    token_expect(arg, ~token_check(object));
    stress_check(finalizers_left-- > 0, "a finalizer ran twice");
}

static void finalize(uint64_t seed) {
    token *doomed = token_new(seed);
    if (!doomed) return;
    weft_gc_finalize_options options = {sizeof options, .ordered = seed % 2};
    finalizers_left++;
    if (!granted(weft_gc_finalize_with(doomed, check_finalized, token_new(~seed), &options)))
        finalizers_left--;
}

int64_t steps_finalizers_left(void) { return finalizers_left; }

static void count_finalized(void *object, void *count) {
    token_check(object);
    ++*(size_t *)count;
}

static void finalize_in_queue(uint64_t seed) {
    weft_gc_finalize_options options = {sizeof options};
    if (!granted(weft_gc_queue_new(&options.queue, NULL, NULL))) return;
    size_t count = 0;
    for (int index = 0; index < 4; index++) {
        token *doomed = token_new(seed + index);
        if (doomed) granted(weft_gc_finalize_with(doomed, count_finalized, &count, &options));
    }
    steps_nest(seed);
    size_t ran = weft_gc_queue_run(options.queue);
    stress_check(ran == count, "a queue ran %zu finalizers, and says %zu", count, ran);
    weft_gc_queue_free(options.queue);
}

static void never_run(void *object, void *arg) {
    stress_check(false, "the live object %p was finalized, with %p", object, arg);
}

/* Changes the finalizers and links of a few objects over and over, while collections age and move
 * their records. The objects differ in size, so that they lie all over the heap. */
static void change_registrations(uint64_t seed) {
    enum { OBJECTS = 8, CHANGES = 64 };
    void *objects[OBJECTS], *args[OBJECTS] = {0}, *replaced;
    bool is_linked[OBJECTS] = {0};
    weft_gc_finalize_options options = {sizeof options, .replaced = &replaced};
    /* Not on the stack, which another thread's fork() would leave to be reused in the child. */
    void **words = obtained(weft_gc_alloc_data(OBJECTS * sizeof *words));
    if (!words) return;
    for (int index = 0; index < OBJECTS; index++)
        if (!(objects[index] = obtained(weft_gc_alloc_data(16 << index)))) return;
    if (!granted(weft_gc_queue_new(&options.queue, NULL, NULL))) return;
    for (int change = 0; change < CHANGES; change++) {
        uint64_t at = stress_below(&seed, OBJECTS);
        void *arg = stress_below(&seed, 3) ? &args[stress_below(&seed, OBJECTS)] : NULL;
        if (granted(weft_gc_finalize_with(objects[at], arg ? never_run : NULL, arg, &options))) {
            stress_check(replaced == args[at], "a finalizer was lost, or came back");
            args[at] = arg;
        }
        words[at] = objects[at];
        if (is_linked[at]) stress_ok(weft_gc_remove_link(&words[at]));
        is_linked[at] = arg && granted(weft_gc_add_link(&words[at], objects[at]));
        if (change % (CHANGES / 2) == CHANGES / 4) steps_nest(seed);
    }
    weft_gc_queue_run(options.queue);
    weft_gc_queue_free(options.queue);
    for (int index = 0; index < OBJECTS; index++) {
        if (!is_linked[index]) continue;
        stress_check(words[index] == objects[index], "a link to a live object was cleared");
        stress_ok(weft_gc_remove_link(&words[index]));
    }
    for (int index = 0; index < OBJECTS; index++) weft_gc_keep_alive(objects[index]);
}

static void add_objects(weft_gc_type type, const char *name, size_t objects, size_t bytes,
                        void *total) {
    (void)type, (void)name, (void)bytes;
    *(size_t *)total += objects;
}

static void explain(token *live) {
    size_t objects = 0;
    if (granted(weft_gc_census(add_objects, &objects)))
        stress_check(objects >= 2, "a short census");
    char path[256] = "";
    weft_gc_weak *weak = obtained(weft_gc_weak_new(live));
    if (weak && granted(weft_gc_why_alive(weak, path, sizeof path)))
        stress_check(*path, "a live object has no path");
}

static void collect(uint64_t seed) {
    token *live = token_new(seed);
    if (live && seed % 16 == 0) explain(live);
    seed % 4 ? weft_gc_collect_young() : weft_gc_collect();
    token_expect(live, seed);
}

step *const object_steps[] = {refill_holder,        refill_holder, resize,
                              hold_outside,         finalize,      finalize_in_queue,
                              change_registrations, collect,       NULL};
