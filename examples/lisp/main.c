/* A small Lisp, which docs/embedding.md walks through. This file starts Weft, runs a program or the
 * prompt on the main thread, and handles Ctrl-C. Usage: example-lisp [FILE] */
#include "lisp.h"
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static weft_task *_Atomic main_task;

/* Canceling the main task also cancels the bodies of its loops, however deeply they nest. */
static void interrupt(int number) {
    signal(number, interrupt); /* Windows has reset it */
    weft_cancel(main_task);    /* NOLINT(bugprone-signal-handler): it is made for this */
}

static void end_tasks(void) {
    weft_group_cancel(all_tasks);
    weft_group_wait(all_tasks);
}

/* Returns whether the outcome was a failure. weft_cancel_hold lets a canceled task still write. */
static bool report(value outcome) {
    if (kind_of(outcome) != FAILURE) return false;
    const failure *thrown = outcome;
    weft_cancel_hold();
    if (thrown->at)
        weft_print(STDERR_FILENO, "%s:%d:%d: %s", thrown->at->file, thrown->at->line,
                   thrown->at->column, thrown->message->text);
    else
        weft_print(STDERR_FILENO, "%s", thrown->message->text);
    weft_cancel_release();
    return true;
}

static value define_builtins(context *lisp, void *unused) {
    (void)unused;
    static const builtin *const tables[] = {
        form_builtins,   error_builtins, number_builtins,    list_builtins,
        vector_builtins, task_builtins,  generator_builtins, parallel_builtins,
        sort_builtins,   print_builtins, gpu_builtins,
    };
    for (size_t index = 0; index < sizeof tables / sizeof *tables; index++)
        for (const builtin *entry = tables[index]; entry->name; entry++)
            intern(lisp, entry->name)->global = (value)entry; /* static, so no barrier */
    return NIL;
}

/* The whole file is read first, so a program with a syntax error does nothing. */
static value run_file(context *lisp, void *path) {
    source from = {.next = {path, 1, 1}};
    check(lisp, weft_open(&from.descriptor, path, O_RDONLY, 0));
    list_builder program = {0};
    for (value expression; (expression = read_expression(lisp, &from)) != UNDEFINED;) {
        append(lisp, &program, expression);
        weft_gc_store(&program.last->at, lisp->at);
    }
    weft_close(from.descriptor);
    for (const pair *step = program.head; step; step = step->rest) {
        lisp->at = step->at;
        evaluate(lisp, step->first, NULL);
    }
    return NIL;
}

static value read_evaluate_print(context *lisp, void *from) {
    if (isatty(STDIN_FILENO)) weft_write(STDOUT_FILENO, "> ", 2, NULL);
    value expression = read_expression(lisp, from);
    value result = expression == UNDEFINED ? NIL : evaluate(lisp, expression, NULL);
    if (result) check(lisp, weft_print(STDOUT_FILENO, "%s", show(lisp, result)));
    return NIL;
}

static void run_prompt(void) {
    source from = {STDIN_FILENO, {"input", 1, 1}};
    while (!from.ended) {
        if (!report(run_in_new_context(read_evaluate_print, &from))) continue;
        drop_line(&from);
        while (weft_cancel_clear()) end_tasks();
    }
}

static _Noreturn void quit(int status, const char *why) {
    fprintf(stderr, "example-lisp: %s\n", why);
    exit(status);
}

int main(int count, char **arguments) {
    if (count > 2 || (count == 2 && arguments[1][0] == '-')) quit(2, "usage: example-lisp [FILE]");
    char size[16];
    snprintf(size, sizeof size, "%d", STACK_SIZE);
    if (weft_configure("stack_size", size) || weft_configure("coroutine_stack_size", size) ||
        weft_init() || register_object_type() || weft_group_new(&all_tasks))
        quit(1, weft_last_error());
    if (report(run_in_new_context(define_builtins, NULL))) return 1;
    main_task = weft_self();
    signal(SIGINT, interrupt);

    bool failed = false;
    if (count == 2)
        failed = report(run_in_new_context(run_file, arguments[1]));
    else
        run_prompt();
    end_tasks();
    return weft_canceled() ? 128 + SIGINT : failed;
}
