/* Forks while other threads are inside each of the trampolines' locks. */
#include "base/util/sanitizer.h"
#include "helpers.h"
#include <pthread.h>

enum { BURST = 300, FORKS = 20 };

typedef int64_t adder(int64_t);

static const weft_signature *unary;
static weft_fn inherited;
static atomic_bool done;

static int64_t add(int64_t value, const int64_t *amount) { return value + *amount; }

static int64_t *new_amount(int64_t value) {
    int64_t *amount = weft_gc_alloc_data(sizeof *amount);
    *amount = value;
    return amount;
}

static int use_signatures(void) {
    const weft_signature *signature;
    return weft_signature_parse(&signature, "{f32[2],{i8,i8}}({i64,f64},ptr,{u16[3][2]})");
}

static int use_slots(void) {
    weft_fn codes[BURST];
    static int64_t one = 1;
    for (int i = 0; i < BURST; i++)
        require(weft_cfunction_new(&codes[i], unary, (weft_fn)add, &one, WEFT_CFUNCTION_RAW) == 0);
    for (int i = 0; i < BURST; i++)
        require(((adder *)codes[i])(i) == i + 1 && weft_cfunction_free(codes[i]) == 0);
    return 0;
}

/* Mostly it finds the last one again, so that a child inherits few to release. */
static int use_ties(void) {
    int64_t *two = new_amount(2);
    weft_fn code;
    for (int i = 0; i < BURST; i++)
        require(weft_cfunction_tie(&code, unary, (weft_fn)add, two, 0) == 0 &&
                ((adder *)code)(1) == 3);
    weft_gc_keep_alive(two);
    return 0;
}

static void *repeat(void *use) {
    while (!done)
        if (((int (*)(void))use)()) return use;
    return NULL;
}

/* The next cfunction takes the inherited one's slot, which must not show in the parent. */
static int use_all(void) {
    alarm(60);
    require(((adder *)inherited)(1) == 8 && weft_cfunction_free(inherited) == 0);
    require(use_signatures() == 0 && use_slots() == 0 && use_ties() == 0);
    weft_gc_collect();
    return weft_gc_wait_finalizers();
}

static void a_child_makes_calls_and_frees_its_own(void **state) {
    (void)state;
    if (WEFT__TSAN || WEFT__ASAN) skip(); /* their own state does not survive a fork */
    if (EMULATED) skip();                 /* nor does QEMU's, if other threads are running */
    unary = signature_of("i64(i64)");
    inherited = cfunction_of("i64(i64)", (weft_fn)add, new_amount(7), 0);
    int (*const uses[])(void) = {use_signatures, use_slots, use_ties};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, repeat, (void *)uses[i]), 0);
    for (int i = 0; i < FORKS; i++) {
        assert_passes_apart(use_all);
        assert_int_equal(((adder *)inherited)(1), 8);
    }
    done = true;
    for (int i = 0; i < 3; i++) {
        void *failed = state;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_child_makes_calls_and_frees_its_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
