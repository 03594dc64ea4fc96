/* How Lisp values look in memory. A value is one word, so it passes as it is through channels,
 * tasks and coroutines. Its low bits are its tag:
 *
 *     ...xx1  an integer of 63 bits
 *     ...x10  a constant, such as #t
 *     ...000  the address of an object, which starts with its kind; or 0, the empty list
 *
 * Any task may read any object. As in Go, one that is being changed must not be used by another. */
#pragma once
#include <weft.h>

typedef void *value;
typedef struct context context;

#define NIL NULL
#define FALSE ((value)2)
#define TRUE ((value)6)
#define UNDEFINED ((value)10)
#define LARGEST_INTEGER (INT64_MAX / 2)

typedef enum kind {
    EMPTY, /* also an object that is still all zero */
    BOOLEAN,
    INTEGER,
    REAL,
    STRING,
    SYMBOL,
    PAIR,
    VECTOR,
    CLOSURE,
    PRIMITIVE,
    FORM,
    TAIL_FORM,
    TASK,
    CHANNEL,
    GENERATOR,
    GPU_ARRAY,
    BINDING, /* programs never see this kind or the next */
    FAILURE,
} kind;

typedef struct place {
    const char *file;
    int line, column;
} place;

typedef struct real {
    kind kind;
    double number;
} real;

typedef struct string {
    kind kind;
    char text[];
} string;

typedef struct symbol {
    kind kind;
    string *name;
    value global;
} symbol;

typedef struct pair {
    kind kind;
    value first, rest; /* rest is a list */
    const place *at;   /* if it was read from source text */
} pair;

typedef struct vector {
    kind kind;
    size_t count;
    value *items; /* a data object, which may have room for more */
} vector;

/* A local variable, and through outer all the others that are in scope. */
typedef struct binding {
    kind kind;
    symbol *name;
    value held;
    struct binding *outer;
} binding;

typedef struct closure {
    kind kind;
    value parameters, body;
    binding *scope;
} closure;

/* A PRIMITIVE is called with its arguments, and a FORM with their expressions. So is a TAIL_FORM,
 * but it gives the expression to go on with, in *scope. They are static, and never collected. */
typedef struct builtin {
    kind kind;
    const char *name;
    int fewest, most;
    value (*call)(context *lisp, value arguments);
    value (*form)(context *lisp, value operands, binding **scope);
} builtin;
enum { MANY = INT32_MAX };

typedef struct task {
    kind kind;
    uint32_t done;
    value function, result;
} task;

/* A CHANNEL, GENERATOR or GPU_ARRAY, which wraps the object that Weft has made for it. */
typedef struct handle {
    kind kind;
    void *inner;
} handle;

typedef struct failure {
    kind kind;
    string *message;
    const place *at;
} failure;

static inline bool is_object(value any) { return any && ((uintptr_t)any & 3) == 0; }

static inline kind kind_of(value any) {
    if (is_object(any)) return *(const kind *)any;
    return !any ? EMPTY : (uintptr_t)any & 1 ? INTEGER : BOOLEAN;
}

static inline value make_integer(int64_t number) { return (value)((uintptr_t)number << 1 | 1); }
static inline int64_t integer_of(value integer) { return (intptr_t)integer >> 1; }
static inline value make_boolean(bool truth) { return truth ? TRUE : FALSE; }

/* Accessors for lists that are known to be long enough. */
static inline value first(value list) { return ((pair *)list)->first; }
static inline value rest(value list) { return ((pair *)list)->rest; }
static inline value second(value list) { return first(rest(list)); }
static inline value third(value list) { return second(rest(list)); }
