/* The work-stealing deque. */
#include "atomics/deque.h"
#include "tests/support.h"
#include <pthread.h>

enum { ITEMS = 300000, THIEVES = 3 };

static weft__deque deque;
static atomic_uchar taken[ITEMS + 1];
static atomic_bool finished;

static void pops_newest_steals_oldest_and_refuses_when_full(void **state) {
    (void)state;
    for (intptr_t item = 1; item <= WEFT__DEQUE_SLOTS; item++)
        assert_true(weft__deque_push(&deque, as_pointer(item)));
    assert_false(weft__deque_push(&deque, &deque));
    assert_ptr_equal(weft__deque_steal(&deque), as_pointer(1));
    for (intptr_t item = WEFT__DEQUE_SLOTS; item > 1; item--)
        assert_ptr_equal(weft__deque_pop(&deque), as_pointer(item));
    assert_null(weft__deque_pop(&deque));
    assert_null(weft__deque_steal(&deque));
}

static void note(void *item) {
    if (item) taken[(intptr_t)item]++;
}

static void *steal(void *unused) {
    while (!finished) note(weft__deque_steal(&deque));
    return unused;
}

static void each_item_is_taken_once(void **state) {
    (void)state;
    pthread_t thieves[THIEVES];
    for (int index = 0; index < THIEVES; index++)
        pthread_create(&thieves[index], NULL, steal, NULL);
    for (intptr_t item = 1; item <= ITEMS; item++) {
        while (!weft__deque_push(&deque, as_pointer(item))) note(weft__deque_pop(&deque));
        if (item % 3 != 0) note(weft__deque_pop(&deque));
    }
    while (!weft__deque_empty(&deque)) note(weft__deque_pop(&deque));
    finished = true;
    for (int index = 0; index < THIEVES; index++) pthread_join(thieves[index], NULL);
    for (int item = 1; item <= ITEMS; item++) assert_int_equal(taken[item], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pops_newest_steals_oldest_and_refuses_when_full),
        cmocka_unit_test(each_item_is_taken_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
