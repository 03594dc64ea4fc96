/* The Lisp's GPU arrays, on whichever driver the loader finds. */
#include "tests/lisp/run.h"

static void bodies_and_tasks_share_arrays(void **state) {
    (void)state;
    assert_program("gpu.lisp", "300 7.0 2093.0\n[0.5 2.0 6.125]\n");
}

static void mistakes_are_lisp_errors(void **state) {
    (void)state;
    static const char input[] = "(define xs (upload (vector 1 2)))\n"
                                "(gpu-map \"x + y\" xs (upload (vector 1)))\n"
                                "(gpu-map \"x + nonsense\" xs)\n"
                                "(download (gpu-map \"x + y\" xs))\n";
    ending result = run_lisp(NULL, input, strlen(input));
    assert_non_null(strstr(result.output, "input:2:1: the arrays differ in length\ninput:3:1: "));
    assert_non_null(strstr(result.output, "nonsense"));
    assert_non_null(strstr(result.output, "\n[2.0 4.0]\n"));
}

int main(void) {
    if (strcmp(run_lisp(NULL, "(gpu?)", 6).output, "#f\n") == 0) return 77;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bodies_and_tasks_share_arrays),
        cmocka_unit_test(mistakes_are_lisp_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
