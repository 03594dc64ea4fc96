/* Lists. Programs cannot change a pair, so no list is circular. */
#include "lisp.h"

/* The new pair is younger than the pair that it is stored in, so the store needs the write
 * barrier. */
void append(context *lisp, list_builder *list, value item) {
    pair *added = cons(lisp, item, NIL);
    if (list->last)
        weft_gc_store(&list->last->rest, added);
    else
        list->head = added;
    list->last = added;
}

int64_t length(value list) {
    int64_t count = 0;
    for (; list; list = rest(list)) count++;
    return count;
}

static value lisp_list(context *lisp, value arguments) {
    (void)lisp;
    return arguments;
}

static value lisp_cons(context *lisp, value arguments) {
    value tail = second(arguments);
    return cons(lisp, first(arguments), tail ? expect(lisp, tail, PAIR) : NIL);
}

static value lisp_first(context *lisp, value arguments) {
    return first(expect(lisp, first(arguments), PAIR));
}

static value lisp_rest(context *lisp, value arguments) {
    return rest(expect(lisp, first(arguments), PAIR));
}

static value is_empty(context *lisp, value arguments) {
    (void)lisp;
    return make_boolean(!first(arguments));
}

static value is_same(context *lisp, value arguments) {
    (void)lisp;
    return make_boolean(first(arguments) == second(arguments));
}

const builtin list_builtins[] = {
    {PRIMITIVE, "list", 0, MANY, lisp_list},
    {PRIMITIVE, "cons", 2, 2, lisp_cons},
    {PRIMITIVE, "first", 1, 1, lisp_first},
    {PRIMITIVE, "rest", 1, 1, lisp_rest},
    {PRIMITIVE, "empty?", 1, 1, is_empty},
    {PRIMITIVE, "same?", 2, 2, is_same},
    {0},
};
