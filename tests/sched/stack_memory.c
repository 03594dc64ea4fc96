/* The memory of stacks that a busy worker keeps at hand. */
#include "tests/support.h"
#include <sys/mman.h>

/* Few enough that they all fit in one worker's cache. */
enum { TASKS = 96, DEPTH = 200 << 10 };

static char *deepest[TASKS];

static void *go_deep(void *slot) {
    volatile char frame[DEPTH];
    frame[0] = 1;
    *(char **)slot = (char *)((uintptr_t)frame & -(uintptr_t)getpagesize());
    weft_sleep(20 * MILLISECOND); /* so that the next one needs another stack */
    return NULL;
}

static void *stay_shallow(void *unused) { return unused; }

static int count_resident(void) {
    int count = 0;
    for (int index = 0; index < TASKS; index++) {
        unsigned char state = 0;
        mincore(deepest[index], 1, &state);
        count += state & 1;
    }
    return count;
}

/* It ends only once the pages have gone. */
static void *go_deep_and_stay_busy(void *unused) {
    weft_task *tasks[TASKS];
    for (int index = 0; index < TASKS; index++) weft_spawn(&tasks[index], go_deep, &deepest[index]);
    for (int index = 0; index < TASKS; index++) weft_wait(tasks[index], NULL);
    while (count_resident() > TASKS / 2 && weft_sleep(MILLISECOND) == 0)
        if (weft_spawn(&tasks[0], stay_shallow, NULL) == 0) weft_wait(tasks[0], NULL);
    return unused;
}

static void deep_pages_go_back_while_the_worker_stays_busy(void **state) {
    (void)state;
    assert_ok(weft_configure("threads", "1"));
    weft_task *task;
    assert_ok(weft_spawn(&task, go_deep_and_stay_busy, NULL));
    assert_ok(weft_wait_until(task, NULL, weft_now() + 60000 * MILLISECOND));
    assert_in_range(count_resident(), 0, TASKS / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deep_pages_go_back_while_the_worker_stays_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
