/* Waiting on several channels. */
#include "tests/sched/everywhere.h"

static weft_chan *chans[3];

static int open_chans(void **state) {
    (void)state;
    for (size_t index = 0; index < 3; index++) assert_ok(weft_chan_new(&chans[index], index / 2));
    return 0;
}

static int free_chans(void **state) {
    (void)state;
    for (int index = 0; index < 3; index++) weft_chan_free(chans[index]);
    return 0;
}

static void it_does_one_ready_case(void **state) {
    (void)state;
    size_t chosen = 99;
    weft_select_case cases[] = {
        {chans[0]}, {chans[0], true}, {NULL}, {chans[2], true, &chosen}, {chans[2]}};
    assert_fails(weft_select_until(cases, 3, &chosen, weft_now() + 100000), WEFT_ETIMEDOUT,
                 "select");
    assert_int_equal(weft_select_until(NULL, 0, &chosen, 0), WEFT_ETIMEDOUT);
    assert_ok(weft_select(cases, 5, &chosen));
    assert_int_equal(chosen, 3);
    assert_ok(weft_select(cases, 5, &chosen));
    assert_int_equal(chosen, 4);
    assert_ptr_equal(cases[4].value, &chosen);
    assert_fails(weft_select(cases, WEFT_SELECT_MAX + 1, &chosen), WEFT_EINVAL, "at most 256");
}

static void no_ready_case_is_favoured(void **state) {
    (void)state;
    weft_chan_close(chans[1]);
    weft_select_case cases[] = {{chans[0]}, {chans[1]}, {chans[1], true}, {chans[1]}};
    int picks[4] = {0};
    for (int round = 0; round < 3000; round++) {
        size_t chosen;
        assert_int_equal(weft_select(cases, 4, &chosen), WEFT_ECLOSED);
        picks[chosen]++;
    }
    assert_int_equal(picks[0], 0);
    for (int index = 1; index < 4; index++) assert_in_range(picks[index], 750, 1250);
}

static atomic_long balance, transfers;

static void *trade(void *unused) {
    for (intptr_t round = 1; round <= 400; round++) {
        weft_select_case cases[4];
        for (int index = 0; index < 4; index++)
            cases[index] =
                (weft_select_case){chans[weft_random_next(NULL) % 3], index % 2, as_pointer(round)};
        size_t chosen;
        int error = weft_select_until(cases, 1 + round % 4, &chosen, weft_now() + 200000);
        if (error == WEFT_ETIMEDOUT) continue;
        if (error) return chans;
        balance += (cases[chosen].send ? 1 : -1) * (intptr_t)cases[chosen].value;
        transfers++;
    }
    return unused;
}

static void *await_closing(void *unused) {
    weft_select_case cases[] = {{chans[0]}, {chans[1], true}, {chans[1]}};
    size_t chosen;
    return weft_select(cases, 3, &chosen) == WEFT_ECLOSED && chosen > 0 ? unused : chans;
}

static void all_that_is_sent_is_received_once(void **state) {
    (void)state;
    balance = transfers = 0;
    run_everywhere(trade, NULL);
    for (void *value; weft_chan_recv_until(chans[2], &value, 0) == 0;) balance -= (intptr_t)value;
    assert_int_equal(balance, 0);
    assert_true(transfers > 0);

    weft_task *task;
    void *wrong;
    assert_ok(weft_spawn(&task, await_closing, NULL));
    weft_sleep(MILLISECOND);
    weft_chan_close(chans[1]);
    assert_ok(weft_wait(task, &wrong));
    assert_null(wrong);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_does_one_ready_case, open_chans, free_chans),
        cmocka_unit_test_setup_teardown(no_ready_case_is_favoured, open_chans, free_chans),
        cmocka_unit_test_setup_teardown(all_that_is_sent_is_received_once, open_chans, free_chans),
    };
    return run_at_each_thread_count(tests);
}
