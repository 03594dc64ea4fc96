/* The parallel loop. Its bodies may allocate, wait, throw and nest further loops. */
#include "lisp.h"

enum { THROWN = 1 }; /* Weft's own codes are negative */

/* This record is on the caller's stack, which keeps the values in it alive. */
typedef struct range {
    value function;
    vector *results;
    const place *at;
    int64_t begin, end;
} range;

static value run_range(context *lisp, void *arg) {
    range *left = arg;
    lisp->at = left->at;
    for (; left->begin < left->end; left->begin++) {
        value result = apply(lisp, left->function, cons(lisp, make_integer(left->begin), NIL));
        vector_set(lisp->self, left->results, (size_t)left->begin, result);
    }
    return NIL;
}

static int run_body(int64_t begin, int64_t end, void *arg) {
    range part = *(range *)arg;
    part.begin = begin;
    part.end = end;
    value outcome = run_in_new_context(run_range, &part);
    if (kind_of(outcome) != FAILURE) return 0;
    vector_set(weft_self(), part.results, (size_t)part.begin, outcome);
    return THROWN;
}

/* (parallel count function) gives the vector of (function 0), (function 1) and so on. A failure
 * takes the place of its result, and stops the loop. */
static value parallel(context *lisp, value arguments) {
    size_t count = expect_count(lisp, first(arguments));
    range whole = {second(arguments), make_vector(lisp, count), lisp->at};
    int error = weft_for(0, (int64_t)count, run_body, &whole);
    for (size_t index = 0; error == THROWN && index < count; index++)
        result_of(lisp, whole.results->items[index]);
    check(lisp, error);
    return whole.results;
}

const builtin parallel_builtins[] = {{PRIMITIVE, "parallel", 2, 2, parallel}, {0}};
