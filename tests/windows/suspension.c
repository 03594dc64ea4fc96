/* Threads that only call the system reach no safepoint, so a collection must suspend them. */
#include "tests/support.h"
#include <windows.h>

typedef void system_call(void);

enum { CALLERS = 2, COLLECTIONS = 50 };

static atomic_int callers;
static atomic_bool may_stop;

static void *keep_calling(void *call) {
    callers++;
    while (!may_stop) ((system_call *)call)();
    return NULL;
}

/* Collects while two tasks repeat those calls. It hangs if a task cannot be stopped. */
static void collect_during(system_call *first, system_call *second) {
    system_call *calls[CALLERS] = {first, second};
    weft_task *tasks[CALLERS];
    callers = 0;
    may_stop = false;
    for (int index = 0; index < CALLERS; index++)
        assert_ok(weft_spawn(&tasks[index], keep_calling, (void *)calls[index]));
    while (callers < CALLERS) assert_ok(weft_sleep(MILLISECOND));
    int64_t before = stat_of("gc.collections");
    for (int round = 0; round < COLLECTIONS; round++) weft_gc_collect();
    may_stop = true;
    for (int index = 0; index < CALLERS; index++) assert_ok(weft_wait(tasks[index], NULL));
    assert_true(stat_of("gc.collections") >= before + COLLECTIONS);
}

static void use_heap(void) { HeapFree(GetProcessHeap(), 0, HeapAlloc(GetProcessHeap(), 0, 100)); }

static void a_pause_does_not_need_the_lock_of_the_systems_heap(void **state) {
    (void)state;
    collect_during(use_heap, use_heap);
}

static void compare_memory(void) {
    static char zeros[1 << 20];
    RtlCompareMemory(zeros, zeros + 1, sizeof zeros - 1);
}

static void threads_that_hardly_leave_ntdll_are_stopped(void **state) {
    (void)state;
    collect_during(compare_memory, compare_memory);
}

/* The search holds the PEB lock, which the suspender tries to take too. */
static void search_environment(void) { GetEnvironmentVariableW(L"NO_SUCH_VARIABLE", NULL, 0); }

static void threads_that_keep_taking_the_peb_lock_are_stopped(void **state) {
    (void)state;
    collect_during(search_environment, search_environment);
}

static void allocate_under_heap_lock(void) {
    HeapLock(GetProcessHeap());
    for (int count = 0; count < 100; count++) weft_gc_alloc(100);
    HeapUnlock(GetProcessHeap());
}

/* The copy is made under the PEB lock, and waits for the heap's lock. */
static void copy_environment(void) { FreeEnvironmentStringsW(GetEnvironmentStringsW()); }

static void a_collection_does_not_wait_for_the_peb_lock(void **state) {
    (void)state;
    collect_during(allocate_under_heap_lock, copy_environment);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_does_not_need_the_lock_of_the_systems_heap),
        cmocka_unit_test(threads_that_hardly_leave_ntdll_are_stopped),
        cmocka_unit_test(threads_that_keep_taking_the_peb_lock_are_stopped),
        cmocka_unit_test(a_collection_does_not_wait_for_the_peb_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
