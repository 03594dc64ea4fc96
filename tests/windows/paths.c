/* Paths and files on Windows. */
#include "tests/support.h"
#include <windows.h>

static char folder[] = "/tmp/weft-paths-XXXXXX";

static int enter_folder(void **state) {
    (void)state;
    return !mkdtemp(folder) || chdir(folder);
}

static int leave_folder(void **state) {
    (void)state;
    char command[64];
    snprintf(command, sizeof command, "rm -r %s", folder);
    return chdir("/") || system(command);
}

static void store(const char *path, int flags, const char *text) {
    int file;
    assert_ok(weft_open(&file, path, O_WRONLY | O_CREAT | flags, 0666));
    assert_ok(weft_write(file, text, strlen(text), NULL));
    assert_ok(weft_close(file));
}

static void assert_holds(const char *path, const char *text) {
    int file;
    char found[64] = "";
    assert_ok(weft_open(&file, path, O_RDONLY, 0));
    assert_ok(weft_read(file, found, sizeof found - 1, &(size_t){0}));
    assert_ok(weft_close(file));
    assert_string_equal(found, text);
}

static void names_are_utf8(void **state) {
    (void)state;
    store("\u7e54 \U0001f9f5", 0, "x");
    assert_true(GetFileAttributesW(L"\u7e54 \U0001f9f5") != INVALID_FILE_ATTRIBUTES);
    assert_fails(weft_open(&(int){0}, "\xff", O_RDONLY, 0), WEFT_ERRNO(EILSEQ), "not valid UTF-8");
    SetEnvironmentVariableW(L"WEFT_TRACE", L"trace \u7e54.json");
    assert_ok(weft_shutdown());
    assert_ok(weft_init());
    assert_ok(weft_configure("trace", "off"));
    assert_true(GetFileAttributesW(L"trace \u7e54.json") != INVALID_FILE_ATTRIBUTES);
    SetEnvironmentVariableW(L"WEFT_TRACE", NULL);
}

static void a_path_may_pass_the_old_limit(void **state) {
    (void)state;
    char path[512];
    snprintf(path, sizeof path, "%0200d", 0);
    assert_int_equal(mkdir(path, 0777), 0);
    snprintf(path, sizeof path, "./%0200d/%0200d", 0, 1);
    store(path, 0, "far");
    assert_holds(path, "far");
}

static void no_byte_is_translated(void **state) {
    (void)state;
    store("bytes", O_TRUNC, "a\nb\r\n\x1a");
    store("bytes", O_APPEND, "c");
    assert_holds("bytes", "a\nb\r\n\x1a"
                          "c");
    assert_fails(weft_open(&(int){0}, "bytes", O_WRONLY | O_CREAT | O_EXCL, 0666),
                 WEFT_ERRNO(EEXIST), "exists");
}

static void the_hosts_own_appending_is_respected(void **state) {
    (void)state;
    store("log", 0, "old");
    int file = open("log", O_WRONLY | O_APPEND | O_BINARY);
    assert_ok(weft_write(file, "new", 3, NULL));
    assert_ok(weft_close(file));
    assert_holds("log", "oldnew");
}

static void an_open_file_can_be_renamed(void **state) {
    (void)state;
    int file;
    assert_ok(weft_open(&file, "before", O_WRONLY | O_CREAT, 0666));
    assert_int_equal(rename("before", "after"), 0);
    assert_ok(weft_write_at(file, "x", 1, NULL, 0));
    assert_ok(weft_close(file));
    assert_holds("after", "x");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_utf8),
        cmocka_unit_test(a_path_may_pass_the_old_limit),
        cmocka_unit_test(no_byte_is_translated),
        cmocka_unit_test(the_hosts_own_appending_is_respected),
        cmocka_unit_test(an_open_file_can_be_renamed),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
