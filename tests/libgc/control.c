/* What a program controls: the allocation lock, events, suspended threads, the stopped world,
 * finalizing on demand, and long links. */
#include "base/util/sanitizer.h"
#include "tests/libgc/watch.h"

/* ---- Beside a thread that allocates and collects. ---- */

static atomic_long turns;
static atomic_bool may_end;
static pthread_t busy;

static void *keep_busy(void *unused) {
    while (!may_end) {
        make_garbage(20000);
        turns++;
    }
    return unused;
}

static void await_turns(long count) {
    for (long end = turns + count; turns < end;) usleep(100);
}

static int start_busy_thread(void **state) {
    (void)state;
    may_end = false;
    return GC_pthread_create(&busy, NULL, keep_busy, NULL);
}

static int end_busy_thread(void **state) {
    (void)state;
    may_end = true;
    return GC_pthread_join(busy, NULL);
}

static void *sees_no_collection(void *unused) {
    GC_word before = GC_get_gc_no();
    usleep(5000);
    return GC_get_gc_no() == before ? as_pointer(true) : unused;
}

static void the_allocation_lock_keeps_collections_out(void **state) {
    (void)state;
    for (int round = 0; round < 20; round++) {
        await_turns(10);
        assert_non_null(GC_call_with_alloc_lock(sees_no_collection, NULL));
    }
}

static void a_suspended_thread_stands_still_and_allows_collections(void **state) {
    (void)state;
    if (WEFT__TSAN) skip(); /* it does not deliver the stop signal inside another handler */
    for (int round = 0; round < 200; round++) {
        GC_suspend_thread(busy);
        long before = turns;
        assert_true(GC_is_thread_suspended(busy));
        GC_gcollect();
        assert_int_equal(turns, before);
        GC_resume_thread(busy);
        assert_false(GC_is_thread_suspended(busy));
        if (round % 2) await_turns(2);
    }
}

/* A collection that begins meanwhile waits for the allocation lock in pthread_mutex_lock. If Weft
 * itself is built with ThreadSanitizer, the stop signal is not delivered there and the stop would
 * hang, so that build disables collection. */
static void the_world_stays_stopped_between_two_calls(void **state) {
    (void)state;
    if (WEFT__TSAN) GC_disable();
    for (int round = 0; round < 20; round++) {
        await_turns(2);
        GC_stop_world_external();
        long before = turns;
        usleep(1000);
        long after = turns;
        GC_start_world_external();
        assert_int_equal(after, before);
    }
    if (WEFT__TSAN) GC_enable();
}

static void *keep_through_collections(void *unused) {
    void *alive = NULL, *object = watch(&alive, GC_malloc(16));
    bool has_survived = survives(&alive);
    GC_unregister_disappearing_link(&alive);
    GC_noop1((GC_word)object);
    return has_survived ? as_pointer(true) : unused;
}

static void *call_back(void *unused) {
    return GC_call_with_gc_active(keep_through_collections, unused);
}

static void a_blocking_call_may_become_active_again(void **state) {
    (void)state;
    assert_non_null(GC_do_blocking(call_back, NULL));
    assert_non_null(call_back(NULL));
}

static void *allocate_once(void *unused) { return GC_malloc(16) ? unused : as_pointer(1); }

/* The C library gives a new thread the pthread_t of one that has been joined. */
static void a_suspension_ends_with_its_thread(void **state) {
    (void)state;
    for (int round = 0; round < 4; round++) {
        pthread_t thread;
        assert_ok(
            (round % 2 ? pthread_create : GC_pthread_create)(&thread, NULL, allocate_once, NULL));
        assert_ok(GC_pthread_join(thread, NULL));
        GC_suspend_thread(thread);
    }
    without_trace(allocate_once, NULL);
}

/* ---- Events. ---- */

static GC_event events[16];
static int event_count;
static uintptr_t hidden;
static bool dead_object_was_marked;

static void note_event(GC_event event) {
    events[event_count++] = event;
    if (event == GC_EVENT_MARK_END) dead_object_was_marked = GC_is_marked((void *)~hidden);
}

static void note_thread_event(GC_event event, void *thread) {
    if (pthread_equal((pthread_t)thread, busy)) note_event(event);
}

static void *collect_with_events(void *unused) {
    GC_set_on_collection_event(note_event);
    GC_set_on_thread_event(note_thread_event);
    GC_gcollect();
    GC_set_on_collection_event(NULL);
    GC_set_on_thread_event(NULL);
    return unused;
}

static void *make_dead_object(void *unused) {
    hidden = ~(uintptr_t)GC_malloc(16);
    return unused;
}

static void events_come_in_libgcs_order(void **state) {
    (void)state;
    const GC_event expected[] = {
        GC_EVENT_START,           GC_EVENT_PRE_STOP_WORLD,     GC_EVENT_THREAD_SUSPENDED,
        GC_EVENT_POST_STOP_WORLD, GC_EVENT_MARK_START,         GC_EVENT_MARK_END,
        GC_EVENT_PRE_START_WORLD, GC_EVENT_THREAD_UNSUSPENDED, GC_EVENT_POST_START_WORLD,
        GC_EVENT_RECLAIM_START,   GC_EVENT_RECLAIM_END,        GC_EVENT_END};
    GC_init();
    busy = pthread_self();
    without_trace(make_dead_object, NULL);
    without_trace(collect_with_events, NULL);
    assert_int_equal(event_count, sizeof expected / sizeof *expected);
    assert_memory_equal(events, expected, sizeof expected);
    assert_false(dead_object_was_marked);
}

/* ---- Finalizing on demand, and links. ---- */

static void *short_link, *long_link, *moved_link;
static int notifications, finalizations;

static void notify(void) { notifications++; }

static void finalize(void *object, void *unused) {
    (void)object, (void)unused;
    finalizations += moved_link && !short_link;
}

static void *make_finalizable(void *unused) {
    void *object = watch(&short_link, GC_malloc(16));
    long_link = moved_link = as_pointer(1);
    GC_register_finalizer(object, finalize, NULL, NULL, NULL);
    bool is_right = GC_register_long_link(&long_link, object) == GC_SUCCESS &&
                    GC_move_long_link(&long_link, &short_link) == GC_DUPLICATE &&
                    GC_move_long_link(&long_link, &moved_link) == GC_SUCCESS &&
                    GC_move_long_link(&long_link, &moved_link) == GC_NOT_FOUND;
    if (!is_right) abort();
    return unused;
}

static void *invoke_finalizers(void *unused) {
    GC_invoke_finalizers();
    return unused;
}

static void finalizers_wait_to_be_asked_for_and_long_links_for_them(void **state) {
    (void)state;
    GC_set_finalize_on_demand(true);
    GC_set_finalizer_notifier(notify);
    without_trace(make_finalizable, NULL);
    assert_false(survives(&short_link));
    make_garbage(100000);
    assert_true(notifications == 1 && finalizations == 0 && GC_should_invoke_finalizers());
    without_trace(invoke_finalizers, NULL);
    assert_true(finalizations == 1 && !GC_should_invoke_finalizers());
    assert_false(survives(&moved_link));
    assert_true(long_link && notifications == 1);
}

static int always_stop(void) { return true; }

static void collections_can_be_left_to_the_program(void **state) {
    (void)state;
    GC_word before = GC_get_gc_no();
    GC_set_disable_automatic_collection(true);
    make_garbage(32 << 20);
    assert_false(GC_try_to_collect(always_stop));
    assert_int_equal(GC_get_gc_no(), before);
    GC_gcollect();
    GC_set_disable_automatic_collection(false);
    assert_int_equal(GC_get_gc_no(), before + 1);
    make_garbage(32 << 20);
    assert_true(GC_get_gc_no() > before + 1);
}

static void find_object(void *object, size_t size, void *wanted) {
    if (object == *(void **)wanted && size == GC_size(object)) *(void **)wanted = NULL;
}

static void reachable_objects_can_be_enumerated(void **state) {
    (void)state;
    void *wanted = GC_malloc(100);
    GC_gcollect();
    GC_alloc_lock();
    GC_enumerate_reachable_objects_inner(find_object, &wanted);
    GC_alloc_unlock();
    assert_null(wanted);
    wanted = GC_malloc(100);
    GC_gcollect();
    GC_stop_world_external();
    GC_enumerate_reachable_objects_inner(find_object, &wanted);
    GC_start_world_external();
    assert_null(wanted);
}

#define beside_busy_thread(test)                                                                   \
    cmocka_unit_test_setup_teardown(test, start_busy_thread, end_busy_thread)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_in_libgcs_order),
        cmocka_unit_test(finalizers_wait_to_be_asked_for_and_long_links_for_them),
        cmocka_unit_test(collections_can_be_left_to_the_program),
        cmocka_unit_test(reachable_objects_can_be_enumerated),
        cmocka_unit_test(a_suspension_ends_with_its_thread),
        beside_busy_thread(the_allocation_lock_keeps_collections_out),
        beside_busy_thread(a_suspended_thread_stands_still_and_allows_collections),
        beside_busy_thread(the_world_stays_stopped_between_two_calls),
        beside_busy_thread(a_blocking_call_may_become_active_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
