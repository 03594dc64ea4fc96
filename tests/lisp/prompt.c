/* Ctrl-C, typed at the Lisp's prompt on a terminal. */
#include "tests/test.h"
#include <poll.h>
#include <pty.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int terminal;
static pid_t lisp;

static void type(const char *keys) {
    assert_int_equal(write(terminal, keys, strlen(keys)), strlen(keys));
}

/* Reads up to the end of the words. */
static void see(const char *words) {
    char seen[4096] = "";
    for (size_t count = 0; !strstr(seen, words); count++)
        if (count == sizeof seen - 1 || poll(&(struct pollfd){terminal, POLLIN}, 1, 30000) != 1 ||
            read(terminal, &seen[count], 1) != 1)
            fail_msg("waiting for \"%s\", saw \"%s\"", words, seen);
}

/* The terminal does not echo, so all that is seen comes from the Lisp. */
static int start(void **threads) {
    struct termios modes = {.c_cflag = CS8 | CREAD,
                            .c_lflag = ICANON | ISIG | NOFLSH,
                            .c_cc = {[VINTR] = '\3', [VEOF] = '\4'}};
    setenv("WEFT_THREADS", *threads, true);
    lisp = forkpty(&terminal, NULL, &modes, NULL);
    if (lisp == 0) {
        execl(LISP, LISP, NULL);
        _exit(127);
    }
    return lisp < 0;
}

static int hang_up(void **state) {
    (void)state;
    return close(terminal);
}

/* The expression prints "going" and never ends. */
static void interrupt(const char *expression, const char *answer) {
    type(expression);
    see("going\n");
    type("\3");
    see(answer);
    see("interrupted\n> ");
    type("(await (spawn (parallel 3 (lambda (i) (sleep 0) i))))\n");
    see("[0 1 2]\n> ");
}

static void control_c_ends_any_evaluation(void **state) {
    (void)state;
    see("> ");
    type("(define (spin) (spin))\n(define (go) (print 'going) (spin))\n");
    interrupt("(go)\n", "");
    interrupt("(parallel 4 (lambda (i) (parallel 4 (lambda (j) (parallel 4 (lambda (k)"
              "  (if (= (+ i j k) 0) (go) (= k 1) (receive (channel)) (spin))))))))\n",
              "");
    interrupt("(await (spawn (next (generator (sort (vector 1 2) (lambda (a b) (go)))))))\n", "");
    interrupt("(let again () (try (go) (lambda (message) (again))))\n", "");
    interrupt("(finally (go) (begin (sleep 0.001) (print (parallel 2 -))))\n", "[0 -1]\n");

    /* At the prompt it drops what was half typed, and ends the tasks that were left running. */
    interrupt("(spawn (finally (go) (set! go 'ended))) (+ 1\n", "");
    type("go\n");
    see("ended\n> ");

    int status;
    type("\4");
    assert_int_equal(waitpid(lisp, &status, 0), lisp);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"on 1 thread", control_c_ends_any_evaluation, start, hang_up, "1"},
        {"on 16 threads", control_c_ends_any_evaluation, start, hang_up, "16"},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
