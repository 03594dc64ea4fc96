/* A primitive may be freed as soon as it has done its work, while the call on the other side has
 * yet to return. Each test overwrites one at that moment, with chaos on in a checked build. */
#include "tests/support.h"
#include <pthread.h>

enum { ROUNDS = 3000, SCRIBBLE = 0x5a };

static const uint64_t LOST = 20000 * MILLISECOND; /* a wait that lasts this long was not woken */

/* The two threads of a test meet here, so that their calls overlap. */
static atomic_int arrivals;

static void meet(int *meetings) {
    arrivals++;
    for (++*meetings; arrivals < 2 * *meetings;) sched_yield();
}

static pthread_t start_partner(void *(*fn)(void *)) {
    pthread_t partner;
    arrivals = 0;
    assert_int_equal(pthread_create(&partner, NULL, fn, NULL), 0);
    return partner;
}

static weft_mutex mutex;
static weft_cond condition;
static bool is_ready;

static void *broadcast_and_reuse(void *unused) {
    for (int round = 0, meetings = 0; round < ROUNDS; round++) {
        meet(&meetings);
        while (weft_mutex_lock_until(&mutex, 0) != 0) continue;
        is_ready = true;
        weft_cond_broadcast(&condition);
        condition = (weft_cond){0};
        weft_mutex_unlock(&mutex);
    }
    return unused;
}

static void a_condition_is_freed_after_its_broadcast(void **state) {
    (void)state;
    pthread_t partner = start_partner(broadcast_and_reuse);
    for (int round = 0, meetings = 0; round < ROUNDS; round++) {
        weft_mutex_lock(&mutex);
        is_ready = false;
        meet(&meetings);
        while (!is_ready) assert_ok(weft_cond_wait_until(&condition, &mutex, weft_now() + LOST));
        assert_ok(weft_mutex_unlock(&mutex));
    }
    pthread_join(partner, NULL);
}

static weft_rwlock lock;

static void *read_and_overwrite(void *unused) {
    for (int round = 0, meetings = 0; round < ROUNDS; round++) {
        meet(&meetings);
        while (weft_rwlock_read_until(&lock, 0) != 0) continue;
        weft_rwlock_unlock(&lock);
        memset(&lock, SCRIBBLE, sizeof lock);
        meet(&meetings);
    }
    return unused;
}

static void a_lock_is_freed_by_the_reader_that_a_writer_lets_in(void **state) {
    (void)state;
    weft_rwlock overwritten;
    memset(&overwritten, SCRIBBLE, sizeof overwritten);
    pthread_t partner = start_partner(read_and_overwrite);
    for (int round = 0, meetings = 0; round < ROUNDS; round++) {
        lock = (weft_rwlock){0};
        weft_rwlock_write(&lock);
        meet(&meetings);
        assert_ok(weft_rwlock_unlock(&lock));
        meet(&meetings);
        assert_memory_equal(&lock, &overwritten, sizeof lock);
    }
    pthread_join(partner, NULL);
}

static weft_chan *served, *unused_case;

static void *receive_and_free(void *unused) {
    for (int round = 0, meetings = 0; round < ROUNDS; round++) {
        meet(&meetings);
        while (weft_chan_recv_until(served, NULL, 0) != 0) sched_yield();
        weft_chan_free(served);
        weft_chan_free(unused_case);
        /* The allocator gives the same blocks back. */
        for (size_t size = 16; size <= 256; size += 16) {
            char *volatile block = malloc(size);
            memset(block, SCRIBBLE, size);
            free(block);
        }
        meet(&meetings);
    }
    return unused;
}

/* The sender keeps giving up, and so is often leaving the channel just as it is served. */
static void a_channel_is_freed_after_its_last_exchange(void **state) {
    (void)state;
    pthread_t partner = start_partner(receive_and_free);
    for (int round = 0, meetings = 0; round < ROUNDS; round++) {
        assert_ok(weft_chan_new(&served, 0));
        assert_ok(weft_chan_new(&unused_case, 0));
        meet(&meetings);
        weft_select_case cases[] = {{unused_case}, {served, .send = true}};
        size_t chosen = 1;
        int error;
        do {
            uint64_t deadline = weft_now() + 2000;
            error = round % 2 ? weft_select_until(cases, 2, &chosen, deadline)
                              : weft_chan_send_until(served, NULL, deadline);
        } while (error == WEFT_ETIMEDOUT);
        assert_ok(error);
        assert_int_equal(chosen, 1);
        meet(&meetings);
    }
    pthread_join(partner, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_condition_is_freed_after_its_broadcast),
        cmocka_unit_test(a_lock_is_freed_by_the_reader_that_a_writer_lets_in),
        cmocka_unit_test(a_channel_is_freed_after_its_last_exchange),
    };
    if (WEFT_CHECKED && weft_configure("chaos_seed", "1") != 0) return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
