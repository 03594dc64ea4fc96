/* The example programs that need no GPU. */
#include "tests/lisp/run.h"

static void nested_loops_count_queens(void **state) {
    (void)state;
    assert_program("queens.lisp", "by first column: [0 1 1 0]\nin all: 2\n");
}

static void a_pipeline_of_tasks_finds_primes(void **state) {
    (void)state;
    assert_program("sieve.lisp", "[2 3 5 7 11 13 17 19 23 29 31 37]\n");
}

static void generators_nest_wait_and_change_task(void **state) {
    (void)state;
    assert_program("generators.lisp", "[0 1 1 2 3 5 8 13 21 34 55 89]\n"
                                      "[a b c d e]\n"
                                      "[0 1 1] [4 9 25] [64 169 441]\n");
}

static void errors_cross_tasks_loops_and_generators(void **state) {
    (void)state;
    assert_program("errors.lisp", "in a builtin: expected a number, not two\n"
                                  "in a task: division by zero\n"
                                  "in nested loops: 7 by 7\n"
                                  "1 caught inside\n"
                                  "in a generator: not caught\n"
                                  "which has ended: #f\n"
                                  "cleaning up\n"
                                  "after finally: passing through\n"
                                  "recursion: nested too deeply\n"
                                  "in a task: nested too deeply\n"
                                  "in a loop: nested too deeply\n"
                                  "in a generator: nested too deeply\n");
}

static void qsort_calls_closures(void **state) {
    (void)state;
    assert_program("sort.lisp", "[0 14 5 19 10 1 15 6 20 11 2 16]\n"
                                "[0 1 2 5 6 10 11 14 15 16 19 20]\n"
                                "[[3 1 2] [2 3 1] [1 2 3]]\n"
                                "[[5 1] [9 4] [7 8]]\n"
                                "expected a number, not \"one\"\n"
                                "[1.5 2 3]\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_loops_count_queens),
        cmocka_unit_test(a_pipeline_of_tasks_finds_primes),
        cmocka_unit_test(generators_nest_wait_and_change_task),
        cmocka_unit_test(errors_cross_tasks_loops_and_generators),
        cmocka_unit_test(qsort_calls_closures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
