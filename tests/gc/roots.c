/* What keeps an object alive, and what does not. */
#include "base/util/sanitizer.h"
#include "stress_tests/support/context.h"
#include "tests/gc/garbage.h"
#include "tests/gc/registers.h"
#include <dlfcn.h>

/* An object to be put somewhere, as the address of one of its bytes with some bits set. */
typedef struct probe {
    void **place;
    size_t size, offset;
    uintptr_t tag;
    weft_gc_weak *weak;
} probe;

static void plant(void *arg) {
    probe *wanted = arg;
    char *object = weft_gc_alloc_data(wanted->size);
    wanted->weak = weft_gc_weak_new(object);
    *wanted->place = (void *)((uintptr_t)(object + wanted->offset) | wanted->tag);
}

static weft_gc_weak *plant_in(void **place) {
    probe wanted = {place, 16};
    without_trace(plant, &wanted);
    return wanted.weak;
}

static void *volatile global;

static void any_inner_pointer_counts_and_may_be_boxed(void **state) {
    (void)state;
    const size_t sizes[] = {16, 48, 10000, 16384, 16385, 100000};
    for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++) {
        probe last_byte = {(void **)&global, sizes[index], sizes[index] - 1,
                           UINT64_C(0xfffc) << 48};
        assert_fails(weft_configure("pointer_mask", "0xffffffff"), WEFT_EINVAL, "of an address");
        assert_ok(weft_configure("pointer_mask", "0xffffffffffff"));
        without_trace(plant, &last_byte);
        assert_true(survives_collection(last_byte.weak));
        assert_ok(weft_configure("pointer_mask", "0xffffffffffffffff"));
        assert_false(survives_collection(last_byte.weak));
    }
    global = NULL;
}

static void data_objects_hold_nothing(void **state) {
    (void)state;
    void **scanned = weft_gc_alloc(8), **data = weft_gc_alloc_data(8);
    weft_gc_weak *kept = plant_in(scanned), *lost = plant_in(data);
    assert_true(survives_collection(kept));
    assert_false(survives_collection(lost));
    weft_gc_keep_alive(scanned);
    weft_gc_keep_alive(data);
}

static void malloc_memory_is_a_root_only_while_added(void **state) {
    (void)state;
    void **memory = calloc(3, sizeof *memory);
    assert_false(survives_collection(plant_in(&memory[2])));
    weft_gc_weak *weak = plant_in(&memory[2]);
    assert_ok(weft_gc_add_roots((char *)memory + 1, 1));
    assert_ok(weft_gc_add_roots((char *)memory + 1, 3 * sizeof *memory - 1));
    assert_true(survives_collection(weak));
    assert_ok(weft_gc_remove_roots((char *)memory + 1));
    assert_false(survives_collection(weak));
    assert_fails(weft_gc_remove_roots((char *)memory + 1), WEFT_EINVAL, "no added range");
    assert_fails(weft_gc_add_roots(memory, SIZE_MAX), WEFT_EINVAL, "not a range");
    free(memory);
}

static void static_data_follows_the_setting(void **state) {
    (void)state;
    void *linked = dlopen(LINKED_LIBRARY, RTLD_NOW), *unlinked = dlopen(UNLINKED_LIBRARY, RTLD_NOW);
    assert_true(linked && unlinked);
    void **places[] = {(void **)&global, dlsym(linked, "variable"), dlsym(unlinked, "variable")};
    const char *choices[] = {"none", "all", "linked"};
    const bool kept[3][3] = {{false, false, false}, {true, true, true}, {true, true, false}};
    for (int choice = 0; choice < 3; choice++) {
        assert_ok(weft_configure("static_roots", choices[choice]));
        for (int place = 0; place < 3; place++) {
            assert_int_equal(survives_collection(plant_in(places[place])), kept[choice][place]);
            *places[place] = NULL;
        }
    }
    weft_gc_weak *weak = plant_in(places[1]);
    dlclose(linked);
    dlclose(unlinked);
    assert_false(survives_collection(weak));
}

/* The object passes from a channel to a task's argument, a task-local, its stack and its result. */
typedef struct journey {
    weft_chan *chan;
    weft_task *task;
    weft_gc_weak *weak;
} journey;

static weft_chan *steps;
static const weft_local key;

static void send_object(void *arg) {
    journey *trip = arg;
    void *object = weft_gc_alloc(16);
    trip->weak = weft_gc_weak_new(object);
    weft_chan_send(trip->chan, object);
}

static void *carry(void *object) {
    weft_chan_recv(steps, NULL);
    weft_chan_recv(steps, NULL);
    return object;
}

static void spawn_with_object(void *arg) {
    journey *trip = arg;
    void *object;
    if (weft_chan_recv(trip->chan, &object) == 0) weft_spawn(&trip->task, carry, object);
}

static void store_local(void *weak) { weft_local_set(&key, weft_gc_weak_get(weak)); }

static void values_that_weft_holds_are_roots(void **state) {
    (void)state;
    journey trip = {0};
    assert_ok(weft_chan_new(&trip.chan, 2));
    assert_ok(weft_chan_new(&steps, 0));
    without_trace(send_object, &trip);
    assert_true(survives_collection(trip.weak));
    without_trace(spawn_with_object, &trip);
    assert_true(survives_collection(trip.weak));
    assert_ok(weft_chan_send(steps, NULL));
    assert_true(survives_collection(trip.weak));
    assert_ok(weft_chan_send(steps, NULL));
    while (stat_of("sched.tasks") > 0) weft_yield();
    assert_true(survives_collection(trip.weak));
    weft_detach(trip.task);
    assert_false(survives_collection(trip.weak));

    without_trace(send_object, &trip);
    store_local(trip.weak);
    assert_ok(weft_chan_recv(trip.chan, NULL));
    clear_stack();
    assert_true(survives_collection(trip.weak));
    assert_ok(weft_local_set(&key, NULL));
    weft_chan_free(trip.chan);
    weft_chan_free(steps);
}

typedef struct spinner {
    atomic_bool started, stop;
    weft_gc_weak *weak;
} spinner;

static void spin(void *arg) {
    spinner *self = arg;
    self->started = true;
    while (!self->stop) {
    }
}

static void *hold_while_spinning(void *arg) {
    void *object = weft_gc_alloc(16);
    ((spinner *)arg)->weak = weft_gc_weak_new(object);
    spin(arg);
    return object;
}

static void *hold_while_blocking(void *arg) {
    void *object = weft_gc_alloc(16);
    ((spinner *)arg)->weak = weft_gc_weak_new(object);
    weft_blocking(spin, arg);
    return object;
}

/* Not even the optimiser leaves a copy in a general register or on the stack. */
static void *hold_in_lane(spinner *self, __typeof__(spin_with_vector) *spin_with) {
    void *object = weft_gc_alloc(16);
    self->weak = weft_gc_weak_new(object);
    volatile uintptr_t hidden = ~(uintptr_t)object;
    clear_stack();
    spin_with(hidden, &self->started, &self->stop);
    return NULL;
}

static void *hold_in_a_vector(void *arg) { return hold_in_lane(arg, spin_with_vector); }
static void *hold_in_a_long_vector(void *arg) { return hold_in_lane(arg, spin_with_long_vector); }

static void spin_blocking(void *arg) { weft_blocking(spin, arg); }

/* AArch64's compilers keep pointers in vector registers across calls. */
static void *hold_in_a_preserved_register(void *arg) {
    void *object = weft_gc_alloc(16);
    ((spinner *)arg)->weak = weft_gc_weak_new(object);
    volatile uintptr_t hidden = ~(uintptr_t)object;
    clear_stack();
    call_with_preserved(hidden, spin_blocking, arg);
    return NULL;
}

static void threads_that_never_poll_keep_their_objects(void **state) {
    (void)state;
    /* ThreadSanitizer delivers signals only in instrumented code. */
    void *(*holders[])(void *) = {
        hold_while_spinning,          hold_while_blocking,
        hold_in_a_preserved_register, WEFT__TSAN ? NULL : hold_in_a_vector,
        hold_in_a_long_vector,        NULL};
    for (int index = 0; holders[index]; index++) {
        spinner self = {0};
        weft_task *task;
        assert_ok(weft_spawn(&task, holders[index], &self));
        while (!self.started) weft_yield();
        for (int round = 0; round < 3; round++) assert_true(survives_collection(self.weak));
        self.stop = true;
        assert_ok(weft_wait(task, NULL));
    }
}

enum { LITTER = 1024, CLEAR_OF_THE_CALLER = 16 };

static void plant_all_over(void *arg) {
    probe *wanted = arg;
    plant(wanted);
    for (int index = 1; index < LITTER - CLEAR_OF_THE_CALLER; index++)
        wanted->place[index] = *wanted->place;
}

__attribute__((noinline)) static weft_gc_weak *litter_a_frame(void) {
    void *words[LITTER];
    probe wanted = {words, 16};
    without_trace(plant_all_over, &wanted);
    return wanted.weak;
}

static void a_frame_that_has_returned_keeps_nothing(void **state) {
    (void)state;
    assert_false(survives_collection(litter_a_frame()));
}

enum { TABLE = 16384 }; /* enough to overflow a marker's stack */

typedef struct table {
    void *objects[TABLE], *links[TABLE];
} table;

static void fill_table(void *arg) {
    table *self = arg;
    for (int index = 0; index < TABLE; index++) {
        self->objects[index] = weft_gc_alloc(1024);
        self->links[index] = self;
        assert_ok(weft_gc_add_link(&self->links[index], self->objects[index]));
    }
}

static void *collect_and_spin(void *arg) {
    weft_gc_collect();
    spin(arg);
    return NULL;
}

static void marking_leaves_nothing_in_registers(void **state) {
    (void)state;
    table *made = calloc(1, sizeof *made);
    assert_ok(weft_gc_add_roots(made->objects, sizeof made->objects));
    without_trace(fill_table, made);
    spinner marker = {0};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, collect_and_spin, &marker), 0);
    while (!marker.started) weft_yield();
    assert_ok(weft_gc_remove_roots(made->objects));
    weft_gc_collect();
    marker.stop = true;
    pthread_join(thread, NULL);
    int kept = 0;
    for (int index = 0; index < TABLE; index++) {
        if (!made->links[index]) continue;
        kept++;
        assert_ok(weft_gc_remove_link(&made->links[index]));
    }
    free(made);
    assert_in_range(kept, 0, 4); /* stale words of the tests before may name a few */
}

static ucontext_t own_context, foreign_context;
static bool refused;

static int add_length(int64_t begin, int64_t end, void *total) {
    *(atomic_long *)total += end - begin;
    return 0;
}

static void run_on_foreign_stack(void) {
    atomic_long total = 0;
    refused = !weft_gc_alloc(16) && strstr(weft_last_error(), "stack") &&
              weft_for(0, 1000, add_length, &total) == 0 && total == 1000;
    weft_chan_recv(steps, NULL);
    weft_chan_recv(steps, NULL);
}

static void *visit_foreign_stack(void *weak) {
    enum { SIZE = 1 << 18 };
    void *volatile object = weft_gc_alloc(16);
    *(weft_gc_weak **)weak = weft_gc_weak_new(object);
    getcontext(&foreign_context);
    foreign_context.uc_stack = (stack_t){.ss_sp = malloc(SIZE), .ss_size = SIZE};
    foreign_context.uc_link = &own_context;
    makecontext(&foreign_context, run_on_foreign_stack, 0);
    swapcontext(&own_context, &foreign_context);
    free(foreign_context.uc_stack.ss_sp);
    return object;
}

static void a_task_on_a_foreign_stack_keeps_its_own_and_cannot_allocate(void **state) {
    (void)state;
    if (WEFT__SANITIZED) skip(); /* they would have to be told of the switch */
    weft_gc_weak *weak;
    weft_task *task;
    assert_ok(weft_chan_new(&steps, 0));
    assert_ok(weft_spawn(&task, visit_foreign_stack, &weak));
    assert_ok(weft_chan_send(steps, NULL));
    for (int round = 0; round < 10; round++) assert_true(survives_collection(weak));
    assert_ok(weft_chan_send(steps, NULL));
    assert_ok(weft_wait(task, NULL));
    assert_true(refused);
    weft_chan_free(steps);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_inner_pointer_counts_and_may_be_boxed),
        cmocka_unit_test(data_objects_hold_nothing),
        cmocka_unit_test(malloc_memory_is_a_root_only_while_added),
        cmocka_unit_test(static_data_follows_the_setting),
        cmocka_unit_test(threads_that_never_poll_keep_their_objects),
        cmocka_unit_test(a_frame_that_has_returned_keeps_nothing),
        cmocka_unit_test(marking_leaves_nothing_in_registers),
        cmocka_unit_test(values_that_weft_holds_are_roots),
        cmocka_unit_test(a_task_on_a_foreign_stack_keeps_its_own_and_cannot_allocate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
