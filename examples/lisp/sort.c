/* A Lisp function as the comparison of the C library's qsort, which has no room for a context. */
#include "lisp.h"
#include <stdlib.h>

typedef struct sorting {
    context *lisp;
    value function;
    value items[];
} sorting;

/* An error jumps from here through qsort. `attempt` then ends the call of the managed cfunction. */
static int compare(const size_t *left, const size_t *right, const sorting *sort) {
    context *lisp = sort->lisp;
    value arguments = cons(lisp, sort->items[*left], cons(lisp, sort->items[*right], NIL));
    double order = expect_number(lisp, apply(lisp, sort->function, arguments));
    return (order > 0) - (order < 0);
}

/* (sort vector function) gives a sorted copy. qsort moves indexes and not the items, since it may
 * keep them in malloc memory, which is no root. The cfunction is tied to an object, so it is freed
 * even if an error passes this frame. */
static value lisp_sort(context *lisp, value arguments) {
    const vector *given = expect(lisp, first(arguments), VECTOR);
    size_t count = given->count, *indexes = allocate(lisp, WEFT_GC_DATA, count * sizeof *indexes);
    sorting *sort = allocate(lisp, WEFT_GC_CONSERVATIVE, sizeof *sort + count * sizeof(value));
    *sort = (sorting){lisp, second(arguments)};
    for (size_t index = 0; index < count; index++) {
        sort->items[index] = given->items[index];
        indexes[index] = index;
    }
    weft_gc_keep_alive(given);

    const weft_signature *signature;
    weft_fn code;
    check(lisp, weft_signature_parse(&signature, "i32(ptr,ptr)"));
    check(lisp, weft_cfunction_tie(&code, signature, (weft_fn)compare, sort, 0));
    qsort(indexes, count, sizeof *indexes, (int (*)(const void *, const void *))code);

    vector *sorted = make_vector(lisp, count);
    for (size_t index = 0; index < count; index++)
        vector_set(lisp->self, sorted, index, sort->items[indexes[index]]);
    weft_gc_keep_alive(sort);
    return sorted;
}

const builtin sort_builtins[] = {{PRIMITIVE, "sort", 2, 2, lisp_sort}, {0}};
