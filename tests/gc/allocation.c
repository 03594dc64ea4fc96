/* Allocation, the heap's size, and marking. */
#include "tests/gc/garbage.h"

static bool is_all(const unsigned char *bytes, size_t size, unsigned char value) {
    return size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static void objects_are_zeroed_aligned_and_apart(void **state) {
    (void)state;
    enum { COPIES = 6 };
    for (size_t size = 0; size < 300000; size += 1 + size / 12) {
        unsigned char *objects[COPIES];
        for (int copy = 0; copy < COPIES; copy++) {
            objects[copy] = copy % 3 ? weft_gc_alloc(size) : weft_gc_alloc_data(size);
            assert_non_null(objects[copy]);
            assert_int_equal((uintptr_t)objects[copy] % 16, 0);
            assert_true(copy % 3 == 0 || is_all(objects[copy], size, 0));
            memset(objects[copy], copy + 1, size);
        }
        weft_gc_collect();
        for (int copy = 0; copy < COPIES; copy++)
            assert_true(is_all(objects[copy], size, copy + 1));
    }
}

typedef struct node {
    struct node *left, *right;
} node;

static node *build(int depth) {
    node *made = weft_gc_alloc(sizeof *made);
    if (depth > 0) {
        made->left = build(depth - 1);
        made->right = build(depth - 1);
    }
    return made;
}

static long count(const node *tree) {
    return tree->left ? 1 + count(tree->left) + count(tree->right) : 1;
}

static int build_and_count(int64_t begin, int64_t end, void *unused) {
    (void)unused;
    for (int64_t index = begin; index < end; index++) {
        const node *tree = build(10);
        if (index % 8 == 0) weft_yield();
        if (count(tree) != 2047) return 1;
    }
    return 0;
}

static void garbage_goes_while_a_tree_stays(void **state) {
    (void)state;
    const node *kept = build(16);
    int64_t before = stat_of("gc.collections");
    for (int round = 0; round < 20 && stat_of("gc.collections") < before + 2; round++)
        assert_ok(weft_for(0, 500, build_and_count, NULL));
    assert_true(stat_of("gc.collections") >= before + 2);
    assert_in_range(stat_of("gc.heap_bytes"), 2 << 20, (32 + 16 * stat_of("sched.threads")) << 20);
    weft_gc_collect();
    assert_in_range(stat_of("gc.live_bytes"), count(kept) * sizeof *kept, 8 << 20);
    assert_int_equal(count(kept), (2 << 16) - 1);
}

/* Far more than an empty heap keeps for the allocations to come. */
enum { BALLAST = 256 << 20 };

static void keep_long_and_wide(void *right) {
    enum { LENGTH = 400000 };
    node *list = NULL, **table = weft_gc_alloc(LENGTH * sizeof *table);
    for (int index = 0; index < LENGTH; index++) {
        node *link = weft_gc_alloc(sizeof *link);
        /* The list is on the right, so that the marker has every left branch still to do. */
        *link = (node){build(0), list};
        list = link;
        table[index] = build(0);
    }
    void *ballast = weft_gc_alloc_data(BALLAST);
    weft_gc_collect();
    weft_gc_keep_alive(ballast);
    int64_t live;
    weft_stat("gc.live_bytes", &live);
    long length = 0;
    for (; list && !list->left->left && !table[length]->left; list = list->right) length++;
    *(bool *)right = length == LENGTH && live >= BALLAST + LENGTH * (3 * 16 + 8);
}

static void long_lists_and_wide_arrays_are_marked_and_then_returned(void **state) {
    (void)state;
    bool right = false;
    without_trace(keep_long_and_wide, &right);
    assert_true(right);
    assert_true(stat_of("gc.heap_bytes") > BALLAST);
    weft_gc_collect();
    assert_in_range(stat_of("gc.heap_bytes"), 0, BALLAST / 8);
}

static void fill_the_heap(void *filled) {
    void **list = NULL;
    for (void **link; (link = weft_gc_alloc(1000)); list = link) {
        *link = list;
        *(size_t *)filled += 1000;
    }
    if (!strstr(weft_last_error(), "heap_limit")) *(size_t *)filled = 0;
    weft_gc_keep_alive(list);
}

static void a_full_heap_gives_null_and_recovers(void **state) {
    (void)state;
    assert_null(weft_gc_alloc(SIZE_MAX));
    assert_null(weft_gc_alloc_data(SIZE_MAX / 2));
    assert_ok(weft_configure("heap_limit", "16M"));
    size_t filled = 0;
    without_trace(fill_the_heap, &filled);
    assert_in_range(filled, 10 << 20, 16 << 20);
    for (int round = 0; round < 100; round++) assert_non_null(weft_gc_alloc(1 << 20));
    assert_ok(weft_configure("heap_limit", "auto"));
}

static int keep_one_on_each_page(int64_t begin, int64_t end, void *kept) {
    for (int64_t index = begin; index < end; index++) {
        void *object = weft_gc_alloc(256);
        if (!object) return WEFT_ENOMEM;
        if (index % 100 == 0) ((void *_Atomic *)kept)[index / 100 % 200] = object;
    }
    return 0;
}

static void threads_at_the_limit_do_not_starve_each_other(void **state) {
    (void)state;
    assert_ok(weft_configure("heap_limit", "2M"));
    assert_ok(weft_for(0, 200000, keep_one_on_each_page, weft_gc_alloc(200 * sizeof(void *))));
    assert_ok(weft_configure("heap_limit", "auto"));
}

static void outside_bytes_bring_a_collection_but_not_at_once(void **state) {
    (void)state;
    weft_gc_collect();
    int64_t before = stat_of("gc.collections");
    weft_gc_count_outside(1 << 30);
    assert_int_equal(stat_of("gc.collections"), before);
    assert_non_null(weft_gc_alloc(100000));
    assert_int_equal(stat_of("gc.collections"), before + 1);
    weft_gc_count_outside(-(1 << 30));
}

static void outside_bytes_do_not_wait_for_a_page_to_fill(void **state) {
    (void)state;
    weft_gc_collect();
    assert_non_null(weft_gc_alloc(16));
    int64_t before = stat_of("gc.collections");
    weft_gc_count_outside(1 << 30);
    assert_non_null(weft_gc_alloc(16));
    weft_gc_count_outside(-(1 << 30));
    assert_int_equal(stat_of("gc.collections"), before + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(objects_are_zeroed_aligned_and_apart),
        cmocka_unit_test(garbage_goes_while_a_tree_stays),
        cmocka_unit_test(long_lists_and_wide_arrays_are_marked_and_then_returned),
        cmocka_unit_test(a_full_heap_gives_null_and_recovers),
        cmocka_unit_test(threads_at_the_limit_do_not_starve_each_other),
        cmocka_unit_test(outside_bytes_bring_a_collection_but_not_at_once),
        cmocka_unit_test(outside_bytes_do_not_wait_for_a_page_to_fill),
    };
    /* Roots raise the budget, and clang links a sanitizer's large tables into the program. */
    return weft_configure("static_roots", "none") || run_at_each_thread_count(tests);
}
