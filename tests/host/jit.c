/* Hand-written machine code on the described fast paths, with a collection after each instruction
 * in turn; the safepoint flag; and patching code in a stop. */
#include "tests/host/jit.h"
#include "base/util/sanitizer.h"
#include "tests/support.h"
#include <pthread.h>
#include <sys/mman.h>

typedef struct cell {
    struct cell *next;
    long number;
} cell;

typedef struct plan {
    uint64_t runs, next, end, cell_size, card_shift, card_mask;
    const volatile unsigned char *cards, *flag;
    uint64_t keep;
    int64_t steps;
    _Atomic uint64_t standing;
} plan;

_Static_assert(offsetof(plan, standing) == PLAN_STANDING, "jit.h must match");

/* The generated code takes its arguments as on Linux everywhere. */
#if ON_WINDOWS
#define GENERATED __attribute__((sysv_abi))
#else
#define GENERATED
#endif
GENERATED bool jit_push(plan *, weft_task *self, cell **slot, int64_t number);
GENERATED void jit_spin(plan *);
extern const char jit_one[16], jit_two[16];

enum { STEPS = 10 };

static plan code = {.keep = UINT64_MAX};
static weft_gc_type cell_type;
static atomic_bool done;

static int compile(void) {
    weft_gc_type_options options = {sizeof options, "cell", .head = {2, 0x1}, .barrier = true};
    const weft_jit *jit;
    require(weft_gc_type_new(&cell_type, &options) == 0);
    require(weft_jit_describe(WEFT_JIT_VERSION, &jit) == 0 && sizeof(cell) <= jit->largest_inline);
    uint64_t index = (sizeof(cell) - 1) / jit->granule;
    uint64_t run = (uint64_t)cell_type * jit->type_stride + index * jit->run_stride;
    code.runs = jit->runs_offset;
    code.next = run + jit->next_offset;
    code.end = run + jit->end_offset;
    code.cell_size = (index + 1) * jit->granule;
    code.card_shift = jit->card_shift;
    code.card_mask = jit->card_mask;
    code.cards = jit->cards;
    code.flag = jit->safepoint_flag;
    return 0;
}

static void *collect_when_it_stands(void *unused) {
    for (int round = 0; !done; sched_yield()) {
        if (!code.standing) continue;
        round++ % 3 == 2 ? weft_gc_collect() : weft_gc_collect_young();
        code.standing = 0;
    }
    return unused;
}

/* The heap verifies itself, and overwrites what it frees. */
static int stop_at_each_instruction(void) {
    require(weft_configure("gc_verify", "on") == 0 && weft_configure("gc_poison", "on") == 0);
    require(compile() == 0);
    cell *head = weft_gc_alloc_typed(cell_type, sizeof *head);
    pthread_t collector;
    pthread_create(&collector, NULL, collect_when_it_stands, NULL);
    for (long number = 0; number < 3L * STEPS; number++) {
        weft_gc_collect_young();
        do {
            require(weft_gc_alloc_typed(cell_type, sizeof(cell))); /* which refills the run */
            code.steps = number / 3 + 1;
        } while (!jit_push(&code, weft_self(), &head->next, number));
        require(code.steps <= 0);
    }
    done = true;
    pthread_join(collector, NULL);
    weft_gc_collect_young();
    long expected = 3L * STEPS;
    for (const cell *at = head->next; at; at = at->next) require(at->number == --expected);
    require(expected == 0);
    return 0;
}

static int drop_the_value_before_the_barrier(void) {
    code.keep = 0;
    return stop_at_each_instruction();
}

static void the_order_is_safe_at_every_instruction(void **state) {
    (void)state;
    if (WEFT__TSAN) skip(); /* it delivers no signal to machine code */
    assert_passes_apart(stop_at_each_instruction);
    outcome careless = run_apart(drop_the_value_before_the_barrier);
    assert_non_null(strstr(careless.errors, "missed the write barrier"));
}

static atomic_int polls;

static void *poll_the_flag(void *unused) {
    weft_thread_attach();
    for (polls = 1; !done; polls++) {
        jit_spin(&code);
        weft_gc_safepoint();
    }
    return unused;
}

static int stop_with_no_signal(void) {
    require(weft_configure("stop_signal", "off") == 0 && compile() == 0);
    pthread_t poller;
    pthread_create(&poller, NULL, poll_the_flag, NULL);
    while (!polls) sched_yield();
    for (int round = 0; round < 10; round++) weft_gc_collect();
    require(polls >= 10 && !*code.flag);
    return 0;
}

static void polling_the_flag_answers_a_stop(void **state) {
    (void)state;
    assert_passes_apart(stop_with_no_signal);
}

static char *page;
static atomic_int latest;

/* A thread that ran meanwhile would fault. */
static void patch(void *instructions) {
    mprotect(page, 16, PROT_READ | PROT_WRITE);
    memcpy(page, instructions, 16);
    __builtin___clear_cache(page, page + 16);
    mprotect(page, 16, PROT_READ | PROT_EXEC);
}

static void *call_the_page(void *unused) {
    for (weft_thread_attach(); !done; latest = ((int (*)(void))page)())
        if (WEFT__TSAN) weft_gc_safepoint();
    return unused;
}

static void code_is_patched_while_others_run_it(void **state) {
    (void)state;
    page = mmap(NULL, 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ok(weft_stop_world(patch, (void *)jit_one));
    pthread_t callers[2];
    for (int index = 0; index < 2; index++) pthread_create(&callers[index], NULL, call_the_page, 0);
    for (int round = 0; round < 20; round++) {
        assert_ok(weft_stop_world(patch, (void *)(round % 2 ? jit_one : jit_two)));
        while (latest != 2 - round % 2) sched_yield();
    }
    done = true;
    for (int index = 0; index < 2; index++) pthread_join(callers[index], NULL);

    weft_gc_critical_begin(weft_self());
    assert_fails(weft_stop_world(patch, NULL), WEFT_EBUSY, "critical section");
    weft_gc_critical_end(weft_self());
    const weft_jit *jit;
    assert_fails(weft_jit_describe(WEFT_JIT_VERSION + 1, &jit), WEFT_ENOTSUP, "version");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_order_is_safe_at_every_instruction),
        cmocka_unit_test(polling_the_flag_answers_a_stop),
        cmocka_unit_test(code_is_patched_while_others_run_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
