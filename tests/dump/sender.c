/* A dump that is caught half-way through sending the stop signal. Its view of a task may be out of
 * date, so it may even be sending to the record of a thread that has left. */
#include "sched/thread/world.h"
#include "tests/support.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>

static weft__thread *_Atomic target;
static atomic_bool is_caught;

static void *send_for_good(void *unused) {
    for (;;) weft__world_interrupt_running(target);
    return unused;
}

static void wait_if_half_way(int number) {
    (void)number;
    if (target->world.interrupts == 0) return;
    for (is_caught = true;;) pause();
}

/* The target is not running, so nothing is really sent. */
static bool catch_a_sender(void) {
    pthread_t sender;
    alarm(20);
    signal(SIGUSR1, wait_if_half_way);
    if (pthread_create(&sender, NULL, send_for_good, NULL) != 0) return false;
    for (; !is_caught; sched_yield()) pthread_kill(sender, SIGUSR1);
    return true;
}

static void nothing(void *unused) { (void)unused; }

static int fork_meanwhile(void) {
    require(weft_thread_attach() == 0);
    target = weft__thread_self();
    require(weft_thread_detach() == 0 && catch_a_sender());
    pid_t child = fork();
    if (child == 0) {
        alarm(10);
        _exit(weft_blocking(nothing, NULL) != 0 || weft__thread_self() != target);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);
    return 0;
}

static atomic_bool is_spinning;

static void await_sender(void *unused) {
    (void)unused;
    target = weft__thread_self();
    while (!is_caught) sched_yield();
}

static void *spin(void *unused) {
    if (weft_blocking(await_sender, NULL) != 0) abort();
    for (is_spinning = true; is_spinning;) continue;
    return unused;
}

static int collect_meanwhile(void) {
    pthread_t spinner;
    require(pthread_create(&spinner, NULL, spin, NULL) == 0);
    while (!target) sched_yield();
    require(catch_a_sender());
    while (!is_spinning) sched_yield();
    weft_gc_collect();
    require(stat_of("gc.collections") == 1);
    return 0;
}

static void a_forked_child_does_not_wait_for_it(void **state) {
    (void)state;
    assert_passes_apart(fork_meanwhile);
}

static void a_collection_does_not_wait_for_it(void **state) {
    (void)state;
    assert_passes_apart(collect_meanwhile);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forked_child_does_not_wait_for_it),
        cmocka_unit_test(a_collection_does_not_wait_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
