/* In a program that links jemalloc, Weft's records go to an arena of their own. */
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include <jemalloc/jemalloc.h>

#pragma weak mallctl

static unsigned count_arenas(void) {
    unsigned count = 0;
    size_t size = sizeof count;
    assert_int_equal(mallctl("arenas.narenas", &count, &size, NULL, 0), 0);
    return count;
}

static void the_first_record_makes_an_arena(void **state) {
    (void)state;
    assert_int_equal(stat_of("memory.jemalloc"), !WEFT__SANITIZED);
    if (WEFT__SANITIZED) return;
    unsigned before = count_arenas();
    weft_chan *chan;
    assert_ok(weft_chan_new(&chan, 1));
    weft_chan_free(chan);
    assert_int_equal(count_arenas(), before + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_first_record_makes_an_arena)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
