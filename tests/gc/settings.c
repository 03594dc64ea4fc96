/* The collector's settings and limits, each in a process of its own. */
#include "base/util/sanitizer.h"
#include "tests/gc/probes.h"
#include <sys/resource.h>

static int miss_a_barrier(void) {
    require(setenv("WEFT_GC_VERIFY", " On", true) == 0);
    void **old = weft_gc_alloc_typed(
        new_type((weft_gc_type_options){.name = "careless pair", .head = {2, 3}, .barrier = true}),
        16);
    weft_gc_collect();
    plant(&old[0]);
    weft_gc_collect_young();
    fputs("the barrier passed\n", stderr);
    weft_gc_collect();
    plant_with(&old[1], store_plainly);
    weft_gc_collect_young();
    weft_gc_keep_alive(old);
    return 0;
}

static void verifying_names_the_type_that_missed_a_barrier(void **state) {
    (void)state;
    outcome result = run_apart(miss_a_barrier);
    const char *words[] = {"the barrier passed", "careless pair"};
    for (int index = 0; index < 2; index++)
        if (!strstr(result.errors, words[index])) fail_msg("it said: %s", result.errors);
    assert_true(WIFSIGNALED(result.status) && WTERMSIG(result.status) == SIGABRT);
}

/* The neighbour keeps the page in use. */
static void make_neighbours(void *objects) {
    for (int index = 0; index < 2; index++)
        ((void **)objects)[index] = memset(weft_gc_alloc_data(64), 7, 64);
    weft_gc_retain(((void **)objects)[1]);
}

static int poison(void) {
    require(weft_configure("gc_poison", "on") == 0);
    static unsigned char *objects[2];
    require(weft_configure("static_roots", "none") == 0);
    without_trace(make_neighbours, objects);
    weft_gc_collect();
    for (int index = 0; index < 64; index++) /* AddressSanitizer would report the first read */
        require((WEFT__ASAN || objects[0][index] == 0xdb) && objects[1][index] == 7);
    for (int count = 0; count < 10000; count++) require(is_zero(weft_gc_alloc(64), 64));
    return 0;
}

static void what_is_freed_is_poisoned(void **state) {
    (void)state;
    assert_passes_apart(poison);
}

static int collect_often(void) {
    require(weft_configure("gc_every", "10") == 0);
    void **list = NULL;
    for (int count = 0; count < 300; count++) {
        void **link = count < 200 ? weft_gc_new(weft_self(), WEFT_GC_CONSERVATIVE, 16)
                                  : weft_gc_alloc(count % 2 ? 16 : 50000);
        *link = list;
        list = link;
    }
    require(stat_of("gc.collections") >= 29 && stat_of("gc.collections") <= 31);
    int length = 0;
    for (; list; list = *list) length++;
    require(length == 300);
    return 0;
}

static void gc_every_counts_inline_allocations_too(void **state) {
    (void)state;
    assert_passes_apart(collect_often);
}

static int collect_without_generations(void) {
    require(weft_configure("gc_generations", "off") == 0);
    weft_gc_type type =
        new_type((weft_gc_type_options){.name = "box", .head = {1, 1}, .barrier = true});
    for (int count = 0; count < 40000; count++) require(weft_gc_alloc_typed(type, 1000));
    require(stat_of("gc.collections") > 0);
    weft_gc_collect_young();
    require(stat_of("gc.collections") == stat_of("gc.full_collections"));
    return 0;
}

static int collect_with_generations(void) {
    weft_gc_type type =
        new_type((weft_gc_type_options){.name = "box", .head = {1, 1}, .barrier = true});
    void *list = NULL;
    for (int count = 0; count < 100000; count++) {
        void *box = weft_gc_alloc_typed(type, 1000);
        if (count >= 4000) continue;
        weft_gc_store(box, list);
        list = box;
    }
    weft_gc_keep_alive(list);
    require(stat_of("gc.collections") > 2 * stat_of("gc.full_collections"));
    return 0;
}

static void most_collections_are_young_unless_generations_are_off(void **state) {
    (void)state;
    assert_passes_apart(collect_with_generations);
    assert_passes_apart(collect_without_generations);
}

static int configure_badly(void) {
    const char *names[] = {"gc_verify", "gc_poison", "gc_every", "gc_generations"};
    for (int index = 0; index < 4; index++) {
        require(weft_configure(names[index], "sometimes") == WEFT_EINVAL);
        require(strstr(weft_last_error(), names[index]) && strstr(weft_last_error(), "sometimes"));
        require(weft_configure(names[index], "-1") == WEFT_EINVAL);
    }
    require(weft_configure("gc_every", "0") == 0);
    for (int count = 0; count < 1000; count++) require(weft_gc_alloc(16));
    require(stat_of("gc.collections") == 0);
    return 0;
}

static void bad_values_are_refused(void **state) {
    (void)state;
    assert_passes_apart(configure_badly);
}

static int use_every_type(void) {
    const weft_gc_type_options options = {sizeof options, "one of many", .head = {1, 1}};
    weft_gc_type type, last = 0;
    for (int count = 0; weft_gc_type_new(&type, &options) == 0; count++) {
        require(count < WEFT_GC_MAX_TYPES);
        last = type;
    }
    require(last == WEFT_GC_MAX_TYPES - 1 && strstr(weft_last_error(), "types"));
    void *object = weft_gc_new(weft_self(), last, WEFT_GC_LARGEST_INLINE);
    require(survives_collection(plant(object)));
    weft_gc_keep_alive(object);
    return 0;
}

static void types_run_out_with_an_error(void **state) {
    (void)state;
    assert_passes_apart(use_every_type);
}

static rlim_t address_space;

static void *allocate_garbage(void *unused) {
    for (int count = 0; count < 100000; count++)
        if (!weft_gc_alloc(500)) return unused;
    return &address_space;
}

static int live_in_little_address_space(void) {
    require(setrlimit(RLIMIT_AS, &(struct rlimit){address_space, address_space}) == 0);
    require(weft_configure("threads", "2") == 0);
    require(weft_gc_alloc(16));
    weft_task *task;
    void *result;
    require(weft_spawn(&task, allocate_garbage, NULL) == 0);
    require(weft_wait(task, &result) == 0 && result);
    void *volatile blocks[4096];
    size_t count = 0;
    while (count < 4096 && (blocks[count] = weft_gc_alloc_data(1 << 20))) count++;
    require(count >= 32 && count < address_space >> 20);
    while (count > 0) blocks[--count] = NULL;
    require(allocate_garbage(NULL));
    return 0;
}

static void it_starts_and_recovers_under_a_limit_on_address_space(void **state) {
    (void)state;
    if (WEFT__SANITIZED) skip(); /* they reserve terabytes */
    if (EMULATED) skip();        /* QEMU ignores the limit */
    for (address_space = 512 << 20; address_space <= UINT64_C(4) << 30; address_space += 512 << 20)
        assert_passes_apart(live_in_little_address_space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verifying_names_the_type_that_missed_a_barrier),
        cmocka_unit_test(what_is_freed_is_poisoned),
        cmocka_unit_test(gc_every_counts_inline_allocations_too),
        cmocka_unit_test(most_collections_are_young_unless_generations_are_off),
        cmocka_unit_test(bad_values_are_refused),
        cmocka_unit_test(types_run_out_with_an_error),
        cmocka_unit_test(it_starts_and_recovers_under_a_limit_on_address_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
