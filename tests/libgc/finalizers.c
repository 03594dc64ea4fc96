/* libgc's finalizers and disappearing links. */
#include "tests/libgc/watch.h"

typedef void registrar(void *, GC_finalization_proc *, void *, GC_finalization_proc **, void **);

static char ran[8];
static pthread_t ran_on;
static void *alive;
static void *volatile kept;

static void note(void *object, void *letter) {
    (void)object;
    ran[strlen(ran)] = (char)(intptr_t)letter;
    ran_on = pthread_self();
}

static int reset(void **state) {
    (void)state;
    memset(ran, 0, sizeof ran);
    return 0;
}

static const char *ran_by_next_collection(void) {
    clear_stack();
    GC_gcollect();
    return ran;
}

typedef struct shape {
    registrar *add;
    int length;
    bool closed;
} shape;

/* a points at b, and so on. */
static void *make_chain(void *arg) {
    const shape *wanted = arg;
    void **first = GC_malloc(16), **last = first;
    for (int index = 0; index < wanted->length; index++) {
        if (index > 0) last = *last = GC_malloc(16);
        wanted->add(last, note, as_pointer('a' + index), NULL, NULL);
    }
    if (wanted->closed) *last = first;
    return NULL;
}

static void a_chain_is_finalized_a_link_at_a_time(void **state) {
    (void)state;
    without_trace(make_chain, &(shape){GC_register_finalizer, 3});
    assert_string_equal(ran_by_next_collection(), "a");
    assert_string_equal(ran_by_next_collection(), "ab");
    assert_string_equal(ran_by_next_collection(), "abc");
}

static void each_order_has_its_own_view_of_cycles(void **state) {
    (void)state;
    without_trace(make_chain, &(shape){GC_register_finalizer, 1, true});
    without_trace(make_chain, &(shape){GC_register_finalizer_ignore_self, 2, true});
    assert_string_equal(ran_by_next_collection(), "");
    without_trace(make_chain, &(shape){GC_register_finalizer_ignore_self, 1, true});
    assert_string_equal(ran_by_next_collection(), "a");
    without_trace(make_chain, &(shape){GC_register_finalizer_no_order, 2, true});
    assert_int_equal(strlen(ran_by_next_collection()), 3);
}

static void allocating_runs_them_on_its_own_thread(void **state) {
    (void)state;
    without_trace(make_chain, &(shape){GC_register_finalizer, 1});
    for (GC_word before = GC_get_gc_no(); GC_get_gc_no() < before + 2;) make_garbage(100000);
    assert_string_equal(ran, "a");
    assert_true(pthread_equal(ran_on, pthread_self()));
}

static void registering_gives_the_one_before(void **state) {
    (void)state;
    GC_finalization_proc *fn = note;
    void *data = &data, *object = GC_malloc(16);
    GC_register_finalizer(object, note, as_pointer('x'), &fn, &data);
    assert_true(!fn && !data);
    GC_register_finalizer_no_order(object, NULL, NULL, &fn, &data);
    assert_true(fn == note && data == as_pointer('x'));
    GC_register_finalizer(&data, note, NULL, &fn, &data);
    assert_true(!fn && !data);
}

static void never(void *object, void *data) { note(data, object); }

static void *point_back_from_data(void *unused) {
    void **object = watch(&alive, GC_malloc(16)), **data = GC_malloc(16);
    *data = object;
    GC_register_finalizer_no_order(object, never, data + 1, NULL, NULL);
    return unused;
}

static void the_data_of_a_finalizer_is_a_root(void **state) {
    (void)state;
    without_trace(point_back_from_data, NULL);
    assert_true(survives(&alive));
}

static void note_link(void *object, void *unused) {
    (void)unused;
    note(object, as_pointer(*(void **)object ? 'y' : 'n'));
}

/* The cycle has a link in it, which goes before the order is worked out. */
static void *make_broken_cycle(void *unused) {
    void **first = GC_malloc(16), **second = GC_malloc(16);
    *first = second;
    *second = first;
    GC_register_finalizer(first, note, as_pointer('a'), NULL, NULL);
    GC_register_finalizer(second, note_link, NULL, NULL, NULL);
    GC_register_disappearing_link(second);
    return unused;
}

static void a_link_breaks_a_cycle(void **state) {
    (void)state;
    without_trace(make_broken_cycle, NULL);
    assert_string_equal(ran_by_next_collection(), "a");
    assert_string_equal(ran_by_next_collection(), "an");
}

static void *link_twice(void *results) {
    ((int *)results)[0] = GC_general_register_disappearing_link(&alive, GC_malloc(16));
    ((int *)results)[1] = GC_general_register_disappearing_link(&alive, kept = GC_malloc(16));
    return NULL;
}

static void a_link_follows_its_last_object_until_it_is_removed(void **state) {
    (void)state;
    GC_unregister_disappearing_link(&alive);
    int results[2];
    alive = as_pointer(1);
    without_trace(link_twice, results);
    assert_true(results[0] == GC_SUCCESS && results[1] == GC_DUPLICATE && survives(&alive));
    assert_int_equal(GC_unregister_disappearing_link(&alive), 1);
    assert_int_equal(GC_unregister_disappearing_link(&alive), 0);
    kept = NULL;
    assert_true(survives(&alive));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_chain_is_finalized_a_link_at_a_time, reset),
        cmocka_unit_test_setup(each_order_has_its_own_view_of_cycles, reset),
        cmocka_unit_test_setup(allocating_runs_them_on_its_own_thread, reset),
        cmocka_unit_test_setup(registering_gives_the_one_before, reset),
        cmocka_unit_test_setup(the_data_of_a_finalizer_is_a_root, reset),
        cmocka_unit_test_setup(a_link_breaks_a_cycle, reset),
        cmocka_unit_test_setup(a_link_follows_its_last_object_until_it_is_removed, reset),
    };
    GC_init();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
