/* The coroutines' workloads. They have no peers. */
#include "workload.h"

static weft_coroutine *start(void *(*fn)(void *arg)) {
    weft_coroutine *made = weft_coroutine_new(fn, (void *)1);
    if (!made) errx(1, "%s", weft_last_error());
    return made;
}

static long next_of(weft_coroutine *coroutine) {
    void *value = NULL;
    require(weft_coroutine_resume(coroutine, &value));
    return (long)value;
}

static void *just_return(void *value) { return value; }

static void *repeat(void *value) {
    while (weft_coroutine_yield(&(void *){value}) == 0) continue;
    return NULL;
}

static long run_switches(long count) {
    weft_coroutine *generator = start(repeat);
    long sum = 0;
    while (count-- > 0) sum += next_of(generator);
    return sum;
}

static long start_many(long count, void *(*fn)(void *arg)) {
    long sum = 0;
    while (count-- > 0) sum += next_of(start(fn));
    return sum;
}

static long run_finished(long count) { return start_many(count, just_return); }
static long run_abandoned(long count) { return start_many(count, repeat); }

const workload coroutine_workloads[] = {
    {"coroutine-switch", run_switches},
    {"coroutine-finish", run_finished},
    {"coroutine-abandon", run_abandoned},
    {0},
};
