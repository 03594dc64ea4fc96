/* Generators, on coroutines. An abandoned generator is collected together with its stack. */
#include "lisp.h"

static value generate(context *lisp, value function) {
    lisp->may_yield = true;
    call_thunk(lisp, function);
    return FALSE;
}

static void *run_generator(void *function) { return run_in_new_context(generate, function); }

/* (generator body...) */
static value generator(context *lisp, value body, binding **scope) {
    weft_coroutine *made = weft_coroutine_new(run_generator, make_closure(lisp, NIL, body, *scope));
    if (!made) check(lisp, WEFT_ENOMEM);
    return make_handle(lisp, GENERATOR, made);
}

/* (next generator) returns #f once the body has ended. If an error ended the body, it is thrown
 * here, once. */
static value next(context *lisp, value arguments) {
    const handle *from = expect(lisp, first(arguments), GENERATOR);
    value outcome = NIL;
    int error = weft_coroutine_resume(from->inner, &outcome);
    if (error == WEFT_ECLOSED) return FALSE;
    check(lisp, error);
    return result_of(lisp, outcome);
}

static value yield(context *lisp, value arguments) {
    if (!lisp->may_yield) fail(lisp, "only a generator's own body can yield");
    check(lisp, weft_coroutine_yield(&(value){first(arguments)}));
    lisp->self = weft_self(); /* another task may have resumed the generator */
    return NIL;
}

const builtin generator_builtins[] = {
    {FORM, "generator", 1, MANY, .form = generator},
    {PRIMITIVE, "next", 1, 1, next},
    {PRIMITIVE, "yield", 1, 1, yield},
    {0},
};
