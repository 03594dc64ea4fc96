/* The bounds of stacks, and stacks that the host switches to by itself. */
#include "base/util/sanitizer.h"
#include "stress_tests/support/context.h"
#include "tests/gc/probes.h"
#include <sys/mman.h>

enum { KIB = 1 << 10, FIBER_SIZE = 256 * KIB };

/* Uses all but a margin of the stack, and returns its size in KiB, or 0 if the bounds are wrong. */
static void *measure(void *unused) {
    (void)unused;
    char *low, *high, *here = __builtin_frame_address(0);
    if (weft_stack_bounds((void **)&low, (void **)&high) != 0 || here <= low || here > high)
        return NULL;
    volatile char *deepest = __builtin_alloca(here - low - 32 * KIB);
    *deepest = 1;
    return as_pointer((high - low) / KIB);
}

static int measure_in_body(int64_t begin, int64_t end, void *sizes) {
    (void)end;
    ((void **)sizes)[begin] = measure(NULL);
    return 0;
}

static void each_kind_of_stack_has_its_bounds(void **state) {
    (void)state;
    assert_ok(weft_configure("coroutine_stack_size", "512K"));
    assert_ok(weft_configure("job_stack_size", "1M"));
    assert_ok(weft_configure("threads", "2"));
    void *size = NULL, *sizes[2], *own = measure(NULL);
    assert_non_null(own);
    weft_task *task;
    assert_ok(weft_spawn(&task, measure, NULL));
    assert_ok(weft_wait(task, &size));
    assert_int_equal(size, 256);
    assert_ok(weft_coroutine_resume(weft_coroutine_new(measure, NULL), &size));
    assert_int_equal(size, 512);
    weft_loop_options options = {sizeof options, WEFT_SCHEDULE_STATIC};
    assert_ok(weft_for_with(0, 2, measure_in_body, sizes, &options));
    assert_true(sizes[0] == own && (sizes[1] == own || sizes[1] == as_pointer(1024)));
    pthread_t thread;
    pthread_create(&thread, NULL, measure, NULL);
    pthread_join(thread, &size);
    assert_non_null(size);
}

/* ---- A fiber of the host's. Its records are on the heap, so they are no roots. ---- */

typedef struct fiber {
    ucontext_t context, caller;
    char *low;
    void *pointer;
    int passed;
} fiber;

static fiber *current;
static weft_gc_weak *watched;

static void start_fiber(void (*fn)(void)) {
    getcontext(&current->context);
    current->context.uc_stack = (stack_t){.ss_sp = current->low, .ss_size = FIBER_SIZE};
    current->context.uc_link = &current->caller;
    makecontext(&current->context, fn, 0);
    swapcontext(&current->caller, &current->context);
}

static int make_fiber(void **state) {
    (void)state;
    current = calloc(1, sizeof *current);
    current->low =
        mmap(NULL, FIBER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return 0;
}

static int free_fiber(void **state) {
    (void)state;
    munmap(current->low, FIBER_SIZE);
    free(current);
    return 0;
}

__attribute__((noinline)) static void leave_fiber(void) {
    current->pointer = __builtin_frame_address(0);
    swapcontext(&current->context, &current->caller);
}

/* The slot is on the real stack even under AddressSanitizer. */
WEFT__UNSANITIZED static void hold_an_object(void) {
    void *volatile slot = NULL;
    watched = plant_with((void *)&slot, store_plainly);
    current->pointer = current->low + FIBER_SIZE; /* stale, as it is while a fiber runs */
    current->passed = survives_collection(watched) && weft_sleep(1000) == 0 && weft_gc_alloc(16);
    current->passed += measure(NULL) == as_pointer(FIBER_SIZE / KIB);
    leave_fiber();
    slot = NULL;
}

static void *run_holder(void *unused) {
    start_fiber(hold_an_object);
    return unused;
}

static void check_registered(void *const *pointer, bool on_task) {
    assert_ok(weft_stack_add(current->low, FIBER_SIZE, pointer));
    weft_task *task;
    if (on_task) assert_ok(weft_spawn(&task, run_holder, NULL) || weft_wait(task, NULL));
    if (!on_task) run_holder(NULL);
    assert_int_equal(current->passed, 2);
    assert_true(survives_collection(watched));
    assert_ok(weft_stack_remove(current->low));
    assert_false(survives_collection(watched));
}

static void a_registered_stack_is_a_root(void **state) {
    (void)state;
    check_registered(&current->pointer, false);
    check_registered(NULL, false);
    check_registered(&current->pointer, true);
}

static void *collect_while_it_waits(void *done) {
    weft_gc_collect();
    weft_chan_close(done);
    return NULL;
}

WEFT__UNSANITIZED static void wait_with_an_object(void) {
    void *volatile slot = NULL;
    watched = plant_with((void *)&slot, store_plainly);
    current->pointer = current->low + FIBER_SIZE;
    weft_chan *done;
    weft_chan_new(&done, 0);
    weft_spawn(NULL, collect_while_it_waits, done);
    current->passed = weft_chan_recv(done, &(void *){0}) == WEFT_ECLOSED && is_alive(watched);
    weft_chan_free(done);
}

static void *run_waiter(void *unused) {
    start_fiber(wait_with_an_object);
    return unused;
}

static void a_task_may_rest_on_one(void **state) {
    (void)state;
    assert_ok(weft_configure("threads", "1"));
    assert_ok(weft_stack_add(current->low, FIBER_SIZE, &current->pointer));
    weft_task *task;
    assert_ok(weft_spawn(&task, run_waiter, NULL) || weft_wait(task, NULL));
    assert_true(current->passed);
    assert_ok(weft_stack_remove(current->low));
}

static void allocate_and_sleep(void) {
    current->passed = weft_gc_alloc(16) && weft_sleep(1000) == 0;
}

static void *run_followed(void *unused) {
    void *high = current->low + FIBER_SIZE;
    weft_stack_follow(&high);
    start_fiber(allocate_and_sleep);
    weft_stack_follow(NULL);
    return unused;
}

static void a_coroutine_may_switch_to_a_followed_one(void **state) {
    (void)state;
    assert_ok(weft_coroutine_resume(weft_coroutine_new(run_followed, NULL), NULL));
    assert_true(current->passed);
}

static void be_refused(void) {
    void *low, *high;
    current->passed = weft_stack_bounds(&low, &high) == WEFT_ENOTSUP && !weft_gc_alloc(1 << 20) &&
                      strstr(weft_last_error(), "weft_stack_add");
}

static void misuse_is_refused(void **state) {
    (void)state;
    start_fiber(be_refused);
    assert_true(current->passed);
    assert_fails(weft_stack_add(current->low, 0, NULL), WEFT_EINVAL, "not a stack");
    assert_ok(weft_stack_add(current->low, 8 * KIB, NULL));
    assert_ok(weft_stack_add(current->low + 8 * KIB, KIB, NULL));
    assert_fails(weft_stack_add(current->low + KIB, KIB, NULL), WEFT_EINVAL, "overlaps");
    assert_fails(weft_stack_remove(current->low + KIB), WEFT_EINVAL, "no stack");
    assert_ok(weft_stack_remove(current->low));
    assert_ok(weft_stack_remove(current->low + 8 * KIB));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_stack_has_its_bounds),
        cmocka_unit_test_setup_teardown(a_registered_stack_is_a_root, make_fiber, free_fiber),
        cmocka_unit_test_setup_teardown(a_task_may_rest_on_one, make_fiber, free_fiber),
        cmocka_unit_test_setup_teardown(a_coroutine_may_switch_to_a_followed_one, make_fiber,
                                        free_fiber),
        cmocka_unit_test_setup_teardown(misuse_is_refused, make_fiber, free_fiber),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
