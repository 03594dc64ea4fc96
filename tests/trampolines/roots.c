/* cfunctions and the collector. A stale word on a stack may keep any one object alive, so these
 * make many, and expect all of them to live or nearly all to die. */
#include "helpers.h"
#include "trampolines/offsets.h"
#include <sys/mman.h>

enum { COUNT = 1000, STRAGGLERS = 50 };

typedef int64_t reader(void);

static weft_fn codes[COUNT];
static weft_gc_weak *weaks[COUNT];

static int64_t read_value(const int64_t *closure) { return *closure; }
static int64_t read_negated(const int64_t *closure) { return -*closure; }

static int64_t *new_closure(int64_t value) {
    int64_t *closure = weft_gc_alloc_data(sizeof *closure);
    *closure = value;
    return closure;
}

/* Twice, since an object with a finalizer is gone for good only in the collection after it ran. */
static void collect(void) {
    for (int i = 0; i < 2; i++) {
        weft_gc_collect();
        assert_ok(weft_gc_wait_finalizers());
    }
}

static int survivors(void) {
    collect();
    int count = 0;
    for (int i = 0; i < COUNT; i++) count += weft_gc_weak_get(weaks[i]) != NULL;
    return count;
}

static void a_context_is_a_root_until_it_is_freed(void **state) {
    (void)state;
    for (int i = 0; i < COUNT; i++) {
        int64_t *closure = new_closure(i);
        weaks[i] = weft_gc_weak_new(closure);
        codes[i] = cfunction_of("i64()", (weft_fn)read_value, closure, i % 2 * WEFT_CFUNCTION_RAW);
    }
    assert_int_equal(survivors(), COUNT);
    for (int i = 0; i < COUNT; i++) assert_int_equal(((reader *)codes[i])(), i);
    for (int i = 0; i < COUNT; i++) assert_ok(weft_cfunction_free(codes[i]));
    assert_in_range(survivors(), 0, STRAGGLERS);
}

static void the_same_request_gives_the_same_pointer(void **state) {
    (void)state;
    int64_t *closure = new_closure(5);
    weft_fn code = tied_of("i64()", (weft_fn)read_value, closure, 0);
    collect();
    assert_ptr_equal(tied_of("i64()", (weft_fn)read_value, closure, 0), code);
    assert_ptr_not_equal(tied_of("u64()", (weft_fn)read_value, closure, 0), code);
    assert_ptr_not_equal(tied_of("i64()", (weft_fn)read_value, closure, WEFT_CFUNCTION_RAW), code);
    assert_ptr_not_equal(tied_of("i64()", (weft_fn)read_value, new_closure(5), 0), code);
    assert_int_equal(((reader *)tied_of("i64()", (weft_fn)read_negated, closure, 0))(), -5);
    assert_fails(weft_cfunction_free(code), WEFT_EINVAL, "is tied");
    assert_int_equal(((reader *)code)(), 5);
    weft_gc_keep_alive(closure);
}

static void only_a_collected_object_can_be_tied(void **state) {
    const weft_signature *signature = signature_of("i64()");
    void *others[] = {NULL, state, (char *)new_closure(1) + 1};
    weft_fn code = NULL;
    for (int i = 0; i < 3; i++)
        assert_fails(weft_cfunction_tie(&code, signature, (weft_fn)read_value, others[i], 0),
                     WEFT_EINVAL, "object");
    assert_null(code);
}

/* Later passes put new objects at the addresses of dead ones whose slots are not yet freed. */
static void a_tied_cfunction_goes_with_its_object(void **state) {
    (void)state;
    static int64_t *kept[COUNT];
    int64_t live = stat_of("cfunction.live");
    for (int pass = 0; pass < 20; pass++) {
        for (int i = 0; i < COUNT; i++) {
            kept[i] = new_closure(pass * COUNT + i);
            weaks[i] = weft_gc_weak_new(kept[i]);
            codes[i] = tied_of("i64()", (weft_fn)read_value, kept[i], 0);
        }
        weft_gc_collect();
        for (int i = 0; i < COUNT; i++) {
            assert_ptr_equal(tied_of("i64()", (weft_fn)read_value, kept[i], 0), codes[i]);
            assert_int_equal(((reader *)codes[i])(), pass * COUNT + i);
        }
    }
    memset(kept, 0, sizeof kept);
    assert_in_range(survivors(), 0, STRAGGLERS);
    assert_in_range(stat_of("cfunction.live"), 0, live + STRAGGLERS);
}

static _Atomic int calls_from_finalizers;

static void call_own_cfunction(void *closure, void *code) {
    calls_from_finalizers += ((reader *)code)() == *(int64_t *)closure;
}

static void a_finalizer_can_still_call_it(void **state) {
    (void)state;
    int64_t live = stat_of("cfunction.live");
    for (int i = 0; i < COUNT; i++) {
        int64_t *closure = new_closure(i);
        weft_fn code = tied_of("i64()", (weft_fn)read_value, closure, 0);
        assert_ok(weft_gc_finalize(closure, call_own_cfunction, (void *)code));
    }
    collect();
    assert_in_range(calls_from_finalizers, COUNT - STRAGGLERS, COUNT);
    assert_in_range(stat_of("cfunction.live"), 0, live + STRAGGLERS);
}

static void tie_and_drop(void) {
    for (int i = 0; i < COUNT; i++)
        codes[i] = tied_of("i64()", (weft_fn)read_value, new_closure(i), 0);
}

static void call_all(void) {
    for (int i = 0; i < COUNT; i++) ((reader *)codes[i])();
}

static int call_after_freeing(void) {
    tie_and_drop();
    collect();
    call_all();
    return 0;
}

/* The task that runs finalizers also frees tied cfunctions, so none is freed meanwhile. */
static void call_from_finalizer(void *object, void *unused) {
    (void)object, (void)unused;
    tie_and_drop();
    weft_gc_collect();
    call_all();
}

static int call_before_freeing(void) {
    for (int i = 0; i < COUNT; i++)
        require(weft_gc_finalize(new_closure(i), call_from_finalizer, NULL) == 0);
    collect();
    return 0;
}

static void assert_reported(int (*fn)(void), const char *words) {
    outcome child = run_apart(fn);
    assert_true(WIFSIGNALED(child.status) && WTERMSIG(child.status) == SIGABRT);
    if (!strstr(child.errors, words)) fail_msg("the report is: %s", child.errors);
}

static void a_call_after_the_object_has_died_is_reported(void **state) {
    (void)state;
    assert_reported(call_before_freeing, "the object that it was tied to has died");
    assert_reported(call_after_freeing, "weft: call through a freed cfunction");
}

/* Collects while the slots around that one cannot be read. */
static void collect_without(weft_fn code) {
    size_t size = (size_t)getpagesize();
    void *page = (void *)(((uintptr_t)code + WEFT__BLOCK_SIZE) & -size);
    assert_int_equal(mprotect(page, size, PROT_NONE), 0);
    weft_gc_collect();
    assert_int_equal(mprotect(page, size, PROT_READ | PROT_WRITE), 0);
}

static void an_unused_block_is_not_scanned_until_it_is_used_again(void **state) {
    (void)state;
    enum { MANY = 20 * COUNT };
    static weft_fn many[MANY];
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < MANY; i++) {
            int64_t *closure = new_closure(i);
            if (i % (MANY / COUNT) == 0) weaks[i / (MANY / COUNT)] = weft_gc_weak_new(closure);
            many[i] = cfunction_of("i64()", (weft_fn)read_value, closure, 0);
        }
        assert_int_equal(survivors(), COUNT);
        for (int i = 0; i < MANY; i++) assert_ok(weft_cfunction_free(many[i]));
        collect_without(many[MANY / 2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_after_the_object_has_died_is_reported), /* first: it forks */
        cmocka_unit_test(a_context_is_a_root_until_it_is_freed),
        cmocka_unit_test(the_same_request_gives_the_same_pointer),
        cmocka_unit_test(only_a_collected_object_can_be_tied),
        cmocka_unit_test(a_tied_cfunction_goes_with_its_object),
        cmocka_unit_test(a_finalizer_can_still_call_it),
        cmocka_unit_test(an_unused_block_is_not_scanned_until_it_is_used_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
