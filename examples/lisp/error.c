/* Errors, which unwind with longjmp. A jump must not leave a task, a loop body or a coroutine. So
 * each of those runs in a context of its own, which catches every error and returns it as an
 * outcome. The code that receives the outcome throws it again. */
#include "lisp.h"
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

/* The stack space that builtins may use after the last check_stack. The GPU's calls need the
 * most. */
enum { STACK_MARGIN = 144 << 10 };

typedef struct handler {
    weft_state state;
    jmp_buf jump;
    failure *volatile caught;
} handler;

/* The out-of-memory failure is static, since there may be no memory to allocate it with. */
static string no_memory_text = {STRING, {"out of memory"}};
static failure no_memory = {FAILURE, &no_memory_text};

static _Noreturn void throw_failure(context *lisp, failure *thrown) {
    lisp->handler->caught = thrown;
    longjmp(lisp->handler->jump, 1);
}

/* Calls `fn`, and returns its result or the failure that it threw. weft_state_restore undoes what
 * the jump skipped: pins, calls of managed cfunctions, and weft_cancel_hold. This Lisp never uses
 * weft_fork, so the restore can wait until after the jump. */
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

/* A loop body may run on a larger stack than its caller's. The limit is STACK_SIZE even so, and the
 * depth that a program can reach does not grow when its work is stolen. */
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

/* Uses the frame's address and not a local's, since AddressSanitizer moves locals off the stack. */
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

/* (finally expression clean-up). weft_cancel_hold shields the clean-up, so that it can wait even
 * after an interrupt. If the clean-up throws, `attempt` removes the shield. */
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
