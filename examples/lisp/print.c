/* Values as text. weft_print keeps each line whole, whichever tasks are printing. */
#include "lisp.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEEPEST = 100 };

/* Text that grows. It is a collected object, so that a throw leaks nothing. */
typedef struct text {
    context *lisp;
    char *bytes;
    size_t length, room;
} text;

WEFT_PRINTF(2, 3) static void put(text *to, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t needed = to->length + (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    if (needed > to->room) {
        char *grown = weft_gc_alloc_data(to->room = 2 * needed);
        if (!grown) fail_for_memory(to->lisp);
        to->bytes = memcpy(grown, to->bytes, to->length);
    }
    va_start(args, format);
    to->length += (size_t)vsnprintf(to->bytes + to->length, to->room - to->length, format, args);
    va_end(args);
}

/* The lists and vectors around the value that is being written. */
typedef struct nesting {
    value container;
    const struct nesting *outer;
} nesting;

const char *kind_name(kind which) {
    static const char *const names[] = {
        [STRING] = "a string",   [SYMBOL] = "a name",         [PAIR] = "a list of items",
        [VECTOR] = "a vector",   [CLOSURE] = "a function",    [PRIMITIVE] = "a function",
        [FORM] = "a form",       [TAIL_FORM] = "a form",      [TASK] = "a task",
        [CHANNEL] = "a channel", [GENERATOR] = "a generator", [GPU_ARRAY] = "a GPU array",
    };
    return names[which];
}

static bool is_endless(value container, const nesting *around) {
    for (int depth = 1; around; around = around->outer, depth++)
        if (around->container == container || depth == DEEPEST) return true;
    return false;
}

static void write_value(text *to, value shown, const nesting *around);

static void write_list(text *to, value list, const nesting *around) {
    put(to, "(");
    for (value left = list; left; left = rest(left)) {
        if (left != list) put(to, " ");
        write_value(to, first(left), &(nesting){list, around});
    }
    put(to, ")");
}

static void write_vector(text *to, vector *shown, const nesting *around) {
    put(to, "[");
    for (size_t index = 0; index < shown->count; index++) {
        if (index > 0) put(to, " ");
        write_value(to, shown->items[index], &(nesting){shown, around});
    }
    put(to, "]");
}

static void write_real(text *to, double number) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", number);
    put(to, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

static void write_value(text *to, value shown, const nesting *around) {
    if (is_endless(shown, around)) {
        put(to, "...");
        return;
    }
    switch (kind_of(shown)) {
    case EMPTY:
    case PAIR: write_list(to, shown, around); break;
    case VECTOR: write_vector(to, shown, around); break;
    case BOOLEAN: put(to, "%s", shown == TRUE ? "#t" : "#f"); break;
    case INTEGER: put(to, "%lld", (long long)integer_of(shown)); break;
    case REAL: write_real(to, ((real *)shown)->number); break;
    case STRING: put(to, "\"%s\"", ((string *)shown)->text); break;
    case SYMBOL: put(to, "%s", ((symbol *)shown)->name->text); break;
    default: put(to, "<%s>", kind_name(kind_of(shown)));
    }
}

static const char *join(context *lisp, value values, bool quote_strings) {
    text *to = &(text){lisp, ""};
    for (; values; values = rest(values)) {
        if (kind_of(first(values)) == STRING && !quote_strings)
            put(to, "%s", ((string *)first(values))->text);
        else
            write_value(to, first(values), NULL);
        if (rest(values)) put(to, " ");
    }
    return to->bytes;
}

const char *show(context *lisp, value shown) { return join(lisp, cons(lisp, shown, NIL), true); }

static value print(context *lisp, value arguments) {
    check(lisp, weft_print(STDOUT_FILENO, "%s", join(lisp, arguments, false)));
    return NIL;
}

const builtin print_builtins[] = {{PRIMITIVE, "print", 0, MANY, print}, {0}};
