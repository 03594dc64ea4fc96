/* What the tests of cfunctions share. Like assertions, these belong on the test's own thread. */
#pragma once
#include "tests/support.h"

static inline const weft_signature *signature_of(const char *text) {
    const weft_signature *signature = NULL;
    assert_ok(weft_signature_parse(&signature, text));
    return signature;
}

static inline weft_fn cfunction_of(const char *text, weft_fn target, void *context,
                                   unsigned flags) {
    weft_fn code = NULL;
    assert_ok(weft_cfunction_new(&code, signature_of(text), target, context, flags));
    return code;
}

static inline weft_fn tied_of(const char *text, weft_fn target, void *object, unsigned flags) {
    weft_fn code = NULL;
    assert_ok(weft_cfunction_tie(&code, signature_of(text), target, object, flags));
    return code;
}
