/* The free map against a plain array, under seeded random changes. */
#include "gc/heap/free_map.h"
#include "base/util/hash.h"
#include "tests/test.h"

enum { PAGES = 20000, STEPS = 6000, SEED = 1 };
static bool taken[2 * PAGES];

static size_t lowest_fit(size_t count) {
    size_t first = 0;
    for (size_t page = 0; page < first + count; page++)
        if (taken[page]) first = page + 1;
    return first;
}

static void set(size_t first, size_t count, bool is_taken) {
    weft__free_map_set(first, count, is_taken);
    memset(taken + first, is_taken, count);
}

static void it_finds_the_lowest_fit(void **state) {
    (void)state;
    assert_true(weft__free_map_grow(1));
    for (uint64_t step = 0; step < STEPS; step++) {
        uint64_t random = weft__mix(step << 8 | SEED);
        size_t count = 1 + (random >> 8) % (1U << random % 9), first = weft__free_map_find(count);
        assert_int_equal(first, lowest_fit(count));
        if (first + count <= PAGES) {
            assert_true(weft__free_map_grow(first + count));
            set(first, count, true);
        }
        size_t freed = (random >> 24) % PAGES, length = 0;
        while (length < (random >> 48) % (1U << random % 7 << 2) && taken[freed + length]) length++;
        if (length > 0) set(freed, length, false);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_finds_the_lowest_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
