/* Work arrives at every point of a worker's transition from busy to parked. The thread that submits
 * the work then waits outside Weft, so a single lost wake-up hangs the round. */
#include "stress_tests/harness/stress.h"
#include <semaphore.h>

enum { ARRIVALS = 1000, LONGEST_DELAY_BITS = 18 };

static sem_t answered;
static uint64_t answer;
static weft_chan *requests;
static weft_semaphore permits;
static uint64_t permitted; /* the question that the next permit stands for */

static void *reply(void *question) {
    answer = (uintptr_t)question;
    sem_post(&answered);
    return NULL;
}

static void *reply_later(void *question) {
    stress_ok(weft_sleep((uintptr_t)question % 50000));
    return reply(question);
}

static void *reply_once_canceled(void *question) {
    stress_check(weft_sleep_until(WEFT_FOREVER) == WEFT_ECANCELED, "an endless sleep ended");
    return reply(question);
}

static void *serve_requests(void *unused) {
    for (void *question; weft_chan_recv(requests, &question) == 0;) reply(question);
    return unused;
}

static void *serve_permits(void *unused) {
    while (weft_semaphore_acquire(&permits) == 0) reply((void *)permitted);
    return unused;
}

static int reply_from_last(int64_t begin, int64_t end, void *question) {
    (void)begin;
    if (end == stress_threads()) reply(question);
    return 0;
}

/* Spins for a roughly log-uniform time, since this file does not know how long a worker searches
 * before it parks. */
static void delay(uint64_t *random) {
    stress_spin(stress_below(random, UINT64_C(2) << stress_below(random, LONGEST_DELAY_BITS)));
}

static void ask(void *question, uint64_t *random) {
    weft_loop_options options = stress_any_schedule(random);
    weft_task *sleeper;
    switch (stress_below(random, 6)) {
    case 0: stress_ok(weft_spawn(NULL, reply, question)); break;
    case 1: stress_ok(weft_spawn(NULL, reply_later, question)); break;
    case 2: stress_ok(weft_chan_send(requests, question)); break;
    case 3:
        permitted = (uintptr_t)question;
        stress_ok(weft_semaphore_release(&permits, 1));
        break;
    case 4:
        stress_ok(weft_spawn(&sleeper, reply_once_canceled, question));
        delay(random);
        weft_cancel(sleeper);
        weft_detach(sleeper);
        break;
    default: stress_ok(weft_for_with(0, stress_threads(), reply_from_last, question, &options));
    }
}

static void prepare(void) { sem_init(&answered, 0, 0); }

static void run(uint64_t seed) {
    weft_task *servers[2];
    stress_ok(weft_chan_new(&requests, 1));
    stress_ok(weft_spawn(&servers[0], serve_requests, NULL));
    stress_ok(weft_spawn(&servers[1], serve_permits, NULL));
    for (int arrival = 0; arrival < ARRIVALS; arrival++) {
        uint64_t question = stress_random(&seed);
        delay(&seed);
        ask((void *)question, &seed);
        while (sem_wait(&answered) != 0) continue;
        stress_check(answer == question, "the answer is to another question");
    }
    for (int index = 0; index < 2; index++) {
        weft_cancel(servers[index]);
        stress_ok(weft_wait(servers[index], NULL));
    }
    weft_chan_free(requests);
}

STRESS_SCENARIO(.name = "lost-wakeup", .prepare = prepare, .round = run,
                .summary = "work that arrives as the last worker goes to sleep is run")
