/* Arithmetic. Integer results are exact or else an error. If any argument is a real, so is the
 * result. */
#include "lisp.h"

double expect_number(context *lisp, value given) {
    if (kind_of(given) == INTEGER) return (double)integer_of(given);
    if (kind_of(given) != REAL) fail(lisp, "expected a number, not %s", show(lisp, given));
    return ((real *)given)->number;
}

size_t expect_count(context *lisp, value given) {
    if (kind_of(given) != INTEGER || integer_of(given) < 0)
        fail(lisp, "expected an integer of 0 or more, not %s", show(lisp, given));
    return (size_t)integer_of(given);
}

static bool are_integers(value left, value right) {
    return kind_of(left) == INTEGER && kind_of(right) == INTEGER;
}

static value combine_integers(context *lisp, char sign, __int128 left, __int128 right) {
    if (right == 0 && (sign == '/' || sign == '%')) fail(lisp, "division by zero");
    __int128 result;
    switch (sign) {
    case '+': result = left + right; break;
    case '-': result = left - right; break;
    case '*': result = left * right; break;
    case '/': result = left / right; break;
    default: result = left % right;
    }
    if (result > LARGEST_INTEGER || result < -LARGEST_INTEGER) fail(lisp, "integer overflow");
    return make_integer((int64_t)result);
}

static value combine_reals(context *lisp, char sign, double left, double right) {
    switch (sign) {
    case '+': return make_real(lisp, left + right);
    case '-': return make_real(lisp, left - right);
    case '*': return make_real(lisp, left * right);
    case '/': return make_real(lisp, left / right);
    default: fail(lisp, "only integers have a remainder");
    }
}

/* A lone argument is combined with the identity, so (- 3) is -3. */
static value fold(context *lisp, char sign, int identity, value arguments) {
    value total = make_integer(identity);
    if (arguments && rest(arguments)) {
        total = first(arguments);
        arguments = rest(arguments);
    }
    for (; arguments; arguments = rest(arguments)) {
        value next = first(arguments);
        if (are_integers(total, next)) {
            total = combine_integers(lisp, sign, integer_of(total), integer_of(next));
        } else {
            double left = expect_number(lisp, total);
            total = combine_reals(lisp, sign, left, expect_number(lisp, next));
        }
    }
    return total;
}

static value add(context *lisp, value arguments) { return fold(lisp, '+', 0, arguments); }
static value subtract(context *lisp, value arguments) { return fold(lisp, '-', 0, arguments); }
static value multiply(context *lisp, value arguments) { return fold(lisp, '*', 1, arguments); }
static value divide(context *lisp, value arguments) { return fold(lisp, '/', 1, arguments); }
static value remains(context *lisp, value arguments) { return fold(lisp, '%', 1, arguments); }

/* The result has the sign of the first number minus the second, and is NaN if they are
 * unordered. */
static double order(context *lisp, value arguments) {
    value left = first(arguments), right = second(arguments);
    if (are_integers(left, right)) return (double)(integer_of(left) - integer_of(right));
    double from = expect_number(lisp, left), to = expect_number(lisp, right);
    return from == to ? 0 : from - to;
}

static value less(context *lisp, value two) { return make_boolean(order(lisp, two) < 0); }
static value equal(context *lisp, value two) { return make_boolean(order(lisp, two) == 0); }
static value greater(context *lisp, value two) { return make_boolean(order(lisp, two) > 0); }

const builtin number_builtins[] = {
    {PRIMITIVE, "+", 0, MANY, add},
    {PRIMITIVE, "-", 1, MANY, subtract},
    {PRIMITIVE, "*", 0, MANY, multiply},
    {PRIMITIVE, "/", 2, MANY, divide},
    {PRIMITIVE, "remainder", 2, 2, remains},
    {PRIMITIVE, "<", 2, 2, less},
    {PRIMITIVE, "=", 2, 2, equal},
    {PRIMITIVE, ">", 2, 2, greater},
    {0},
};
