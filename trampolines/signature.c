/* Interning signatures, and choosing how calls of each are entered. Any thread may come here. */
#include "trampolines/signature.h"
#include "base/runtime/subsystem.h"
#include "base/util/hash.h"
#include "trampolines/parse.h"
#include <weft/error.h>

static weft__lock lock; /* over interned, and over the making of types */
static weft__map interned;

static weft_fn choose_managed_entry(const weft_signature *signature) {
    const weft__layout *layout = &signature->layout;
    weft_ctype_kind result = signature->result.type->kind;
    if (layout->integer_registers > WEFT__SHORT_INTEGERS ||
        layout->float_registers > WEFT__SHORT_FLOATS || layout->stack_words > 0 ||
        result == WEFT_CTYPE_STRUCT)
        return weft__abi_general;
    return weft__kind_is_float(result) ? weft__abi_short_float : weft__abi_short_integer;
}

static void lay_out(weft_signature *signature) {
    weft__layout *layout = &signature->layout;
    weft__abi_place_result(layout, &signature->result);
    for (size_t index = 0; index < signature->count; index++)
        weft__abi_place_argument(layout, &signature->arguments[index]);
    signature->pool =
        layout->integer_registers < WEFT__PLAIN_POOL ? layout->integer_registers : WEFT__PLAIN_POOL;
    signature->managed_entry = choose_managed_entry(signature);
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
    const weft_ctype *result, *arguments;
    weft__lock_acquire(&lock);
    int error = weft__parse_signature(text, &result, &arguments);
    const weft_signature *found = error ? NULL : intern(result, arguments);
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
