/* The evaluator. It walks the lists that were read, and a call in tail position takes no stack.
 * Values in C variables need no care: stacks and registers are roots, and nothing moves. */
#include "lisp.h"

enum { CALLS_PER_TURN = 1024 };

binding *make_binding(context *lisp, value name, value held, binding *outer) {
    expect(lisp, name, SYMBOL);
    binding *made = make_object(lisp, BINDING, sizeof *made);
    made->name = name;
    made->held = held;
    made->outer = outer;
    return made;
}

closure *make_closure(context *lisp, value parameters, value body, binding *scope) {
    if (parameters) expect(lisp, parameters, PAIR);
    closure *made = make_object(lisp, CLOSURE, sizeof *made);
    made->parameters = parameters;
    made->body = body;
    made->scope = scope;
    return made;
}

value *find_variable(context *lisp, symbol *name, binding *scope) {
    for (; scope; scope = scope->outer)
        if (scope->name == name) return &scope->held;
    if (name->global == UNDEFINED) fail(lisp, "%s is not defined", name->name->text);
    return &name->global;
}

/* Every Lisp loop is made of calls. So a call is where Ctrl-C takes effect, and where a task
 * yields, which lets more busy tasks take turns than time slices alone would. */
static void count_call(context *lisp) {
    if (++lisp->calls % CALLS_PER_TURN == 0) weft_yield();
    if (weft_canceled()) check(lisp, WEFT_ECANCELED);
}

static binding *bind_parameters(context *lisp, const closure *function, value arguments) {
    count_call(lisp);
    binding *scope = function->scope;
    value names = function->parameters, left = arguments;
    for (; names && left; names = rest(names), left = rest(left))
        scope = make_binding(lisp, first(names), first(left), scope);
    if (names || left)
        fail(lisp, "the arguments %s do not match the parameters %s", show(lisp, arguments),
             show(lisp, function->parameters));
    return scope;
}

static void check_count(context *lisp, const builtin *called, value arguments) {
    int64_t count = length(arguments);
    if (count < called->fewest || count > called->most)
        fail(lisp, "too %s arguments for %s", count < called->fewest ? "few" : "many",
             called->name);
}

/* Evaluates all but the last expression of a body, and returns the last for a tail call. */
value all_but_last(context *lisp, value body, binding *scope) {
    for (; rest(body); body = rest(body)) evaluate(lisp, first(body), scope);
    return first(body);
}

value apply(context *lisp, value function, value arguments) {
    if (kind_of(function) == PRIMITIVE) {
        check_count(lisp, function, arguments);
        return ((const builtin *)function)->call(lisp, arguments);
    }
    const closure *called = expect(lisp, function, CLOSURE);
    binding *scope = bind_parameters(lisp, called, arguments);
    return evaluate(lisp, all_but_last(lisp, called->body, scope), scope);
}

value call_thunk(context *lisp, value function) { return apply(lisp, function, NIL); }

static value evaluate_each(context *lisp, value operands, binding *scope) {
    list_builder values = {0};
    for (; operands; operands = rest(operands))
        append(lisp, &values, evaluate(lisp, first(operands), scope));
    return values.head;
}

static value reduce(context *lisp, value expression, binding *scope) {
    while (kind_of(expression) == PAIR) {
        lisp->at = ((pair *)expression)->at;
        check_stack(lisp);
        value head = evaluate(lisp, first(expression), scope), operands = rest(expression);
        kind which = kind_of(head);
        if (which == FORM || which == TAIL_FORM) {
            check_count(lisp, head, operands);
            expression = ((const builtin *)head)->form(lisp, operands, &scope);
            if (which == FORM) return expression;
        } else {
            value arguments = evaluate_each(lisp, operands, scope);
            if (which != CLOSURE) return apply(lisp, head, arguments);
            scope = bind_parameters(lisp, head, arguments);
            expression = all_but_last(lisp, ((closure *)head)->body, scope);
        }
    }
    return kind_of(expression) == SYMBOL ? *find_variable(lisp, expression, scope) : expression;
}

value evaluate(context *lisp, value expression, binding *scope) {
    const place *outer = lisp->at;
    value result = reduce(lisp, expression, scope);
    lisp->at = outer;
    return result;
}
