/* Parking, mutexes and channels, between tasks and plain threads. */
#include "tests/sched/everywhere.h"

typedef struct guarded {
    weft_mutex mutex;
    long count;
} guarded;

static void *count_under_mutex(void *arg) {
    guarded *shared = arg;
    for (int round = 0; round < ROUNDS; round++) {
        weft_mutex_lock(&shared->mutex);
        long before = shared->count;
        if (round % 50 == 0) weft_sleep(1000);
        shared->count = before + 1;
        if (weft_mutex_unlock(&shared->mutex)) return arg;
    }
    return NULL;
}

static void a_mutex_excludes_across_waits(void **state) {
    (void)state;
    guarded shared = {0};
    run_everywhere(count_under_mutex, &shared);
    assert_int_equal(shared.count, (TASKS + THREADS) * ROUNDS);
    assert_fails(weft_mutex_unlock(&shared.mutex), WEFT_EINVAL, "not locked");
}

static void *park_once(void *word) { return as_pointer(weft_park(word, 0)); }

static void unpark_wakes_only_its_own_address(void **state) {
    (void)state;
    enum { WORDS = 1500 }; /* more than there are buckets */
    static uint32_t words[WORDS];
    static weft_task *tasks[WORDS];
    assert_ok(weft_park(&words[0], 1));
    assert_fails(weft_park_until(&words[0], 0, weft_now() + 1000), WEFT_ETIMEDOUT, "deadline");
    assert_int_equal(weft_unpark(&words[0], SIZE_MAX), 0);
    for (int index = 0; index < WORDS; index++)
        assert_ok(weft_spawn(&tasks[index], park_once, &words[index]));
    for (int index = 0; index < WORDS; index++) {
        size_t woken;
        while ((woken = weft_unpark(&words[index], SIZE_MAX)) == 0) weft_yield();
        assert_int_equal(woken, 1);
        assert_ok(weft_wait(tasks[index], NULL));
    }
}

static _Atomic long balance;

static void *park_briefly_and_unpark(void *word) {
    for (int round = 0; round < ROUNDS / 4; round++) {
        balance -= weft_park_until(word, 0, weft_now() + round % 40 * 1000) == 0;
        balance += (long)weft_unpark(word, round % 3);
    }
    return NULL;
}

static void a_wake_up_is_counted_once_even_at_a_deadline(void **state) {
    (void)state;
    uint32_t word = 0;
    run_everywhere(park_briefly_and_unpark, &word);
    assert_int_equal(balance, 0);
}

static void a_channel_keeps_order_and_drains_after_closing(void **state) {
    (void)state;
    weft_chan *chan;
    void *value;
    assert_ok(weft_chan_new(&chan, 3));
    assert_fails(weft_chan_recv_until(chan, &value, 0), WEFT_ETIMEDOUT, "deadline");
    for (intptr_t number = 0; number < 3; number++)
        assert_ok(weft_chan_send(chan, as_pointer(number)));
    assert_fails(weft_chan_send_until(chan, chan, weft_now() + 1000), WEFT_ETIMEDOUT, "deadline");
    for (intptr_t number = 0; number < 10; number++) {
        assert_ok(weft_chan_recv(chan, &value));
        assert_ptr_equal(value, as_pointer(number));
        if (number < 7) assert_ok(weft_chan_send(chan, as_pointer(number + 3)));
        if (number == 7) weft_chan_close(chan);
    }
    assert_fails(weft_chan_recv(chan, &value), WEFT_ECLOSED, "closed");
    assert_fails(weft_chan_send(chan, NULL), WEFT_ECLOSED, "send on a closed");
    weft_chan_free(chan);
    assert_fails(weft_chan_new(&chan, SIZE_MAX), WEFT_ENOMEM, "at most");
}

static void *send_numbers(void *chan) {
    for (intptr_t number = 1; number <= ROUNDS; number++) {
        int error;
        do error = weft_chan_send_until(chan, as_pointer(number), weft_now() + 100000);
        while (error == WEFT_ETIMEDOUT);
        if (error) return chan;
    }
    return NULL;
}

static void *sum_until_closed(void *chan) {
    intptr_t sum = 0;
    for (void *value; weft_chan_recv(chan, &value) == 0;) sum += (intptr_t)value;
    return as_pointer(sum);
}

static void every_value_arrives_once(void **state) {
    (void)state;
    for (size_t capacity = 0; capacity < 10; capacity = 3 * capacity + 1) {
        weft_chan *chan;
        weft_task *receivers[3];
        assert_ok(weft_chan_new(&chan, capacity));
        for (int index = 0; index < 3; index++)
            assert_ok(weft_spawn(&receivers[index], sum_until_closed, chan));
        run_everywhere(send_numbers, chan);
        weft_chan_close(chan);
        intptr_t total = 0;
        for (int index = 0; index < 3; index++) {
            void *sum;
            assert_ok(weft_wait(receivers[index], &sum));
            total += (intptr_t)sum;
        }
        assert_int_equal(total, (TASKS + THREADS) * ROUNDS * (ROUNDS + 1) / 2);
        weft_chan_free(chan);
    }
}

static void *receive_and_free(void *chan) {
    int error = weft_chan_recv(chan, NULL);
    weft_chan_free(chan);
    return as_pointer(error);
}

static void the_last_receiver_may_free_the_channel(void **state) {
    (void)state;
    for (int round = 0; round < 500; round++) {
        weft_chan *chan;
        weft_task *task;
        void *error;
        assert_ok(weft_chan_new(&chan, round % 4 / 2));
        assert_ok(weft_spawn(&task, receive_and_free, chan));
        if (round % 2)
            weft_chan_close(chan);
        else
            assert_ok(weft_chan_send(chan, NULL));
        assert_ok(weft_wait(task, &error));
        assert_int_equal((intptr_t)error, round % 2 ? WEFT_ECLOSED : 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mutex_excludes_across_waits),
        cmocka_unit_test(unpark_wakes_only_its_own_address),
        cmocka_unit_test(a_wake_up_is_counted_once_even_at_a_deadline),
        cmocka_unit_test(a_channel_keeps_order_and_drains_after_closing),
        cmocka_unit_test(every_value_arrives_once),
        cmocka_unit_test(the_last_receiver_may_free_the_channel),
    };
    return run_at_each_thread_count(tests);
}
