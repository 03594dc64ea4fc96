/* Settings, counters and errors. */
#include "base/runtime/subsystem.h"
#include "tests/support.h"
#include <errno.h>

static const weft__setting_word words[] = {{"auto", 0}, {0}};
static weft__setting size = {"test_size", WEFT__SETTING_SIZE, 1, UINT64_C(1) << 50, words};
static weft__setting bits = {"test_bits", WEFT__SETTING_BITS};
static int paths_accepted;
static int accept_path(const char *path) {
    if (path && *path == '/') return weft_fail(WEFT_EIO, "it cannot be written");
    paths_accepted++;
    return 0;
}
static weft__setting file = {"test_file", WEFT__SETTING_PATH, .accept_path = accept_path};
static weft__setting *const settings[] = {&size, &bits, &file, NULL};
static weft__subsystem part = {"test part", settings};

static void assert_reads(const char *text, uint64_t value) {
    assert_ok(weft_configure("test_size", text));
    assert_int_equal(size.value, value);
}

static void sizes_are_read_as_people_type_them(void **state) {
    (void)state;
    assert_reads("4096", 4096);
    assert_reads("010", 10);
    assert_reads("512M", 512 << 20);
    assert_reads(" 512 mb\r\n", 512 << 20);
    assert_reads("64KiB", 64 << 10);
    assert_reads("1.5g", 3 << 29);
    assert_reads("2T", UINT64_C(2) << 40);
    assert_reads("Auto ", 0);
    assert_ok(weft_configure("TEST_BITS", "0XFFFFffffFFFFffff"));
    assert_int_equal(bits.value, UINT64_MAX);
}

static void a_bad_value_is_named_and_changes_nothing(void **state) {
    (void)state;
    assert_reads("7", 7);
    const char *bad[] = {
        "", "-1", "0", "1.5", "1,5G", "12X", "1 2", "99999999999T", "99999999999999999999", "%s"};
    for (size_t index = 0; index < sizeof bad / sizeof *bad; index++) {
        assert_fails(weft_configure("test_size", bad[index]), WEFT_EINVAL, "test_size");
        assert_non_null(strstr(weft_last_error(), bad[index]));
        assert_int_equal(size.value, 7);
    }
    assert_fails(weft_configure("log", "loud"), WEFT_EINVAL, "off, warning, info or debug");
    assert_fails(weft_configure("thread", "2"), WEFT_EINVAL, "\"thread\"");
    assert_fails(weft_configure(NULL, "2"), WEFT_EINVAL, "name");
    int64_t value;
    assert_fails(weft_stat("gc.nothing", &value), WEFT_EINVAL, "gc.nothing");
}

static void a_fixed_setting_is_busy_while_its_part_runs(void **state) {
    (void)state;
    assert_reads("1K", 1024);
    assert_ok(weft__subsystem_start(&part));
    assert_fails(weft_configure("test_size", "2K"), WEFT_EBUSY, "test part");
    assert_reads("1024", 1024);
    assert_ok(weft_shutdown());
    assert_reads("2K", 2048);
}

static int find_error(const weft_setting *setting, void *wanted) {
    return setting->error && strstr(setting->error, wanted);
}

static void a_path_is_told_without_being_taken(void **state) {
    (void)state;
    setenv("WEFT_TEST_FILE", "/no such folder/a", 1);
    assert_true(weft_settings_visit(find_error, "cannot be written: No such file"));
    setenv("WEFT_TEST_FILE", ".", 1);
    assert_true(weft_settings_visit(find_error, "cannot be written: Is a directory"));
    setenv("WEFT_TEST_FILE", "a", 1);
    assert_false(weft_settings_visit(find_error, ""));
    assert_ok(weft_configure_default("test_file", "b"));
    assert_int_equal(paths_accepted, 0);
}

static void a_path_keeps_its_case_and_may_be_refused(void **state) {
    (void)state;
    setenv("WEFT_TEST_FILE", " My Trace.JSON\r\n", 1);
    assert_ok(weft__subsystem_start(&part));
    assert_string_equal(file.path, "My Trace.JSON");
    assert_ok(weft_configure("test_file", "My Trace.JSON"));
    assert_int_equal(paths_accepted, 1);
    assert_fails(weft_configure("test_file", "/a"), WEFT_EIO, "test_file is \"/a\": it cannot");
    assert_string_equal(file.path, "My Trace.JSON");
    assert_ok(weft_configure("test_file", "OFF"));
    assert_null(file.path);
    assert_int_equal(paths_accepted, 2);
    assert_ok(weft_shutdown());
}

static void a_cause_may_quote_the_last_one(void **state) {
    (void)state;
    assert_int_equal(weft_fail(WEFT_EIO, "disk %d", 3), WEFT_EIO);
    assert_int_equal(weft_fail(7, "saving: %s", weft_last_error()), 7);
    assert_string_equal(weft_last_error(), "saving: disk 3");
    assert_string_equal(weft_strerror(WEFT_ERRNO(ENOENT)), strerror(ENOENT));
    for (int code = WEFT_ENONAME; code < 0; code++)
        assert_string_not_equal(weft_strerror(code), weft_strerror(99));
}

int main(void) {
    weft__subsystem_register(&part);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(a_bad_value_is_named_and_changes_nothing),
        cmocka_unit_test(a_fixed_setting_is_busy_while_its_part_runs),
        cmocka_unit_test(a_path_is_told_without_being_taken),
        cmocka_unit_test(a_path_keeps_its_case_and_may_be_refused),
        cmocka_unit_test(a_cause_may_quote_the_last_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
