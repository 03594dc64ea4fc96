/* The special forms. A binding may be an old object by the time that it is set, so stores to it use
 * the write barrier. */
#include "lisp.h"

static value quote(context *lisp, value operands, binding **scope) {
    (void)lisp, (void)scope;
    return first(operands);
}

static value lambda(context *lisp, value operands, binding **scope) {
    return make_closure(lisp, first(operands), rest(operands), *scope);
}

/* (define name expression), or (define (name parameter...) body...) */
static value define(context *lisp, value operands, binding **scope) {
    if (*scope) fail(lisp, "define is for global variables; use let here");
    value head = first(operands), body = rest(operands);
    bool is_function = kind_of(head) == PAIR;
    if (!is_function && rest(body)) fail(lisp, "too many arguments for define");
    symbol *name = expect(lisp, is_function ? first(head) : head, SYMBOL);
    weft_gc_store(&name->global, is_function ? make_closure(lisp, rest(head), body, NULL)
                                             : evaluate(lisp, first(body), NULL));
    return NIL;
}

static value set(context *lisp, value operands, binding **scope) {
    value *variable = find_variable(lisp, expect(lisp, first(operands), SYMBOL), *scope);
    weft_gc_store(variable, evaluate(lisp, second(operands), *scope));
    return NIL;
}

static value begin(context *lisp, value operands, binding **scope) {
    return all_but_last(lisp, operands, *scope);
}

/* (if test result... [otherwise]) takes any number of tests, each with its result. */
static value choose(context *lisp, value operands, binding **scope) {
    for (; operands && rest(operands); operands = rest(rest(operands)))
        if (evaluate(lisp, first(operands), *scope) != FALSE) return second(operands);
    return operands ? first(operands) : NIL;
}

/* (let [label] ((name expression)...) body...). Each expression sees the names before it. Calling
 * the label runs the body again, with new values. */
static value let(context *lisp, value operands, binding **scope) {
    value label = kind_of(first(operands)) == SYMBOL ? first(operands) : NIL;
    if (label) operands = rest(operands);
    value clauses = first(operands), body = rest(operands);
    if (!body) fail(lisp, "too few arguments for let");
    if (clauses) expect(lisp, clauses, PAIR);
    binding *outer = *scope;
    list_builder names = {0};
    for (; clauses; clauses = rest(clauses)) {
        value clause = first(clauses);
        if (kind_of(clause) != PAIR || length(clause) != 2)
            fail(lisp, "expected (name expression), not %s", show(lisp, clause));
        *scope = make_binding(lisp, first(clause), evaluate(lisp, second(clause), *scope), *scope);
        if (label) append(lisp, &names, first(clause));
    }
    if (label) {
        binding *own = make_binding(lisp, label, NIL, outer);
        weft_gc_store(&own->held, make_closure(lisp, names.head, body, own));
        *scope = make_binding(lisp, label, own->held, *scope);
    }
    return all_but_last(lisp, body, *scope);
}

const builtin form_builtins[] = {
    {FORM, "quote", 1, 1, .form = quote},         {FORM, "lambda", 2, MANY, .form = lambda},
    {FORM, "define", 2, MANY, .form = define},    {FORM, "set!", 2, 2, .form = set},
    {TAIL_FORM, "begin", 1, MANY, .form = begin}, {TAIL_FORM, "if", 2, MANY, .form = choose},
    {TAIL_FORM, "let", 2, MANY, .form = let},     {0},
};
