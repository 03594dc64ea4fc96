/* Parsing and interning signatures, from any thread.
 *
 *     signature = type "(" [ "void" | type { "," type } ] ")"
 */
#include "trampolines/signature.h"
#include "base/lock.h"
#include "base/random.h"
#include <string.h>
#include <weft/error.h>

/* C promises 127 parameters, and libraries keep to it. */
enum { MOST_ARGUMENTS = 127, MOST_BYTES = 4096, QUOTED_BYTES = 20 };

static const weft__type types[] = {{"void"}, {"i8"},        {"i16"},       {"i32"},
                                   {"i64"},  {"u8"},        {"u16"},       {"u32"},
                                   {"u64"},  {"f32", true}, {"f64", true}, {"ptr"}};
static const weft__type *const void_type = &types[0];

typedef struct parse_state {
    const char *text, *at;
    const weft__type *result;
    size_t count;
    const weft__type *arguments[MOST_ARGUMENTS];
} parse_state;

static weft__lock lock; /* over interned */
static weft__map interned;

static int refuse(const parse_state *parser, const char *problem) {
    if (!*parser->at)
        return weft_fail(WEFT_EINVAL, "the signature \"%s\", at its end: %s", parser->text,
                         problem);
    return weft_fail(WEFT_EINVAL, "the signature \"%s\", at column %td (\"%.*s\"): %s",
                     parser->text, parser->at - parser->text + 1, QUOTED_BYTES, parser->at,
                     problem);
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

/* Folds the case by hand, since strncasecmp follows the locale: in Turkish, I is not i. */
static bool is_name(const char *word, size_t length, const char *name) {
    if (strlen(name) != length) return false;
    for (size_t i = 0; i < length; i++)
        if ((word[i] >= 'A' && word[i] <= 'Z' ? word[i] - 'A' + 'a' : word[i]) != name[i])
            return false;
    return true;
}

static int parse_type(parse_state *parser, const weft__type **type) {
    size_t length = strcspn(parser->at, "(), \t\r\n");
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (!is_name(parser->at, length, types[i].name)) continue;
        *type = &types[i];
        advance(parser, length);
        return 0;
    }
    return refuse(parser, "expected a type: void, i8 to i64, u8 to u64, f32, f64 or ptr");
}

static int parse_arguments(parse_state *parser) {
    if (accept(parser, ')')) return 0;
    do {
        if (parser->count == MOST_ARGUMENTS)
            return refuse(parser, "there can be at most 127 arguments");
        const char *start = parser->at;
        const weft__type *type = NULL;
        int error = parse_type(parser, &type);
        if (error) return error;
        if (type == void_type) {
            if (parser->count == 0 && accept(parser, ')')) return 0;
            parser->at = start;
            return refuse(parser, "an argument cannot be void");
        }
        parser->arguments[parser->count++] = type;
    } while (accept(parser, ','));
    return accept(parser, ')') ? 0 : refuse(parser, "expected \",\" or \")\"");
}

static int parse(parse_state *parser) {
    advance(parser, 0);
    int error = parse_type(parser, &parser->result);
    if (error) return error;
    if (!accept(parser, '(')) return refuse(parser, "expected \"(\"");
    error = parse_arguments(parser);
    if (error) return error;
    return *parser->at ? refuse(parser, "expected nothing after \")\"") : 0;
}

static const weft_signature *intern(const parse_state *parsed) {
    size_t size = parsed->count * sizeof *parsed->arguments;
    uint64_t hash = weft__mix((uintptr_t)parsed->result);
    for (size_t i = 0; i < parsed->count; i++)
        hash = weft__mix(hash ^ (uintptr_t)parsed->arguments[i]);

    void *key = (void *)hash;
    for (weft__map_entry *at = weft__map_find(&interned, key); at; at = weft__map_find_next(at)) {
        const weft_signature *known = (const weft_signature *)at;
        if (known->result == parsed->result && known->count == parsed->count &&
            memcmp(known->arguments, parsed->arguments, size) == 0)
            return known;
    }

    weft_signature *signature =
        (weft_signature *)weft__map_add(&interned, key, sizeof *signature + size);
    if (!signature) return NULL;
    signature->result = parsed->result;
    signature->count = parsed->count;
    memcpy(signature->arguments, parsed->arguments, size);
    signature->layout = weft__abi_lay_out(signature);
    return signature;
}

int weft_signature_parse(const weft_signature **signature, const char *text) {
    if (!signature || !text)
        return weft_fail(WEFT_EINVAL, "weft_signature_parse needs a place and a text");
    if (strnlen(text, MOST_BYTES + 1) > MOST_BYTES)
        return weft_fail(WEFT_EINVAL, "a signature can have at most %d bytes", MOST_BYTES);
    parse_state parser = {text, text};
    int error = parse(&parser);
    if (error) return error;

    weft__lock_acquire(&lock);
    const weft_signature *found = intern(&parser);
    weft__lock_release(&lock);
    if (!found) return WEFT_ENOMEM;
    *signature = found;
    return 0;
}
