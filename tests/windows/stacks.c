/* What Windows itself must know about tasks' stacks and about cfunctions' code. */
#include "tests/support.h"
#include <windows.h>

static size_t committed_below(const void *address) {
    MEMORY_BASIC_INFORMATION region;
    VirtualQuery(address, &region, sizeof region);
    size_t total = 0;
    for (const char *at = region.AllocationBase; at < (const char *)address;
         at += region.RegionSize) {
        VirtualQuery(at, &region, sizeof region);
        if (region.State == MEM_COMMIT) total += region.RegionSize;
    }
    return total;
}

__attribute__((noinline)) static void use_stack(void) {
    volatile char frame[200 << 10];
    frame[0] = frame[sizeof frame - 1] = 1;
}

/* The system's unwinder checks each frame against the thread's bounds. */
static bool is_known_to_system(void) {
    ULONG_PTR low, high;
    void *own_low, *own_high, *frames[8];
    GetCurrentThreadStackLimits(&low, &high);
    return weft_stack_bounds(&own_low, &own_high) == 0 && high == (ULONG_PTR)own_high &&
           low <= (ULONG_PTR)own_low && RtlCaptureStackBackTrace(0, 8, frames, NULL) >= 2 &&
           !IsBadReadPtr(frames, 1) && IsBadReadPtr(as_pointer(8), 1);
}

static weft_semaphore has_grown, may_go_on;
static void *_Atomic on_stack;

static void *grow_wait_and_grow(void *unused) {
    on_stack = __builtin_frame_address(0);
    bool is_right = is_known_to_system() && committed_below(on_stack) < 100 << 10;
    use_stack();
    is_right &= committed_below(on_stack) > 200 << 10;
    weft_semaphore_release(&has_grown, 1);
    weft_semaphore_acquire(&may_go_on);
    use_stack();
    return is_right && is_known_to_system() ? unused : "wrong";
}

static void a_stack_is_committed_as_it_grows_and_shrinks_while_it_waits(void **state) {
    (void)state;
    weft_task *task;
    void *result;
    assert_ok(weft_spawn(&task, grow_wait_and_grow, NULL));
    assert_ok(weft_semaphore_acquire(&has_grown));
    while (committed_below(on_stack) > 32 << 10) weft_sleep(10 * MILLISECOND);
    weft_semaphore_release(&may_go_on, 1);
    assert_ok(weft_wait(task, &result));
    assert_null(result);
    assert_true(is_known_to_system());
}

static void *keep_vector(void *number) {
    register uintptr_t kept __asm__("xmm11") = (uintptr_t)number;
    for (int round = 0; round < 10; round++) {
        __asm__ volatile("" : "+x"(kept));
        weft_yield();
        __asm__ volatile("" : "+x"(kept));
    }
    return (void *)kept;
}

static void a_switch_preserves_vector_registers(void **state) {
    (void)state;
    weft_task *tasks[20];
    for (intptr_t index = 0; index < 20; index++)
        assert_ok(weft_spawn(&tasks[index], keep_vector, as_pointer(index)));
    for (intptr_t index = 0; index < 20; index++) {
        void *result;
        assert_ok(weft_wait(tasks[index], &result));
        assert_int_equal(result, index);
    }
}

static int count_frames(void *unused) {
    (void)unused;
    return RtlCaptureStackBackTrace(0, 60, (void *[60]){0}, NULL);
}

static void a_cfunction_can_be_unwound_and_is_never_writable(void **state) {
    (void)state;
    const weft_signature *signature;
    weft_fn code;
    assert_ok(weft_signature_parse(&signature, "i32()"));
    assert_ok(weft_cfunction_new(&code, signature, (weft_fn)count_frames, NULL, 0));
    int (*volatile directly)(void *) = count_frames;
    assert_true(((int (*)(void))code)() >= directly(NULL) + 3);
    MEMORY_BASIC_INFORMATION region;
    VirtualQuery((void *)code, &region, sizeof region);
    assert_int_equal(region.Protect, PAGE_EXECUTE_READ);
    assert_ok(weft_cfunction_free(code));
}

static atomic_bool is_in_guard, may_leave_guard;

/* The frame is too small for a stack probe, and is touched only after the wait. */
__attribute__((noinline)) static int wait_in_guard(void) {
    volatile char frame[3000];
    is_in_guard = true;
    while (!may_leave_guard) {
    }
    return frame[0] = 0;
}

static void *descend_to_guard(void *unused) {
    volatile char frame[200];
    frame[0] = 0;
    uintptr_t limit; /* the top of the guard page, from the thread's environment block */
    __asm__ volatile("movq %%gs:0x10, %0" : "=r"(limit));
    if ((uintptr_t)frame - limit > 1500)
        descend_to_guard(unused);
    else
        wait_in_guard();
    return as_pointer(frame[0]);
}

static void a_stack_pointer_in_the_guard_page_is_scanned_from_above_it(void **state) {
    (void)state;
    weft_task *task;
    assert_non_null(weft_gc_alloc(1));
    assert_ok(weft_spawn(&task, descend_to_guard, NULL));
    while (!is_in_guard) assert_ok(weft_sleep(MILLISECOND));
    int64_t before = stat_of("gc.collections");
    weft_gc_collect();
    may_leave_guard = true;
    assert_ok(weft_wait(task, NULL));
    assert_true(stat_of("gc.collections") > before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_is_committed_as_it_grows_and_shrinks_while_it_waits),
        cmocka_unit_test(a_switch_preserves_vector_registers),
        cmocka_unit_test(a_cfunction_can_be_unwound_and_is_never_writable),
        cmocka_unit_test(a_stack_pointer_in_the_guard_page_is_scanned_from_above_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
