/* Signatures. A recursive-descent parser turns the text into types, by this grammar:
 *
 *     signature = type "(" [ "void" | type { "," type } ] ")"
 *     type      = name | "{" member { "," member } "}"
 *     member    = type { "[" length "]" }
 *
 * The signature is then interned. The places of its arguments, its pool and its entry are worked
 * out once, when it is first seen. One lock covers both parsing and interning. */
#include "trampolines/signature.h"
#include "base/runtime/subsystem.h"
#include "base/util/hash.h"
#include "base/util/text.h"
#include <stdlib.h>
#include <string.h>
#include <weft/error.h>

/* ---- Parsing. ---- */

/* The error messages below repeat these limits. MOST_SIZE exists because a call may copy its
 * arguments on the stack. */
enum { MOST_TEXT = 4096, MOST_DEPTH = 16, MOST_DIMENSIONS = 8, MOST_SIZE = 65536 };
enum { QUOTED_BYTES = 20 };

static const struct {
    const char *name;
    weft_ctype type;
} named[] = {
    {"void", {WEFT_CTYPE_VOID, 0, 1}}, {"i8", {WEFT_CTYPE_I8, 1, 1}},
    {"i16", {WEFT_CTYPE_I16, 2, 2}},   {"i32", {WEFT_CTYPE_I32, 4, 4}},
    {"i64", {WEFT_CTYPE_I64, 8, 8}},   {"u8", {WEFT_CTYPE_U8, 1, 1}},
    {"u16", {WEFT_CTYPE_U16, 2, 2}},   {"u32", {WEFT_CTYPE_U32, 4, 4}},
    {"u64", {WEFT_CTYPE_U64, 8, 8}},   {"f32", {WEFT_CTYPE_F32, 4, 4}},
    {"f64", {WEFT_CTYPE_F64, 8, 8}},   {"ptr", {WEFT_CTYPE_PTR, 8, 8}},
};

/* The parse_ functions return NULL on failure. */
typedef struct parse_state {
    const char *text, *at;
    unsigned depth;  /* how many structs are open */
    bool is_invalid; /* the text is invalid; any other failure is lack of memory */
} parse_state;

static size_t length_up_to(const char *text, size_t limit) {
    size_t length = 0;
    while (length < limit && text[length]) length++;
    return length;
}

/* How much of the text to quote in a message, without splitting a UTF-8 character. */
static int quoted_length(const char *at) {
    size_t length = length_up_to(at, QUOTED_BYTES);
    while (length > 0 && (at[length] & 0xc0) == 0x80) length--;
    return (int)length;
}

static const weft_ctype *syntax_error(parse_state *parser, const char *at, const char *problem) {
    parser->is_invalid = true;
    if (*at)
        weft_fail(WEFT_EINVAL, "the signature \"%s\", at column %td (\"%.*s\"): %s", parser->text,
                  at - parser->text + 1, quoted_length(at), at, problem);
    else
        weft_fail(WEFT_EINVAL, "the signature \"%s\", at its end: %s", parser->text, problem);
    return NULL;
}

static void advance(parse_state *parser, size_t length) {
    parser->at += length;
    parser->at += strspn(parser->at, " \t\r\n");
}

static bool accept(parse_state *parser, char mark) {
    if (*parser->at != mark) return false;
    advance(parser, 1);
    return true;
}

static bool is_name(const char *word, size_t length, const char *name) {
    return strlen(name) == length && weft__starts_with_name(word, name);
}

static const weft_ctype *parse_name(parse_state *parser) {
    size_t length = strcspn(parser->at, "(){}[],; \t\r\n");
    for (size_t index = 0; index < sizeof named / sizeof *named; index++) {
        if (!is_name(parser->at, length, named[index].name)) continue;
        advance(parser, length);
        return &named[index].type;
    }
    if (is_name(parser->at, length, "..."))
        return syntax_error(parser, parser->at, "a cfunction cannot be variadic");
    return syntax_error(
        parser, parser->at,
        "expected a type: void, i8 to i64, u8 to u64, f32, f64, ptr, or a struct in {}");
}

/* As in C, the last dimension is the innermost. */
static const weft_ctype *parse_dimensions(parse_state *parser, const weft_ctype *element,
                                          unsigned before) {
    if (*parser->at != '[') return element;
    if (parser->depth == 0)
        return syntax_error(parser, parser->at,
                            "an array can only be in a struct; C passes it as a ptr");
    if (before == MOST_DIMENSIONS)
        return syntax_error(parser, parser->at, "an array can have at most 8 dimensions");
    advance(parser, 1);
    const char *digits = parser->at;
    size_t length = strspn(digits, "0123456789"), count = length ? strtoull(digits, NULL, 10) : 0;
    if (count == 0) return syntax_error(parser, digits, "expected a length above 0");
    advance(parser, length);
    if (!accept(parser, ']')) return syntax_error(parser, parser->at, "expected \"]\"");
    element = parse_dimensions(parser, element, before + 1);
    if (!element) return NULL;
    if (count > MOST_SIZE || count * element->size > MOST_SIZE)
        return syntax_error(parser, digits, "an array can have at most 65536 bytes");
    return weft__ctype_array(element, count);
}

/* How the members of a struct differ from the arguments of a function. */
typedef struct list_form {
    char close;
    const char *is_void, *too_many, *too_large, *not_closed;
} list_form;

static const list_form of_members = {
    '}', "a member cannot be void", "a struct can have at most 127 members",
    "a struct can have at most 65536 bytes", "expected \",\" or \"}\""};
static const list_form of_arguments = {
    ')', "an argument cannot be void", "there can be at most 127 arguments",
    "the arguments can have at most 65536 bytes in all", "expected \",\" or \")\""};

static const weft_ctype *parse_type(parse_state *parser);

static const weft_ctype *parse_list(parse_state *parser, const list_form *form) {
    weft__members list = {0};
    if (form == &of_arguments && accept(parser, ')')) return weft__ctype_struct(&list);
    do {
        const char *start = parser->at;
        if (list.count == WEFT__MOST_MEMBERS) return syntax_error(parser, start, form->too_many);
        const weft_ctype *type = parse_type(parser);
        if (!type) return NULL;
        if (type->kind == WEFT_CTYPE_VOID) {
            if (form == &of_arguments && list.count == 0 && *parser->at == ')') break;
            return syntax_error(parser, start, form->is_void);
        }
        weft__members_add(&list, type);
        if (list.end > MOST_SIZE) return syntax_error(parser, start, form->too_large);
    } while (accept(parser, ','));
    if (!accept(parser, form->close)) return syntax_error(parser, parser->at, form->not_closed);
    return weft__ctype_struct(&list);
}

static const weft_ctype *parse_struct(parse_state *parser) {
    if (parser->depth == MOST_DEPTH)
        return syntax_error(parser, parser->at, "structs can nest at most 16 deep");
    advance(parser, 1);
    parser->depth++;
    const weft_ctype *type = parse_list(parser, &of_members);
    parser->depth--;
    return type;
}

static const weft_ctype *parse_type(parse_state *parser) {
    const weft_ctype *type = *parser->at == '{' ? parse_struct(parser) : parse_name(parser);
    return type && type->kind != WEFT_CTYPE_VOID ? parse_dimensions(parser, type, 0) : type;
}

static const weft_ctype *parse_arguments(parse_state *parser) {
    if (!accept(parser, '(')) return syntax_error(parser, parser->at, "expected \"(\"");
    const weft_ctype *arguments = parse_list(parser, &of_arguments);
    if (arguments && *parser->at)
        return syntax_error(parser, parser->at, "expected nothing after \")\"");
    return arguments;
}

/* Gives the result type, and the argument types as the members of a struct. *arguments must start
 * as NULL, and stays NULL on failure. */
static int parse_signature(const char *text, const weft_ctype **result,
                           const weft_ctype **arguments) {
    if (length_up_to(text, MOST_TEXT + 1) > MOST_TEXT)
        return weft_fail(WEFT_EINVAL, "a signature can have at most %d bytes", MOST_TEXT);
    parse_state parser = {text, text};
    advance(&parser, 0);
    *result = parse_type(&parser);
    *arguments = *result ? parse_arguments(&parser) : NULL;
    if (*arguments) return 0;
    return parser.is_invalid ? WEFT_EINVAL : WEFT_ENOMEM;
}

/* ---- Interning. ---- */

static weft__lock lock; /* guards `interned`, and the table of types in ctype.c */
static weft__map interned;

static void lay_out(weft_signature *signature) {
    weft__layout *layout = &signature->layout;
    weft__abi_place_result(layout, &signature->result);
    for (size_t index = 0; index < signature->count; index++)
        weft__abi_place_argument(layout, &signature->arguments[index]);
    signature->pool = weft__abi_pool(layout);
    signature->managed_entry = weft__abi_managed_entry(layout, signature->result.type->kind);
}

static const weft_signature *intern(const weft_ctype *result, const weft_ctype *arguments) {
    void *key = (void *)weft__mix(weft__mix((uintptr_t)result) ^ (uintptr_t)arguments);
    size_t count = arguments->count;
    for (weft__map_entry *at = weft__map_find(&interned, key); at; at = weft__map_find_next(at)) {
        const weft_signature *known = (const weft_signature *)at;
        bool same = known->result.type == result && known->count == count;
        for (size_t index = 0; same && index < count; index++)
            same = known->arguments[index].type == weft_ctype_member(arguments, index, NULL);
        if (same) return known;
    }

    weft_signature *signature = (weft_signature *)weft__map_add(
        &interned, key, sizeof *signature + count * sizeof *signature->arguments);
    if (!signature) return NULL;
    signature->result.type = result;
    signature->count = count;
    for (size_t index = 0; index < count; index++)
        signature->arguments[index].type = weft_ctype_member(arguments, index, NULL);
    lay_out(signature);
    return signature;
}

int weft_signature_parse(const weft_signature **signature, const char *text) {
    if (!signature || !text)
        return weft_fail(WEFT_EINVAL, "weft_signature_parse needs a place and a text");
    const weft_ctype *result = NULL, *arguments = NULL;
    weft__lock_acquire(&lock);
    int error = parse_signature(text, &result, &arguments);
    const weft_signature *found = arguments ? intern(result, arguments) : NULL;
    weft__lock_release(&lock);
    if (!found) return error ? error : WEFT_ENOMEM;
    *signature = found;
    return 0;
}

const weft_ctype *weft_signature_result(const weft_signature *signature) {
    return signature ? signature->result.type : NULL;
}

size_t weft_signature_count(const weft_signature *signature) {
    return signature ? signature->count : 0;
}

const weft_ctype *weft_signature_argument(const weft_signature *signature, size_t index) {
    return index < weft_signature_count(signature) ? signature->arguments[index].type : NULL;
}

WEFT__ATFORK(.lock = &lock)
