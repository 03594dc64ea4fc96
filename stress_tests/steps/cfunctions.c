/* Steps with raw, managed and tied cfunctions. */
#include "stress_tests/steps/steps.h"

typedef uint64_t callback(uint64_t number);

static const weft_signature *signature(void) {
    const weft_signature *parsed;
    return granted(weft_signature_parse(&parsed, "u64(u64)")) ? parsed : NULL;
}

static uint64_t add(uint64_t number, void *context) { return number + (uintptr_t)context; }

static void call_raw(uint64_t seed) {
    const weft_signature *type = signature();
    weft_fn code;
    if (!type ||
        !granted(weft_cfunction_new(&code, type, (weft_fn)add, (void *)seed, WEFT_CFUNCTION_RAW)))
        return;
    stress_check(((callback *)code)(1) == seed + 1, "a raw cfunction has another's context");
    stress_ok(weft_cfunction_free(code));
}

static uint64_t add_seed(uint64_t number, const token *context) {
    steps_nest(number);
    return number + token_check(context);
}

typedef struct call {
    weft_fn code;
    uint64_t number;
} call;

static void call_as_a_library(void *arg) {
    call *own = arg;
    own->number = ((callback *)own->code)(own->number);
}

static void call_managed(uint64_t seed) {
    const weft_signature *type = signature();
    token *context = type ? token_new(seed) : NULL;
    call own = {.number = ~seed};
    if (!context || !granted(weft_cfunction_new(&own.code, type, (weft_fn)add_seed, context, 0)))
        return;
    if (granted(weft_blocking(call_as_a_library, &own)))
        stress_check(own.number == UINT64_MAX, "a managed cfunction has another's context");
    stress_ok(weft_cfunction_free(own.code));
}

static uint64_t read_seed(uint64_t number, const token *context) {
    return number + token_check(context);
}

static void call_tied(uint64_t seed) {
    const weft_signature *type = signature();
    token *object = type ? token_new(seed) : NULL;
    weft_fn code, again;
    if (!object || !granted(weft_cfunction_tie(&code, type, (weft_fn)read_seed, object, 0))) return;
    steps_nest(seed);
    stress_ok(weft_cfunction_tie(&again, type, (weft_fn)read_seed, object, 0));
    stress_check(again == code && ((callback *)code)(1) == seed + 1, "a tied cfunction was lost");
    weft_gc_keep_alive(object);
}

step *const cfunction_steps[] = {call_raw, call_managed, call_tied, NULL};
