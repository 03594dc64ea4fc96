/* Errors jump out of a qsort callback, and past forks whose thieves still write to the frame, on
 * tasks, threads and coroutines while collections run. */
#include "stress_tests/support/objects.h"
#include <setjmp.h>

enum { TRIES = 20, FORKS = 4, WORDS = 64 };

typedef struct attempt {
    jmp_buf catcher;
    weft_state state;
    uint64_t random;
    atomic_int forked, finished;
} attempt;

typedef struct writer {
    weft_job job;
    attempt *owner;
    volatile uint64_t words[WORDS];
} writer;

static const weft_signature *comparison;

static void write_slowly(weft_task *self, weft_job *job) {
    (void)self;
    writer *own = (writer *)job;
    for (int index = 0; index < WORDS; index++) {
        own->words[index] = (uintptr_t)new_list(index);
        if (index % 32 == 0) weft_yield();
    }
    own->owner->finished++;
}

static void sort_then_throw(attempt *self, int depth);

static void fork_then_throw(attempt *self, int depth) {
    writer writers[FORKS];
    for (uint64_t index = 0, count = stress_below(&self->random, FORKS + 1); index < count;
         index++) {
        writers[index].owner = self;
        self->forked++;
        weft_fork(weft_self(), &writers[index].job, write_slowly);
    }
    if (stress_below(&self->random, 2)) weft_yield();
    if (stress_below(&self->random, 4) == 0) weft_gc_disable();
    if (depth > 0) sort_then_throw(self, depth - 1);
    stress_ok(weft_state_restore(&self->state));
    longjmp(self->catcher, 1);
}

static int compare(const void *left, const void *right, void *box) {
    (void)right;
    stress_ok(weft_pin());
    fork_then_throw(*(attempt **)box, *(const int *)left);
    return 0;
}

/* The cfunction is made with weft_cfunction_tie, so that the collector frees it after the
 * longjmp. */
static void sort_then_throw(attempt *self, int depth) {
    attempt **box = allocated(weft_gc_alloc(sizeof(void *)));
    *box = self;
    weft_fn code;
    stress_ok(weft_cfunction_tie(&code, comparison, (weft_fn)compare, box, 0));
    qsort((int[]){depth, depth}, 2, sizeof(int), (int (*)(const void *, const void *))code);
    weft_gc_keep_alive(box);
}

/* A thief that still wrote to the dead frames would show here. */
__attribute__((noinline)) static void reuse_the_stack(void) {
    volatile char frames[8 << 10] = {0};
    weft_yield();
    for (size_t at = 0; at < sizeof frames; at++)
        stress_check(!frames[at], "a thief wrote to a frame that was unwound");
}

static void try_once(attempt *self) {
    stress_ok(weft_state_save(&self->state));
    if (!setjmp(self->catcher)) sort_then_throw(self, (int)stress_below(&self->random, 3));
    stress_check(self->finished == self->forked, "%d of %d forks had been joined", self->finished,
                 self->forked);
    reuse_the_stack();
}

/* The yield succeeds only if weft_state_restore has undone every pin, fork and weft_gc_disable. */
static void *try_and_yield(void *self) {
    for (;;) {
        try_once(self);
        stress_ok(weft_coroutine_yield(NULL));
    }
}

static void *try_often(void *seed) {
    attempt self = {.random = (uintptr_t)seed};
    weft_coroutine *generator = allocated(weft_coroutine_new(try_and_yield, &self));
    for (int round = 0; round < TRIES; round++) {
        if (round % 2) try_once(&self);
        if (round % 2 == 0) stress_ok(weft_coroutine_resume(generator, NULL));
        stress_progress();
    }
    return NULL;
}

static void prepare(void) { stress_ok(weft_signature_parse(&comparison, "i32(ptr,ptr)")); }

static void run(uint64_t seed) {
    run_on_tasks_and_threads(try_often, seed);
    collect_and_reuse(&seed); /* fails if collection is still disabled */
}

STRESS_SCENARIO(.name = "unwinding", .prepare = prepare, .round = run,
                .summary = "errors jump out of callbacks and past forks, and leave nothing open")
