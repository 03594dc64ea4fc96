/* Hooks, counters, the census, and why an object is alive. */
#include "base/util/sanitizer.h"
#include "tests/gc/probes.h"

typedef struct host {
    void *root;
    int befores, afters;
    weft_gc_event before, after;
} host;

static void report_root(weft_gc_tracer *tracer, void *arg) {
    weft_gc_trace(tracer, ((host *)arg)->root);
}

static void note_before(const weft_gc_event *event, void *arg) {
    host *self = arg;
    self->befores += self->befores == self->afters;
    self->before = *event;
}

static void note_after(const weft_gc_event *event, void *arg) {
    host *self = arg;
    self->afters++;
    self->after = *event;
}

static void hooks_see_each_collection_until_removed(void **state) {
    (void)state;
    host *self = calloc(1, sizeof *self);
    weft_gc_hooks hooks = {sizeof hooks, report_root, note_before, note_after, self};
    const weft_gc_hooks empty = {sizeof empty};
    weft_gc_collect();
    assert_ok(weft_gc_add_hooks(&hooks));
    assert_ok(weft_gc_add_hooks(&empty));
    hooks.arg = NULL; /* it was copied */
    weft_gc_weak *weak = plant_with(&self->root, store_plainly);
    for (int full = 0; full < 2; full++) {
        int64_t paused = stat_of("gc.pause_ns"), stopping = stat_of("gc.stop_ns");
        full ? weft_gc_collect() : weft_gc_collect_young();
        assert_true(is_alive(weak));
        assert_true(self->befores == full + 1 && self->afters == full + 1);
        assert_true(self->before.full == full && self->after.full == full);
        assert_int_equal(self->after.size, sizeof(weft_gc_event));
        assert_int_equal(self->after.live_bytes, stat_of("gc.live_bytes"));
        assert_int_equal(self->after.pause_ns, stat_of("gc.pause_ns") - paused);
        assert_int_equal(self->after.stop_ns, stat_of("gc.stop_ns") - stopping);
        assert_in_range(self->after.pause_ns, self->after.stop_ns + 1,
                        stat_of("gc.longest_pause_ns"));
        assert_in_range(self->after.stop_ns, 0, stat_of("gc.longest_stop_ns"));
    }
    assert_ok(weft_gc_remove_hooks(&hooks));
    assert_ok(weft_gc_remove_hooks(&empty));
    assert_false(survives_collection(weak));
    assert_int_equal(self->afters, 2);
    assert_fails(weft_gc_remove_hooks(&hooks), WEFT_EINVAL, "hooks");
    assert_fails(weft_gc_add_hooks(&(weft_gc_hooks){0}), WEFT_EINVAL, "size");
    free(self);
}

typedef struct count {
    weft_gc_type type;
    char name[32];
    size_t reports, objects, bytes;
} count;

static void note_type(weft_gc_type type, const char *name, size_t objects, size_t bytes,
                      void *arg) {
    count *wanted = arg;
    if (type != wanted->type) return;
    *wanted = (count){type, "", wanted->reports + 1, objects, bytes};
    snprintf(wanted->name, sizeof wanted->name, "%s", name);
}

enum { KEPT = 1000 };
static void *volatile kept[KEPT];
static size_t kept_bytes;

static void keep_one_in_three(void *type) {
    for (size_t index = 0; index < 3 * KEPT; index++)
        kept[index / 3] = weft_gc_alloc_typed((uintptr_t)type, index % 500 ? 48 : 100000);
    for (size_t index = 0; index < KEPT; index++) kept_bytes += weft_gc_size(kept[index]);
}

static void the_census_counts_the_live_objects_of_each_type(void **state) {
    (void)state;
    char name[] = "100% símbolo";
    count found = {new_type((weft_gc_type_options){.name = name})};
    memset(name, 0, sizeof name);
    without_trace(keep_one_in_three, as_pointer(found.type));
    assert_ok(weft_gc_census(note_type, &found));
    assert_string_equal(found.name, "100% símbolo");
    assert_int_equal(found.objects, KEPT);
    assert_int_equal(found.bytes, kept_bytes);
    for (size_t index = 0; index < KEPT; index++) kept[index] = NULL;
    assert_ok(weft_gc_census(note_type, &found));
    assert_int_equal(found.reports, 1);
}

static void the_census_names_opaque_objects(void **state) {
    weft_gc_weak *weak = weft_gc_weak_new(state);
    count found = {WEFT_GC_OPAQUE};
    assert_ok(weft_gc_census(note_type, &found));
    assert_string_equal(found.name, "weak reference");
    weft_gc_keep_alive(weak);
}

static weft_gc_type path_types[3];
static weft_gc_weak *target;

static void trace_first(weft_gc_tracer *tracer, void *object, size_t size) {
    (void)size;
    weft_gc_trace(tracer, *(void **)object);
}

static void make_path(void *place) {
    for (int index = 0; index < 3; index++)
        place = *(void **)place = weft_gc_alloc_typed(path_types[index], 16);
    target = weft_gc_weak_new(place);
}

static void assert_path_from(void *place, const char *root) {
    char text[2000];
    without_trace(make_path, place);
    assert_ok(weft_gc_why_alive(target, text, sizeof text));
    const char *words[] = {root, "module", "closure", "leaked"}, *rest = text;
    for (int index = 0; rest && index < 4; index++) rest = strstr(rest, words[index]);
    if (!rest) fail_msg("this is no path from \"%s\":\n%s", root, text);
    *(void *volatile *)place = NULL;
    assert_int_equal(weft_gc_why_alive(target, text, sizeof text), WEFT_ECLOSED);
}

static void why_alive_gives_the_path_from_a_root(void **state) {
    (void)state;
    path_types[0] = new_type((weft_gc_type_options){.name = "module", .head = {1, 1}});
    path_types[1] = new_type((weft_gc_type_options){.name = "closure", .trace = trace_first});
    path_types[2] = new_type((weft_gc_type_options){.name = "leaked"});
    void *on_stack = NULL;
    assert_path_from((void *)&kept[0], "static");
    assert_path_from((void *)&kept[KEPT - 1], ", in kept\n");
    assert_path_from(&on_stack, "stack");

    host *self = calloc(1, sizeof *self);
    assert_ok(weft_gc_add_roots(self, sizeof self->root));
    assert_path_from(&self->root, "range");
    assert_ok(weft_gc_remove_roots(self));
    const weft_gc_hooks hooks = {sizeof hooks, report_root, .arg = self};
    assert_ok(weft_gc_add_hooks(&hooks));
    assert_path_from(&self->root, "root callback");
    assert_ok(weft_gc_remove_hooks(&hooks));
    free(self);
}

static weft_semaphore is_holding, may_go;
static atomic_bool stops_spinning;

/* It needs callee-saved registers of its own, so the caller's are saved in its frame. */
__attribute__((noinline)) static long wait_in_a_callee(long how) {
    long first = how * 3, second = how * 5, third = how * 7;
    __asm__ volatile("" : "+r"(first), "+r"(second), "+r"(third));
    weft_semaphore_release(&is_holding, 1);
    while (how == 1 && !stops_spinning) continue;
    weft_semaphore_acquire(&may_go);
    __asm__ volatile("" : "+r"(first), "+r"(second), "+r"(third));
    return first + second + third;
}

static uintptr_t hidden_object;

static void make_hidden_object(void *unused) {
    (void)unused;
    void *object = weft_gc_alloc(16);
    weft_gc_retain(object);
    target = weft_gc_weak_new(object);
    hidden_object = ~(uintptr_t)object;
}

/* Optimised, it keeps the object only in a register. */
__attribute__((noinline)) static void *hold_the_object(void *how) {
    void *object = (void *)~hidden_object;
    __asm__ volatile("" : "+r"(object));
    wait_in_a_callee((long)(intptr_t)how);
    weft_gc_keep_alive(object);
    return how;
}

static void release_the_object(void *unused) {
    (void)unused, weft_gc_release((void *)~hidden_object);
}

static void why_alive_names_the_task_and_the_function(void **state) {
    (void)state;
    for (long spins = 0; spins <= !WEFT__TSAN; spins++) {
        char text[400];
        weft_task *task;
        weft_task_options options = {sizeof options, .name = "keeper"};
        without_trace(make_hidden_object, NULL);
        assert_ok(weft_spawn_with(&task, hold_the_object, as_pointer(spins), &options));
        assert_ok(weft_semaphore_acquire(&is_holding));
        without_trace(release_the_object, NULL);
        assert_ok(weft_gc_why_alive(target, text, sizeof text));
        if (!strstr(text, "task \"keeper\"") || !strstr(text, ", in hold_the_object"))
            fail_msg("%s", text);
        stops_spinning = spins;
        assert_ok(weft_semaphore_release(&may_go, 1) || weft_wait(task, NULL));
    }
}

static void the_path_is_cut_to_fit(void **state) {
    (void)state;
    weft_gc_weak *weak = plant_with((void *)&kept[0], store_plainly);
    char whole[200], text[sizeof whole + 1];
    memset(text, '#', sizeof text);
    assert_fails(weft_gc_why_alive(weak, text, 0), WEFT_EINVAL, "room");
    assert_fails(weft_gc_why_alive(NULL, text, 8), WEFT_EINVAL, "weak reference");
    assert_fails(weft_gc_why_alive(kept[0], text, 8), WEFT_EINVAL, "weak reference");
    assert_int_equal(text[0], '#');
    assert_ok(weft_gc_why_alive(weak, whole, sizeof whole));
    for (size_t size = 1; size <= strlen(whole) + 1; size++) {
        assert_ok(weft_gc_why_alive(weak, text, size));
        assert_int_equal(strlen(text), size - 1);
        assert_memory_equal(text, whole, size - 1);
        assert_int_equal(text[size], '#');
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hooks_see_each_collection_until_removed),
        cmocka_unit_test(the_census_counts_the_live_objects_of_each_type),
        cmocka_unit_test(the_census_names_opaque_objects),
        cmocka_unit_test(why_alive_gives_the_path_from_a_root),
        cmocka_unit_test(why_alive_names_the_task_and_the_function),
        cmocka_unit_test(the_path_is_cut_to_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
