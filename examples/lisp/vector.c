/* Vectors that grow. The items lie outside the vector object, and the vector's trace function reads
 * them. Growing changes several fields, so it happens inside a critical section, where no
 * collection can stop the task. */
#include "lisp.h"
#include <string.h>

static value *make_items(context *lisp, size_t count) {
    if (count > SIZE_MAX / sizeof(value)) fail_for_memory(lisp);
    return allocate(lisp, WEFT_GC_DATA, count * sizeof(value));
}

static void replace_items(weft_task *self, vector *target, value *items, size_t count) {
    weft_gc_critical_begin(self);
    target->items = items;
    target->count = count;
    weft_gc_changed(target);
    weft_gc_critical_end(self);
}

vector *make_vector(context *lisp, size_t count) {
    vector *made = make_object(lisp, VECTOR, sizeof *made);
    replace_items(lisp->self, made, memset(make_items(lisp, count), 0, count * sizeof(value)),
                  count);
    return made;
}

void vector_set(weft_task *self, vector *target, size_t index, value item) {
    weft_gc_critical_begin(self);
    target->items[index] = item;
    weft_gc_changed(target);
    weft_gc_critical_end(self);
}

static void push(context *lisp, vector *target, value item) {
    size_t count = target->count, size = count * sizeof(value);
    value *items = target->items;
    if (size == weft_gc_size(items)) items = memcpy(make_items(lisp, 2 * count), items, size);
    items[count] = NIL;
    replace_items(lisp->self, target, items, count + 1);
    vector_set(lisp->self, target, count, item);
}

static size_t expect_index(context *lisp, const vector *within, value given) {
    size_t index = expect_count(lisp, given);
    if (index >= within->count)
        fail(lisp, "there is no item %zu in a vector of %zu", index, within->count);
    return index;
}

static value lisp_vector(context *lisp, value arguments) {
    vector *made = make_vector(lisp, 0);
    for (; arguments; arguments = rest(arguments)) push(lisp, made, first(arguments));
    return made;
}

static value count_items(context *lisp, value arguments) {
    const vector *counted = expect(lisp, first(arguments), VECTOR);
    return make_integer((int64_t)counted->count);
}

static value get_item(context *lisp, value arguments) {
    const vector *from = expect(lisp, first(arguments), VECTOR);
    value item = from->items[expect_index(lisp, from, second(arguments))];
    weft_gc_keep_alive(from); /* the items alone are data, and keep nothing alive */
    return item;
}

static value put_item(context *lisp, value arguments) {
    vector *target = expect(lisp, first(arguments), VECTOR);
    vector_set(lisp->self, target, expect_index(lisp, target, second(arguments)), third(arguments));
    return NIL;
}

static value push_item(context *lisp, value arguments) {
    push(lisp, expect(lisp, first(arguments), VECTOR), second(arguments));
    return NIL;
}

const builtin vector_builtins[] = {
    {PRIMITIVE, "vector", 0, MANY, lisp_vector}, {PRIMITIVE, "count", 1, 1, count_items},
    {PRIMITIVE, "get", 2, 2, get_item},          {PRIMITIVE, "put!", 3, 3, put_item},
    {PRIMITIVE, "push!", 2, 2, push_item},       {0},
};
