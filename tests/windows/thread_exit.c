/* Calls from a thread that is exiting. The program's callback runs after weft.dll's, as the
 * destructors of its C++ thread-locals do, and both hold the loader's lock. */
#include "tests/support.h"
#include <windows.h>

static void (*_Atomic last_act)(void);
static _Atomic DWORD exiting;

static void NTAPI on_thread_event(void *module, DWORD event, void *unused) {
    (void)module, (void)unused;
    if (event == DLL_THREAD_DETACH && GetCurrentThreadId() == exiting) last_act();
}

__attribute__((used, section(".CRT$XLF"))) static const PIMAGE_TLS_CALLBACK callback =
    on_thread_event;

static DWORD WINAPI attach_and_exit(void *unused) {
    (void)unused;
    exiting = GetCurrentThreadId();
    return weft_thread_attach();
}

static void run_at_thread_exit(void (*fn)(void)) {
    last_act = fn;
    HANDLE thread = CreateThread(NULL, 0, attach_and_exit, NULL, 0, NULL);
    assert_int_equal(WaitForSingleObject(thread, INFINITE), WAIT_OBJECT_0);
    exiting = 0;
    CloseHandle(thread);
}

static weft_chan *farewells;
static int errors[2], ends[2];

static void say_farewell(void *value) { weft_chan_send(farewells, value); }

static void attach_again(void) {
    static weft_local local = {say_farewell};
    errors[0] = weft_local_set(&local, weft_gc_alloc(1));
}

static void a_thread_that_attaches_again_is_detached(void **state) {
    (void)state;
    assert_ok(weft_chan_new(&farewells, 1));
    for (int round = 0; round < 20; round++) {
        run_at_thread_exit(attach_again);
        assert_ok(errors[0]);
        weft_gc_collect();
        void *value;
        assert_ok(weft_chan_recv(farewells, &value));
        assert_non_null(value);
    }
    weft_chan_free(farewells);
}

static void print_farewell(void) { errors[0] = weft_print(ends[1], "farewell"); }

static void it_can_write_to_a_pipe(void **state) {
    (void)state;
    assert_int_equal(pipe(ends), 0);
    run_at_thread_exit(print_farewell);
    assert_ok(errors[0]);
    char text[16] = "";
    assert_ok(weft_read(ends[0], text, sizeof text - 1, &(size_t){0}));
    assert_string_equal(text, "farewell\n");
}

static void shut_down(void) { errors[0] = weft_shutdown(); }
static void start_up(void) { errors[1] = weft_init(); }

static void it_is_refused_what_would_wait_for_a_thread(void **state) {
    (void)state;
    assert_ok(weft_init());
    run_at_thread_exit(shut_down);
    assert_int_equal(errors[0], WEFT_EBUSY);
    assert_ok(weft_shutdown());
    run_at_thread_exit(start_up);
    assert_int_equal(errors[1], WEFT_EBUSY);
    assert_ok(weft_init());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_that_attaches_again_is_detached),
        cmocka_unit_test(it_can_write_to_a_pipe),
        cmocka_unit_test(it_is_refused_what_would_wait_for_a_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
