/* The reader, which turns UTF-8 text into values. Only the main thread uses it. It reads with
 * weft_read, so tasks run while it waits at the prompt, and Ctrl-C ends the wait. */
#include "lisp.h"
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { END = -1 };

static void refill(context *lisp, source *from) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    from->used = from->filled = 0;
    int error = weft_read(from->descriptor, from->buffer, sizeof from->buffer, &from->filled);
    from->ended = from->filled == 0 && error != WEFT_ECANCELED;
    check(lisp, error);
    if (!from->begun && from->filled >= 3 && !memcmp(from->buffer, byte_order_mark, 3))
        from->used = 3;
    from->begun = true;
}

/* CR and CRLF both look like LF. */
static int peek(context *lisp, source *from) {
    while (!from->ended) {
        if (from->used == from->filled) {
            refill(lisp, from);
            continue;
        }
        int byte = (unsigned char)from->buffer[from->used];
        if (byte != '\n' || !from->after_return) return byte == '\r' ? '\n' : byte;
        from->after_return = false;
        from->used++;
    }
    return END;
}

static void advance(source *from) {
    char byte = from->buffer[from->used++];
    from->after_return = byte == '\r';
    if (byte == '\r' || byte == '\n')
        from->next = (place){from->next.file, from->next.line + 1, 1};
    else if ((byte & 0xc0) != 0x80) /* the first byte of a character */
        from->next.column++;
}

/* After a syntax error, skips the input that has already arrived of the current line. */
void drop_line(source *from) {
    for (int line = from->next.line; from->used < from->filled && from->next.line == line;)
        advance(from);
}

static const place *mark_place(context *lisp, const source *from) {
    place *here = allocate(lisp, WEFT_GC_DATA, sizeof *here);
    *here = from->next;
    return lisp->at = here;
}

static int take(context *lisp, source *from) {
    int byte = peek(lisp, from);
    if (byte == END) return END;
    if ((iscntrl(byte) && !isspace(byte)) || byte >= 0xf8) {
        mark_place(lisp, from);
        fail(lisp, "the byte 0x%02x is not text; save the source as UTF-8", byte);
    }
    advance(from);
    return byte;
}

/* Gives the byte that follows the spaces and comments. */
static int skip_blanks(context *lisp, source *from) {
    for (bool in_comment = false;; take(lisp, from)) {
        int byte = peek(lisp, from);
        in_comment = byte == ';' || (in_comment && byte != '\n');
        if (byte == END || !(in_comment || isspace(byte))) return byte;
    }
}

static void add_to_token(context *lisp, source *from, size_t index, int byte) {
    if (index == sizeof from->token) fail(lisp, "this is longer than %zu bytes", index - 1);
    from->token[index] = (char)byte;
}

static int unescape(context *lisp, int byte) {
    if (byte == 'n') return '\n';
    if (byte != '"' && byte != '\\')
        fail(lisp, "this string has a \\ with no n, \" or \\ after it");
    return byte;
}

static value read_string(context *lisp, source *from) {
    size_t count = 0;
    take(lisp, from);
    for (int byte; (byte = take(lisp, from)) != '"';) {
        if (byte == END) fail(lisp, "this string is never closed");
        add_to_token(lisp, from, count++, byte == '\\' ? unescape(lisp, take(lisp, from)) : byte);
    }
    add_to_token(lisp, from, count, '\0');
    return make_string(lisp, from->token);
}

static value parse_number(context *lisp, const char *token) {
    char *end;
    long long integer = strtoll(token, &end, 10);
    if (!*end && integer >= -LARGEST_INTEGER && integer <= LARGEST_INTEGER)
        return make_integer(integer);
    double number = *end ? strtod(token, &end) : INFINITY;
    if (*end) fail(lisp, "%s is not a number", token);
    if (isinf(number)) fail(lisp, "%s is too large", token);
    return make_real(lisp, number);
}

static value read_atom(context *lisp, source *from) {
    size_t count = 0;
    for (int byte; (byte = peek(lisp, from)) != END && !isspace(byte);) {
        if (byte && strchr("()\";'", byte)) break;
        add_to_token(lisp, from, count++, take(lisp, from));
    }
    add_to_token(lisp, from, count, '\0');
    const char *token = from->token;
    if (isdigit((unsigned char)token[strspn(token, "+-.")])) return parse_number(lisp, token);
    if (!strcmp(token, "#t") || !strcmp(token, "#f")) return make_boolean(token[1] == 't');
    return intern(lisp, token);
}

static value read_list(context *lisp, source *from) {
    const place *start = lisp->at;
    list_builder items = {0};
    take(lisp, from);
    for (int byte; (byte = skip_blanks(lisp, from)) != ')'; lisp->at = start) {
        if (byte == END) fail(lisp, "this ( is never closed");
        append(lisp, &items, read_expression(lisp, from));
    }
    take(lisp, from);
    if (items.head) weft_gc_store(&items.head->at, start);
    return items.head;
}

static value read_quotation(context *lisp, source *from) {
    take(lisp, from);
    value quoted = read_expression(lisp, from);
    if (quoted == UNDEFINED) fail(lisp, "nothing follows this '");
    return cons(lisp, intern(lisp, "quote"), cons(lisp, quoted, NIL));
}

/* Leaves lisp->at at the start of the expression. */
value read_expression(context *lisp, source *from) {
    int byte = skip_blanks(lisp, from);
    if (byte == END) return UNDEFINED;
    mark_place(lisp, from);
    check_stack(lisp);
    switch (byte) {
    case '(': return read_list(lisp, from);
    case ')': fail(lisp, "this ) closes nothing");
    case '"': return read_string(lisp, from);
    case '\'': return read_quotation(lisp, from);
    default: return read_atom(lisp, from);
    }
}
