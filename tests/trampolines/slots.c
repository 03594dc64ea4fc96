/* The allocator and its memory. These use only raw cfunctions, so Weft starts no thread, and a test
 * can do in a child process what would spoil this one. */
#include "helpers.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { SET_MDWE = 65, GET_MDWE = 66 }; /* PR_SET_MDWE and PR_GET_MDWE, which older headers lack */

typedef int64_t adder(int64_t);

/* It is not kept in a variable, since on Windows a child has none of its parent's heap. */
static const weft_signature *unary(void) {
    const weft_signature *signature = NULL;
    weft_signature_parse(&signature, "i64(i64)");
    return signature;
}

static int64_t add(int64_t value, void *context) { return value + (intptr_t)context; }

static int try_adder(weft_fn *code, intptr_t amount) {
    return weft_cfunction_new(code, unary(), (weft_fn)add, (void *)amount, WEFT_CFUNCTION_RAW);
}

static weft_fn new_adder(intptr_t amount) {
    weft_fn code = NULL;
    assert_ok(try_adder(&code, amount));
    return code;
}

/* Uses more slots than there are, so that a block must be added. Gives Weft's error, or 1 for a
 * wrong sum. */
static int outgrow(void) {
    for (int64_t i = stat_of("cfunction.slots"); i >= 0; i--) {
        weft_fn code;
        int error = try_adder(&code, i);
        if (error) return error;
        if (((adder *)code)(1) != i + 1) return 1;
    }
    return 0;
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    weft_fn code = NULL, target = (weft_fn)add;
    assert_fails(weft_cfunction_new(NULL, unary(), target, NULL, 0), WEFT_EINVAL, "a place");
    assert_fails(weft_cfunction_new(&code, NULL, target, NULL, 0), WEFT_EINVAL, "a signature");
    assert_fails(weft_cfunction_new(&code, unary(), NULL, NULL, 0), WEFT_EINVAL, "a target");
    assert_fails(weft_cfunction_new(&code, unary(), target, NULL, 4), WEFT_EINVAL, "flags 0x4");
    assert_null(code);
}

static void only_a_live_cfunction_can_be_freed(void **state) {
    (void)state;
    weft_fn code = new_adder(1);
    uintptr_t address = (uintptr_t)code;
    const uintptr_t foreign[] = {0,           UINTPTR_MAX,     (uintptr_t)add,     (uintptr_t)&code,
                                 address + 1, address + 65536, address + (1 << 20)};
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++)
        assert_fails(weft_cfunction_free((weft_fn)foreign[i]), WEFT_EINVAL, "not a cfunction");
    assert_int_equal(((adder *)code)(1), 2);
    assert_ok(weft_cfunction_free(code));
    assert_fails(weft_cfunction_free(code), WEFT_EINVAL, "already been freed");
    assert_ptr_not_equal(new_adder(1), new_adder(2));
}

static int call_after_free(void) {
    weft_fn code = new_adder(1);
    weft_cfunction_free(code);
    return (int)((adder *)code)(1);
}

static void a_call_through_a_freed_slot_is_reported(void **state) {
    (void)state;
    outcome child = run_apart(call_after_free);
    assert_true(WIFSIGNALED(child.status) && WTERMSIG(child.status) == SIGABRT);
    assert_non_null(strstr(child.errors, "weft: call through a freed cfunction"));
    char target[64];
    snprintf(target, sizeof target, "whose target was %p", (void *)add);
    assert_non_null(strstr(child.errors, target));
}

static weft_fn inherited;

static int replace_inherited(void) {
    if (((adder *)inherited)(1) != 8 || weft_cfunction_free(inherited)) return 1;
    return outgrow();
}

static void a_forked_child_has_slots_of_its_own(void **state) {
    (void)state;
    inherited = new_adder(7);
    assert_passes_apart(replace_inherited);
    assert_int_equal(((adder *)inherited)(1), 8);
    assert_ok(weft_cfunction_free(inherited));
}

static int grow_after_reusing_descriptors(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    for (int descriptor = 3; descriptor < 100; descriptor++) dup2(zeros, descriptor);
    return outgrow();
}

static void the_host_may_close_every_descriptor(void **state) {
    (void)state;
    assert_passes_apart(grow_after_reusing_descriptors);
}

static int grow_without_descriptors(void) {
    closefrom(3);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    if (outgrow() != WEFT_ENOMEM || !strstr(weft_last_error(), strerror(EMFILE))) return 1;
    setrlimit(RLIMIT_NOFILE, &limit);
    return outgrow();
}

static void running_out_is_an_error_that_passes(void **state) {
    (void)state;
    assert_passes_apart(grow_without_descriptors);
}

static int grow_under_mdwe(void) { return prctl(SET_MDWE, 1L, 0L, 0L, 0L) || outgrow(); }

static void it_works_where_memory_cannot_be_made_executable(void **state) {
    (void)state;
    if (prctl(GET_MDWE, 0L, 0L, 0L, 0L) < 0) skip(); /* before Linux 6.3 */
    assert_passes_apart(grow_under_mdwe);
}

static void *use_one(void *unused) {
    weft_fn code;
    return try_adder(&code, 1) || weft_cfunction_free(code) ? "failed" : unused;
}

static void a_thread_returns_its_slots_as_it_exits(void **state) {
    (void)state;
    int64_t slots = stat_of("cfunction.slots");
    for (int i = 0; i < 200; i++) {
        pthread_t thread;
        void *failed = NULL;
        assert_int_equal(pthread_create(&thread, NULL, use_one, NULL), 0);
        pthread_join(thread, &failed);
        assert_null(failed);
    }
    assert_int_equal(stat_of("cfunction.slots"), slots);
}

static void many_live_at_once_and_their_slots_are_reused(void **state) {
    (void)state;
    enum { COUNT = 200000 };
    static weft_fn codes[COUNT];
    int64_t live = stat_of("cfunction.live");
    for (int pass = 0; pass < 3; pass++) {
        for (int i = 0; i < COUNT; i++) codes[i] = new_adder(i);
        assert_int_equal(stat_of("cfunction.live"), live + COUNT);
        for (int i = 0; i < COUNT; i++) assert_int_equal(((adder *)codes[i])(pass), i + pass);
        for (int i = 0; i < COUNT; i++) assert_ok(weft_cfunction_free(codes[i]));
    }
    assert_int_equal(stat_of("cfunction.live"), live);
    assert_in_range(stat_of("cfunction.slots"), COUNT, COUNT + 4096);
}

static void code_is_never_writable(void **state) {
    (void)state;
    FILE *maps = fopen("/proc/self/maps", "r");
    int blocks = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        const char *rights = strchr(line, ' ') + 1;
        if (rights[1] == 'w' && rights[2] == 'x') fail_msg("%s", line);
        if (!strstr(line, "memfd:weft-code")) continue;
        assert_memory_equal(rights, "r-xp", 4);
        blocks++;
    }
    fclose(maps);
    assert_int_equal(blocks, stat_of("cfunction.slots") / 2048);

    int sealed = 0;
    for (int descriptor = 0; descriptor < 100; descriptor++) {
        char path[64], name[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        if (readlink(path, name, sizeof name - 1) < 0 || !strstr(name, "weft-code")) continue;
        assert_int_equal(pwrite(descriptor, "", 1, 0), -1);
        sealed++;
    }
    assert_int_equal(sealed, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(only_a_live_cfunction_can_be_freed),
        cmocka_unit_test(a_call_through_a_freed_slot_is_reported),
        cmocka_unit_test(a_forked_child_has_slots_of_its_own),
        cmocka_unit_test(the_host_may_close_every_descriptor),
        cmocka_unit_test(running_out_is_an_error_that_passes),
        cmocka_unit_test(it_works_where_memory_cannot_be_made_executable),
        cmocka_unit_test(a_thread_returns_its_slots_as_it_exits),
        cmocka_unit_test(many_live_at_once_and_their_slots_are_reused),
        cmocka_unit_test(code_is_never_writable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
