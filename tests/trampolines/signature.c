/* Parsing signatures. */
#include "base/util/hash.h"
#include "fuzz.h"
#include "helpers.h"
#include <stdio.h>

static void spellings_of_one_signature_are_one_pointer(void **state) {
    (void)state;
    assert_ptr_equal(signature_of("i32(ptr,ptr)"), signature_of(" I32 (\tPtr , PTR )\r\n"));
    assert_ptr_equal(signature_of("void()"), signature_of("void( void )"));
    assert_ptr_not_equal(signature_of("i32(ptr,f64)"), signature_of("i32(f64,ptr)"));
    assert_ptr_not_equal(signature_of("i32(ptr)"), signature_of("u32(ptr)"));
    assert_ptr_not_equal(signature_of("i32(ptr)"), signature_of("i32(ptr,ptr)"));
    assert_ptr_equal(signature_of("{i8,f32[2]}()"), signature_of("{ I8 , f32 [ 02 ] } ()"));
    assert_ptr_not_equal(signature_of("void({i8,i8})"), signature_of("void(i8,i8)"));
    assert_ptr_not_equal(signature_of("{i8[2][3]}()"), signature_of("{i8[3][2]}()"));
}

static void a_signature_describes_its_types(void **state) {
    (void)state;
    const weft_signature *signature = signature_of("{u8,f32[2][3]}(ptr,{u8,f32[2][3]})");
    const weft_ctype *whole = weft_signature_result(signature);
    assert_int_equal(weft_signature_count(signature), 2);
    assert_int_equal(weft_signature_argument(signature, 0)->kind, WEFT_CTYPE_PTR);
    assert_ptr_equal(weft_signature_argument(signature, 1), whole);
    assert_null(weft_signature_argument(signature, 2));

    size_t offset;
    const weft_ctype *rows = weft_ctype_member(whole, 1, &offset);
    assert_true(rows->kind == WEFT_CTYPE_ARRAY && rows->count == 2 && offset == 4);
    const weft_ctype *row = weft_ctype_member(rows, 1, &offset);
    assert_true(row->count == 3 && row->size == 12 && row->alignment == 4 && offset == 12);
    const weft_ctype *number = weft_ctype_member(row, 2, NULL);
    assert_int_equal(number->kind, WEFT_CTYPE_F32);
    assert_null(weft_ctype_member(row, 3, NULL));
    assert_null(weft_ctype_member(number, 0, NULL));

    assert_int_equal(weft_signature_result(signature_of("void()"))->size, 0);
    assert_true(!weft_signature_result(NULL) && !weft_signature_count(NULL) &&
                !weft_signature_argument(NULL, 0) && !weft_ctype_member(NULL, 0, NULL));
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
        {"i32(xéééééééééé)", "at column 5 (\"xééééééééé\"): expected a type"},
        {"i32(ptr,void)", "at column 9 (\"void)\"): an argument cannot be void"},
        {"i32(void,ptr)", "at column 5 (\"void,ptr)\"): an argument cannot be void"},
        {"i32(ptr);", "at column 9 (\";\"): expected nothing"},
        {"i32(ptr, ...)", "at column 10 (\"...)\"): a cfunction cannot be variadic"},
        {"i32({})", "at column 6 (\"})\"): expected a type"},
        {"i32({i8;i8})", "at column 8 (\";i8})\"): expected \",\" or \"}\""},
        {"i32({i8)", "at column 8 (\")\"): expected \",\" or \"}\""},
        {"{i8,void}()", "at column 5 (\"void}()\"): a member cannot be void"},
        {"i32(f32[4])", "at column 8 (\"[4])\"): an array can only be in a struct"},
        {"{i8[]}()", "at column 5 (\"]}()\"): expected a length above 0"},
        {"{i8[0]}()", "at column 5 (\"0]}()\"): expected a length above 0"},
        {"{i8[-1]}()", "at column 5 (\"-1]}()\"): expected a length above 0"},
        {"{i8[2}()", "at column 6 (\"}()\"): expected \"]\""},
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

    text[4] = '{'; /* the same list, as members */
    assert_fails(weft_signature_parse(&signature, text + 4), WEFT_EINVAL, "at most 127 members");

    static const char *const edges[][3] = {
        {"{{{{{{{{{{{{{{{{i8}}}}}}}}}}}}}}}}()", "{{{{{{{{{{{{{{{{{i8", "at most 16 deep"},
        {"{i8[1][1][1][1][1][1][1][1]}()", "{i8[1][1][1][1][1][1][1][1][1]}()", "8 dimensions"},
        {"{i64[8192]}()", "{i64[8193]}()", "an array can have at most 65536 bytes"},
        {"{i8[256][256]}()", "{i64[2305843009213693952]}()", "an array can have at most"},
        {"{i8[65536]}()", "{i8[99999999999999999999999]}()", "an array can have at most"},
        {"{i8,i64[8191]}()", "{i8,i64[8191],i8}()", "a struct can have at most 65536 bytes"},
        {"void({i8[65535]},i8)", "void({i8[65536]},i8)", "at most 65536 bytes in all"},
    };
    for (size_t i = 0; i < sizeof edges / sizeof *edges; i++) {
        assert_true(check_text(edges[i][0]));
        assert_fails(weft_signature_parse(&signature, edges[i][1]), WEFT_EINVAL, edges[i][2]);
    }

    snprintf(text, sizeof text, "%4096s", "void()");
    assert_ptr_equal(signature_of(text), signature_of("void()"));
    snprintf(text, sizeof text, "%4097s", "void()");
    assert_fails(weft_signature_parse(&signature, text), WEFT_EINVAL, "at most 4096 bytes");
}

/* Each text is the last that was accepted, with a stretch of it replaced by a piece. */
static void damaged_text_is_parsed_or_refused(void **state) {
    (void)state;
    static const char *const pieces[] = {
        "",  "(",    ")",    "{",   "}",   "[",   "]",    ",",    " ",         "0",
        "9", "\xff", "void", "U16", "[3]", ",i8", "f32,", ",ptr", ",{f64,u8}", "{i32[2]}"};
    uint64_t seed = 1;
    int accepted = 0, refused = 0;
    char kept[200] = "", text[sizeof kept + 16];
    for (int i = 0; i < 20000; i++) {
        if (i % 500 == 0) stpcpy(kept, "{f64,i8}(i8,{u8[2],{f32}}, ptr)");
        size_t length = strlen(kept), begin = weft__random(&seed) % (length + 1);
        size_t end = begin + (i % 2 ? 0 : weft__random(&seed) % 5);
        memcpy(text, kept, begin);
        const char *piece = pieces[weft__random(&seed) % (sizeof pieces / sizeof *pieces)];
        stpcpy(stpcpy(text + begin, piece), kept + (end < length ? end : length));
        bool parsed = check_text(text);
        if (parsed && strlen(text) < sizeof kept) stpcpy(kept, text);
        accepted += parsed;
        refused += !parsed;
    }
    assert_true(accepted > 1000 && refused > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_one_signature_are_one_pointer),
        cmocka_unit_test(a_signature_describes_its_types),
        cmocka_unit_test(errors_point_at_the_place),
        cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(damaged_text_is_parsed_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
