/* Parsing signatures. */
#include "base/random.h"
#include "helpers.h"
#include <stdio.h>

static void spellings_of_one_signature_are_one_pointer(void **state) {
    (void)state;
    assert_ptr_equal(signature_of("i32(ptr,ptr)"), signature_of(" I32 (\tPtr , PTR )\r\n"));
    assert_ptr_equal(signature_of("void()"), signature_of("void( void )"));
    assert_ptr_not_equal(signature_of("i32(ptr,f64)"), signature_of("i32(f64,ptr)"));
    assert_ptr_not_equal(signature_of("i32(ptr)"), signature_of("u32(ptr)"));
    assert_ptr_not_equal(signature_of("i32(ptr)"), signature_of("i32(ptr,ptr)"));
}

static void errors_point_at_the_place(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "at its end: expected a type"},
        {"int(ptr)", "at column 1 (\"int(ptr)\"): expected a type"},
        {"i32", "at its end: expected \"(\""},
        {"i32 ptr)", "at column 5 (\"ptr)\"): expected \"(\""},
        {"i32(ptr", "at its end: expected \",\" or \")\""},
        {"i32(ptr ptr)", "at column 9 (\"ptr)\"): expected \",\" or \")\""},
        {"i32(ptr,)", "at column 9 (\")\"): expected a type"},
        {"i32(,ptr)", "at column 5 (\",ptr)\"): expected a type"},
        {"i32(ptr, i128)", "at column 10 (\"i128)\"): expected a type"},
        {"i32(i8,%s%n)", "at column 8 (\"%s%n)\"): expected a type"},
        {"i32(ptr,void)", "at column 9 (\"void)\"): an argument cannot be void"},
        {"i32(void,ptr)", "at column 5 (\"void,ptr)\"): an argument cannot be void"},
        {"i32(ptr);", "at column 9 (\";\"): expected nothing"},
    };
    const weft_signature *signature = NULL;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(weft_signature_parse(&signature, cases[i][0]), WEFT_EINVAL, cases[i][1]);
    assert_null(signature);
    assert_fails(weft_signature_parse(&signature, NULL), WEFT_EINVAL, "needs");
    assert_fails(weft_signature_parse(NULL, "void()"), WEFT_EINVAL, "needs");
}

static void limits_are_stated(void **state) {
    (void)state;
    char text[5000] = "void(i8";
    char *end = text + strlen(text);
    for (int i = 1; i < 127; i++) end = stpcpy(end, ",i8");
    stpcpy(end, ")");
    const weft_signature *signature = signature_of(text);
    stpcpy(end, ",i8)");
    assert_fails(weft_signature_parse(&signature, text), WEFT_EINVAL, "at most 127 arguments");

    snprintf(text, sizeof text, "%4096s", "void()");
    assert_ptr_equal(signature_of(text), signature_of("void()"));
    snprintf(text, sizeof text, "%4097s", "void()");
    assert_fails(weft_signature_parse(&signature, text), WEFT_EINVAL, "at most 4096 bytes");
}

static void damaged_text_is_parsed_or_refused(void **state) {
    (void)state;
    static const char marks[] = "(),( )iuf8\xff";
    uint64_t seed = 1;
    int accepted = 0, refused = 0;
    for (int i = 0; i < 20000; i++) {
        char text[] = "f64(i8,u8, ptr,f32)";
        for (uint64_t n = 1 + weft__random(&seed) % 2; n > 0; n--)
            text[weft__random(&seed) % (sizeof text - 1)] =
                marks[weft__random(&seed) % sizeof marks];
        const weft_signature *signature = NULL;
        int error = weft_signature_parse(&signature, text);
        if (error) {
            assert_fails(error, WEFT_EINVAL, text);
            refused++;
        } else {
            assert_ptr_equal(signature, signature_of(text));
            accepted++;
        }
    }
    assert_true(accepted > 100 && refused > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_one_signature_are_one_pointer),
        cmocka_unit_test(errors_point_at_the_place),
        cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(damaged_text_is_parsed_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
