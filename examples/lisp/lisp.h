/* What the interpreter's files offer each other. Whatever takes a context may throw. */
#pragma once
#include "value.h"

/* The state of one task, loop body or generator, kept on its stack. Nothing is thread-local. */
struct context {
    weft_task *self;
    struct handler *handler; /* the innermost */
    const char *stack_limit;
    const place *at; /* what is being read or evaluated */
    unsigned calls;
    bool may_yield;
};

/* object.c */
int register_object_type(void);
void *allocate(context *lisp, weft_gc_type type, size_t size);
void *make_object(context *lisp, kind which, size_t size);
pair *cons(context *lisp, value head, value tail);
handle *make_handle(context *lisp, kind which, void *inner);
real *make_real(context *lisp, double number);
string *make_string(context *lisp, const char *text);
symbol *intern(context *lisp, const char *name);

/* list.c */
typedef struct list_builder {
    pair *head, *last;
} list_builder;
void append(context *lisp, list_builder *list, value item);
int64_t length(value list);

/* vector.c */
vector *make_vector(context *lisp, size_t count);
void vector_set(weft_task *self, vector *target, size_t index, value item);

/* number.c */
double expect_number(context *lisp, value given);
size_t expect_count(context *lisp, value given);

/* error.c. An outcome is a result, or the failure that was thrown instead. */
enum { STACK_SIZE = 1 << 20 };
typedef value action(context *lisp, void *arg);
value run_in_new_context(action *fn, void *arg);
value attempt(context *lisp, action *fn, void *arg);
value result_of(context *lisp, value outcome);
_Noreturn void fail(context *lisp, const char *format, ...) WEFT_PRINTF(2, 3);
_Noreturn void fail_for_memory(context *lisp);
void check(context *lisp, int code);
void check_stack(context *lisp);
void *expect(context *lisp, value given, kind wanted);

/* evaluate.c */
value evaluate(context *lisp, value expression, binding *scope);
value all_but_last(context *lisp, value body, binding *scope);
value apply(context *lisp, value function, value arguments);
value call_thunk(context *lisp, value function);
value *find_variable(context *lisp, symbol *name, binding *scope);
binding *make_binding(context *lisp, value name, value held, binding *outer);
closure *make_closure(context *lisp, value parameters, value body, binding *scope);

/* read.c */
typedef struct source {
    int descriptor;
    place next;
    bool begun, ended, after_return;
    size_t used, filled;
    char buffer[4096], token[4096];
} source;
value read_expression(context *lisp, source *from); /* UNDEFINED at the end */
void drop_line(source *from);

/* print.c */
const char *kind_name(kind which);
const char *show(context *lisp, value shown);

/* Each ends with an entry that has no name. */
extern const builtin form_builtins[], error_builtins[], number_builtins[], list_builtins[],
    vector_builtins[], print_builtins[], task_builtins[], generator_builtins[], parallel_builtins[],
    sort_builtins[], gpu_builtins[];

/* task.c */
extern weft_group *all_tasks;
