/* A library that knows nothing of Weft calls back on threads of its own, as a GUI toolkit does,
 * while collections run. Each callback allocates, waits for a task, and has the library call back
 * again. Between callbacks the library's threads are its own: no signal interrupts them. */
#include "stress_tests/support/objects.h"
#include <errno.h>

enum { LIBRARY_THREADS = 3, EVENTS = 4, DEPTH = 2 };

/* ---- The library. ---- */

typedef struct event {
    double x;
    uint64_t seed;
} event;

typedef event listener(event happened, int32_t depth);

static void deliver(listener *listen, uint64_t seed, int32_t depth) {
    event reply = listen((event){depth + 0.5, seed}, depth);
    stress_check(reply.x == -(depth + 0.5) && reply.seed == ~seed, "the reply was damaged");
}

typedef struct delivery {
    listener *listen;
    uint64_t seed;
    int32_t depth;
} delivery;

static void *run_event_loop(void *arg) {
    delivery *each = arg;
    for (int count = 0; count < EVENTS; count++) {
        deliver(each->listen, stress_random(&each->seed), DEPTH);
        stress_check(nanosleep(&(struct timespec){0, 100000}, NULL) == 0,
                     "the library's own wait failed: %s", strerror(errno));
    }
    return NULL;
}

/* ---- The host. ---- */

typedef struct closure {
    listener *self;
    atomic_int calls;
} closure;

static const weft_signature *signature;

static void *make_list(void *seed) { return new_list((uintptr_t)seed); }

static void deliver_again(void *arg) {
    const delivery *again = arg;
    deliver(again->listen, again->seed, again->depth);
}

static event on_event(event happened, int32_t depth, closure *state) {
    pid_t thread = gettid();
    uint64_t random = happened.seed;
    cell *own = new_list(happened.seed);
    weft_task *task;
    void *made;
    stress_ok(weft_spawn(&task, make_list, (void *)~happened.seed));
    stress_ok(weft_wait(task, &made));

    delivery again = {state->self, stress_random(&random), depth - 1};
    if (depth > 0 && stress_below(&random, 2))
        stress_ok(weft_blocking(deliver_again, &again));
    else if (depth > 0)
        deliver_again(&again);

    check_list(own, happened.seed);
    check_list(made, ~happened.seed);
    stress_check(gettid() == thread, "a callback changed thread");
    state->calls++;
    return (event){-happened.x, ~happened.seed};
}

static void handle_event(const weft_signature *called, void *result, void *const *arguments,
                         void *state) {
    stress_check(called == signature, "the handler was told another signature");
    *(event *)result = on_event(*(event *)arguments[0], *(int32_t *)arguments[1], state);
}

static void run_round(uint64_t seed) {
    closure *state = allocated(weft_gc_alloc(sizeof *state));
    bool is_handler = stress_below(&seed, 2), is_tied = stress_below(&seed, 2);
    weft_fn code, target = is_handler ? (weft_fn)handle_event : (weft_fn)on_event;
    stress_ok((is_tied ? weft_cfunction_tie : weft_cfunction_new)(
        &code, signature, target, state, is_handler ? WEFT_CFUNCTION_HANDLER : 0));
    state->self = (listener *)code;

    collector background;
    start_collector(&background, stress_random(&seed));
    delivery deliveries[LIBRARY_THREADS];
    pthread_t threads[LIBRARY_THREADS];
    for (int i = 0; i < LIBRARY_THREADS; i++) {
        deliveries[i] = (delivery){state->self, stress_random(&seed)};
        threads[i] = start_thread(run_event_loop, &deliveries[i]);
    }
    for (int i = 0; i < LIBRARY_THREADS; i++) pthread_join(threads[i], NULL);
    stop_collector(&background);

    stress_check(state->calls == LIBRARY_THREADS * EVENTS * (DEPTH + 1), "%d calls arrived",
                 state->calls);
    if (!is_tied) stress_ok(weft_cfunction_free(code));
}

static void prepare(void) {
    stress_ok(weft_signature_parse(&signature, "{f64,u64}({f64,u64},i32)"));
}

STRESS_SCENARIO(.name = "foreign-callback", .prepare = prepare, .round = run_round,
                .summary = "a library's own threads call back, and the callbacks allocate and wait")
