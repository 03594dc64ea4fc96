/* Values as text. weft_print keeps each line whole, whichever tasks are printing. */
#include "lisp.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEEPEST = 100 };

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

static void write_value(FILE *to, value shown, const nesting *around);

static void write_list(FILE *to, value list, const nesting *around) {
    fputc('(', to);
    for (value left = list; left; left = rest(left)) {
        if (left != list) fputc(' ', to);
        write_value(to, first(left), &(nesting){list, around});
    }
    fputc(')', to);
}

static void write_vector(FILE *to, vector *shown, const nesting *around) {
    fputc('[', to);
    for (size_t index = 0; index < shown->count; index++) {
        if (index > 0) fputc(' ', to);
        write_value(to, shown->items[index], &(nesting){shown, around});
    }
    fputc(']', to);
}

static void write_real(FILE *to, double number) {
    char text[32];
    snprintf(text, sizeof text, "%.15g", number);
    fprintf(to, "%s%s", text, strpbrk(text, ".en") ? "" : ".0");
}

static void write_value(FILE *to, value shown, const nesting *around) {
    if (is_endless(shown, around)) {
        fputs("...", to);
        return;
    }
    switch (kind_of(shown)) {
    case EMPTY:
    case PAIR: write_list(to, shown, around); break;
    case VECTOR: write_vector(to, shown, around); break;
    case BOOLEAN: fputs(shown == TRUE ? "#t" : "#f", to); break;
    case INTEGER: fprintf(to, "%lld", (long long)integer_of(shown)); break;
    case REAL: write_real(to, ((real *)shown)->number); break;
    case STRING: fprintf(to, "\"%s\"", ((string *)shown)->text); break;
    case SYMBOL: fputs(((symbol *)shown)->name->text, to); break;
    default: fprintf(to, "<%s>", kind_name(kind_of(shown)));
    }
}

/* The text is a collected object, so that a throw leaks nothing. */
static const char *join(context *lisp, value values, bool quote_strings) {
    char *buffer;
    size_t size;
    FILE *to = open_memstream(&buffer, &size);
    if (!to) fail_for_memory(lisp);
    for (; values; values = rest(values)) {
        if (kind_of(first(values)) == STRING && !quote_strings)
            fputs(((string *)first(values))->text, to);
        else
            write_value(to, first(values), NULL);
        if (rest(values)) fputc(' ', to);
    }
    bool whole = !ferror(to);
    char *text = fclose(to) == 0 && whole && buffer ? weft_gc_alloc_data(size + 1) : NULL;
    if (text) memcpy(text, buffer, size + 1);
    free(buffer);
    if (!text) fail_for_memory(lisp);
    return text;
}

const char *show(context *lisp, value shown) { return join(lisp, cons(lisp, shown, NIL), true); }

static value print(context *lisp, value arguments) {
    check(lisp, weft_print(STDOUT_FILENO, "%s", join(lisp, arguments, false)));
    return NIL;
}

const builtin print_builtins[] = {{PRIMITIVE, "print", 0, MANY, print}, {0}};
