/* Errors, which unwind with longjmp. No jump may leave a task, a loop body or a coroutine. So each
 * runs in a context of its own, which catches all, and whoever gets the outcome throws it again. */
#include "lisp.h"
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

/* What builtins may use below the last check. The GPU's calls need the most. */
enum { STACK_MARGIN = 144 << 10 };

typedef struct handler {
    weft_state state;
    jmp_buf jump;
    failure *volatile caught;
} handler;

/* It is made ahead, since there may be no memory to make it with. */
static string no_memory_text = {STRING, {"out of memory"}};
static failure no_memory = {FAILURE, &no_memory_text};

static _Noreturn void throw_failure(context *lisp, failure *thrown) {
    lisp->handler->caught = thrown;
    longjmp(lisp->handler->jump, 1);
}

/* Restoring ends what the jump has passed: a pin, a managed cfunction, a hold on cancellation. This
 * Lisp never forks, so it can wait until after the jump. */
value attempt(context *lisp, action *fn, void *arg) {
    handler here, *outer = lisp->handler;
    const place *at = lisp->at;
    if (weft_state_save(&here.state)) return &no_memory;
    lisp->handler = &here;
    value outcome;
    if (setjmp(here.jump) == 0) {
        outcome = fn(lisp, arg);
    } else {
        weft_state_restore(&here.state);
        outcome = here.caught;
    }
    lisp->handler = outer;
    lisp->at = at;
    return outcome;
}

/* A loop body may get a larger stack than its caller has. It is not allowed to go any deeper. */
value run_in_new_context(action *fn, void *arg) {
    void *low, *high;
    if (weft_stack_bounds(&low, &high)) return &no_memory;
    if ((char *)high - (char *)low > STACK_SIZE) low = (char *)high - STACK_SIZE;
    context lisp = {.self = weft_self(), .stack_limit = (char *)low + STACK_MARGIN};
    return attempt(&lisp, fn, arg);
}

value result_of(context *lisp, value outcome) {
    if (kind_of(outcome) == FAILURE) throw_failure(lisp, outcome);
    return outcome;
}

void fail(context *lisp, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    string *message = make_string(lisp, text);
    failure *made = make_object(lisp, FAILURE, sizeof *made);
    made->message = message;
    weft_gc_store(&made->at, lisp->at);
    throw_failure(lisp, made);
}

void fail_for_memory(context *lisp) { throw_failure(lisp, &no_memory); }

/* Any error of Weft's becomes one of Lisp's. */
void check(context *lisp, int code) {
    if (code) fail(lisp, "%s", code == WEFT_ECANCELED ? "interrupted" : weft_last_error());
}

/* Not a local's address, since AddressSanitizer moves locals off the stack. */
void check_stack(context *lisp) {
    if ((char *)__builtin_frame_address(0) < lisp->stack_limit) fail(lisp, "nested too deeply");
}

void *expect(context *lisp, value given, kind wanted) {
    if (kind_of(given) != wanted)
        fail(lisp, "expected %s, not %s", kind_name(wanted), show(lisp, given));
    return given;
}

static value attempt_first(context *lisp, value operands, binding *scope) {
    value body = cons(lisp, first(operands), NIL);
    return attempt(lisp, call_thunk, make_closure(lisp, NIL, body, scope));
}

/* (try expression handler) calls the handler with the message. An interrupt is never caught. */
static value try(context *lisp, value operands, binding **scope) {
    value outcome = attempt_first(lisp, operands, *scope);
    if (kind_of(outcome) != FAILURE) return outcome;
    if (weft_canceled()) check(lisp, WEFT_ECANCELED);
    value arguments = cons(lisp, ((failure *)outcome)->message, NIL);
    return apply(lisp, evaluate(lisp, second(operands), *scope), arguments);
}

/* (finally expression clean-up). The clean-up can wait even after an interrupt. If it throws, the
 * catch ends the hold. */
static value finally(context *lisp, value operands, binding **scope) {
    value outcome = attempt_first(lisp, operands, *scope);
    check(lisp, weft_cancel_hold());
    evaluate(lisp, second(operands), *scope);
    weft_cancel_release();
    return result_of(lisp, outcome);
}

static value lisp_error(context *lisp, value arguments) {
    const string *message = expect(lisp, first(arguments), STRING);
    fail(lisp, "%s", message->text);
}

const builtin error_builtins[] = {
    {FORM, "try", 2, 2, .form = try},
    {FORM, "finally", 2, 2, .form = finally},
    {PRIMITIVE, "error", 1, 1, lisp_error},
    {0},
};
