/* Threads, and stacks that a program switches to. */
#include "base/util/sanitizer.h"
#include "tests/libgc/watch.h"
#include <poll.h>
#include <sys/resource.h>
#include <ucontext.h>

static void *alive, *other_alive;

/* Returns 1 if a list that only this thread holds stays whole, while it also frees and collects. */
static void *keep_a_list(void *unused) {
    (void)unused;
    enum { LENGTH = 2000 };
    sigset_t all;
    sigfillset(&all);
    GC_pthread_sigmask(SIG_SETMASK, &all, NULL);
    void **list = NULL;
    for (intptr_t number = 1; number <= LENGTH; number++) {
        void **link = GC_malloc(16 + number % 400);
        link[0] = list;
        link[1] = as_pointer(number);
        list = link;
        GC_free(GC_malloc(number % 50 ? number % 500 : 40000));
        if (number % 500 == 0) GC_gcollect();
    }
    intptr_t number = LENGTH;
    for (; list && list[1] == as_pointer(number); list = list[0]) number--;
    return as_pointer(number == 0);
}

static void threads_share_the_heap(void **state) {
    (void)state;
    pthread_t threads[4];
    for (int index = 0; index < 4; index++)
        assert_int_equal(GC_pthread_create(&threads[index], NULL, keep_a_list, NULL), 0);
    for (int index = 0; index < 4; index++) {
        void *whole;
        assert_int_equal(GC_pthread_join(threads[index], &whole), 0);
        assert_non_null(whole);
    }
}

static pthread_key_t ending;
static atomic_int ended;

/* In its second round, when the thread is no longer registered. */
static void note_end(void *first) {
    if (first == &ending) pthread_setspecific(ending, &ended);
    if (first != &ending) ended = GC_thread_is_registered() ? -1 : 1;
}

static void *hand_back(void *object) {
    pthread_setspecific(ending, &ending);
    GC_pthread_exit(object);
}

static void *start_with_an_object(void *thread) {
    GC_pthread_create(thread, NULL, hand_back, watch(&alive, GC_malloc(16)));
    return NULL;
}

static void the_argument_and_the_result_of_a_thread_are_roots(void **state) {
    (void)state;
    pthread_t thread;
    assert_int_equal(pthread_key_create(&ending, note_end), 0);
    without_trace(start_with_an_object, &thread);
    while (!ended) assert_true(survives(&alive));
    assert_true(ended == 1 && survives(&alive));
    assert_int_equal(GC_pthread_join(thread, NULL), 0);
    assert_false(survives(&alive));
}

static void *register_by_hand(void *unused) {
    (void)unused;
    struct GC_stack_base base;
    bool passed = GC_get_stack_base(&base) == GC_SUCCESS &&
                  (char *)base.mem_base > (char *)__builtin_frame_address(0);
    for (int round = 0; round < 2; round++)
        passed = passed && !GC_thread_is_registered() &&
                 GC_register_my_thread(&base) == GC_SUCCESS &&
                 GC_register_my_thread(&base) == GC_DUPLICATE && GC_malloc(16) &&
                 GC_unregister_my_thread() == GC_SUCCESS;
    return as_pointer(passed);
}

static void a_thread_registers_by_hand(void **state) {
    (void)state;
    pthread_t thread;
    void *passed;
    GC_allow_register_threads();
    assert_int_equal(pthread_create(&thread, NULL, register_by_hand, NULL), 0);
    pthread_join(thread, &passed);
    assert_non_null(passed);
}

static void *collect_and_write(void *descriptor) {
    for (int round = 0; round < 5; round++) GC_gcollect();
    return as_pointer(write(*(int *)descriptor, "", 1));
}

static void *await_input(void *descriptor) {
    return as_pointer(poll(&(struct pollfd){*(int *)descriptor, POLLIN}, 1, -1));
}

static void a_blocking_call_is_not_interrupted(void **state) {
    (void)state;
    int ends[2];
    pthread_t thread;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(GC_pthread_create(&thread, NULL, collect_and_write, &ends[1]), 0);
    assert_int_equal(GC_do_blocking(await_input, &ends[0]), 1);
    GC_pthread_join(thread, NULL);
}

/* ---- A fiber, in the manner of Crystal's. Its record is no root. ---- */

static struct fiber {
    char stack[256 << 10];
    ucontext_t context, caller;
    char *resting_at, *main_bottom;
    bool passed;
} * fiber;

static GC_callback *push_before;

static void push_resting_fiber(void) {
    if (fiber->resting_at) GC_push_all_eager(fiber->resting_at, fiber->stack + sizeof fiber->stack);
    push_before();
}

static void *collect(void *unused) {
    GC_gcollect();
    return unused;
}

/* The slot is on the real stack even under AddressSanitizer. */
WEFT__UNSANITIZED static void hold_an_object(void) {
    void *volatile slot = NULL;
    plant((void **)&slot, &alive);
    without_trace(collect, NULL);
    make_garbage(100000);
    fiber->passed = survives(&alive);
    fiber->resting_at = fiber->stack;
    GC_stackbottom = fiber->main_bottom;
    swapcontext(&fiber->context, &fiber->caller);
}

static void run_fiber(void (*fn)(void), bool named) {
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = sizeof fiber->stack};
    fiber->context.uc_link = &fiber->caller;
    makecontext(&fiber->context, fn, 0);
    fiber->main_bottom = GC_stackbottom;
    if (named) GC_stackbottom = fiber->stack + sizeof fiber->stack;
    swapcontext(&fiber->caller, &fiber->context);
}

static void a_fiber_is_scanned_running_and_resting(void **state) {
    (void)state;
    fiber = calloc(1, sizeof *fiber);
    push_before = GC_get_push_other_roots();
    GC_set_push_other_roots(push_resting_fiber);
    run_fiber(hold_an_object, true);
    assert_true(fiber->passed && survives(&alive));
    GC_set_push_other_roots(push_before);
    assert_false(survives(&alive));
    free(fiber);
}

WEFT__UNSANITIZED static void hold_another(void) {
    void *volatile slot = NULL;
    plant((void **)&slot, &other_alive);
    fiber->passed = survives(&other_alive);
}

static void a_stack_in_an_added_root_will_do(void **state) {
    (void)state;
    fiber = calloc(1, sizeof *fiber);
    GC_add_roots(fiber, fiber + 1);
    run_fiber(hold_another, false);
    assert_true(fiber->passed);
    GC_remove_roots(fiber, fiber + 1);
    free(fiber);
}

static volatile sig_atomic_t allocated;

static void allocate_much(int number) {
    (void)number;
    for (int count = 0; count < 40; count++) allocated += GC_malloc_atomic(1 << 20) != NULL;
}

static void a_handler_on_the_alternate_stack_allocates_without_collecting(void **state) {
    (void)state;
    GC_word before = GC_get_gc_no();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = allocate_much, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    assert_true(allocated == 40 && GC_get_gc_no() == before);
    allocate_much(0);
    assert_true(GC_get_gc_no() > before);
}

static void *planted;
static atomic_bool in_handler;
static void (*first_call)(void);
static volatile sig_atomic_t kept_in_handler;

static void *collect_during_the_handler(void *unused) {
    while (!in_handler) poll(NULL, 0, 1);
    GC_gcollect();
    return unused;
}

/* The stop signal is blocked here, so it shows when a collection is waiting for this thread. */
static void hold_an_object_in_a_handler(int number) {
    (void)number;
    void *volatile held = planted;
    planted = NULL;
    GC_word before = GC_get_gc_no();
    in_handler = true;
    for (sigset_t pending; sigpending(&pending) == 0 && !sigismember(&pending, SIGPWR);)
        poll(NULL, 0, 1);
    first_call();
    kept_in_handler = held && alive && GC_get_gc_no() == before;
}

static void expect_no_collection_in_a_handler(void (*call)(void)) {
    first_call = call;
    in_handler = false;
    plant(&planted, &alive);
    struct sigaction action = {.sa_handler = hold_an_object_in_a_handler, .sa_flags = SA_ONSTACK};
    sigaddset(&action.sa_mask, SIGPWR);
    sigaction(SIGUSR1, &action, NULL);
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, collect_during_the_handler, NULL), 0);
    raise(SIGUSR1);
    assert_int_equal(GC_pthread_join(thread, NULL), 0);
    assert_true(kept_in_handler);
}

static void allocate_large(void) { GC_malloc_atomic(1 << 16); }

static void a_handler_that_allocates_calls_off_a_waiting_collection(void **state) {
    (void)state;
    expect_no_collection_in_a_handler(allocate_large);
}

static void a_handler_that_disables_calls_off_a_waiting_collection(void **state) {
    (void)state;
    expect_no_collection_in_a_handler(GC_disable);
    GC_enable();
}

static int use_an_unknown_stack(void) {
    fiber = calloc(1, sizeof *fiber);
    run_fiber(GC_gcollect, false);
    return 0;
}

static atomic_int starts, pushes;
static atomic_bool has_disabled;

/* Gives the other thread time to get in between, if it can. */
static void note_start(void) {
    starts++;
    for (int round = 0; round < 50 && !has_disabled; round++) poll(NULL, 0, 1);
}

static void note_push(void) { pushes++; }

static void *disable_after_the_start(void *unused) {
    while (starts == 0) poll(NULL, 0, 1);
    GC_disable();
    has_disabled = true;
    return unused;
}

/* With -Dpreview_mt, Crystal takes a lock in the first callback and releases it in the second. */
static void a_collection_that_has_started_outlasts_disabling(void **state) {
    (void)state;
    GC_callback *push = GC_get_push_other_roots();
    GC_set_start_callback(note_start);
    GC_set_push_other_roots(note_push);
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, disable_after_the_start, NULL), 0);
    GC_gcollect();
    assert_int_equal(GC_pthread_join(thread, NULL), 0);
    GC_enable();
    GC_set_start_callback(NULL);
    GC_set_push_other_roots(push);
    assert_int_equal(starts, 1);
    assert_int_equal(pushes, 1);
}

static int collect_in_the_child(void) {
    void **volatile held = GC_malloc(16);
    *held = watch(&alive, GC_malloc(16));
    make_garbage(100000);
    require(survives(&alive) && *held);
    return 0;
}

static void a_child_collects_but_not_on_an_unknown_stack(void **state) {
    (void)state;
    assert_passes_apart(collect_in_the_child);
    outcome result = run_apart(use_an_unknown_stack);
    assert_true(result.status != 0 && strstr(result.errors, "GC_stackbottom"));
}

static void *await_cancellation(void *unused) {
    for (;; sched_yield()) pthread_testcancel();
    return unused;
}

static void a_thread_is_canceled(void **state) {
    (void)state;
    pthread_t thread;
    void *result = NULL;
    assert_int_equal(GC_pthread_create(&thread, NULL, await_cancellation, NULL), 0);
    assert_true(GC_pthread_cancel(thread) == 0 && GC_pthread_join(thread, &result) == 0);
    assert_ptr_equal(result, PTHREAD_CANCELED);
    GC_gcollect();
}

__attribute__((noinline)) static int allocate_below(int bytes) {
    enum { FRAME = 16 << 10 };
    volatile char *frame = __builtin_alloca(FRAME);
    *frame = 0;
    return (bytes > 0 ? allocate_below(bytes - FRAME) : !GC_malloc(1 << 16)) + *frame;
}

static int raise_the_limit_and_recurse(void) {
    struct rlimit limit;
    require(getrlimit(RLIMIT_STACK, &limit) == 0);
    limit.rlim_cur = 32 << 20;
    return setrlimit(RLIMIT_STACK, &limit) == 0 ? allocate_below(12 << 20) : 0;
}

static void the_main_stack_grows_with_its_limit(void **state) {
    (void)state;
    if (EMULATED) skip(); /* QEMU's stack never grows */
    assert_passes_apart(raise_the_limit_and_recurse);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_collects_but_not_on_an_unknown_stack),
        cmocka_unit_test(the_main_stack_grows_with_its_limit),
        cmocka_unit_test(threads_share_the_heap),
        cmocka_unit_test(the_argument_and_the_result_of_a_thread_are_roots),
        cmocka_unit_test(a_thread_registers_by_hand),
        cmocka_unit_test(a_thread_is_canceled),
        cmocka_unit_test(a_blocking_call_is_not_interrupted),
        cmocka_unit_test(a_collection_that_has_started_outlasts_disabling),
        cmocka_unit_test(a_fiber_is_scanned_running_and_resting),
        cmocka_unit_test(a_stack_in_an_added_root_will_do),
        cmocka_unit_test(a_handler_on_the_alternate_stack_allocates_without_collecting),
        cmocka_unit_test(a_handler_that_allocates_calls_off_a_waiting_collection),
        cmocka_unit_test(a_handler_that_disables_calls_off_a_waiting_collection),
    };
    GC_init();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
