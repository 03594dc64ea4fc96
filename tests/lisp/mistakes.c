/* What the Lisp says about bad text and bad programs, and text as editors save it. */
#include "tests/lisp/run.h"

static void assert_refused(const char *text, size_t size, const char *message) {
    ending result = run_lisp("/dev/stdin", text, size);
    assert_string_equal(result.output, message);
    assert_int_equal(result.status, 1);
}

static void assert_fails_with(const char *text, const char *message) {
    assert_refused(text, strlen(text), message);
}

static void a_file_with_bad_text_does_nothing(void **state) {
    (void)state;
    assert_fails_with("(print 1)\n  (print (+ 1 2)\n", "/dev/stdin:2:3: this ( is never closed\n");
    assert_fails_with("(print \"é\" \"a)\n", "/dev/stdin:1:12: this string is never closed\n");
    assert_refused("\xff\xfe(\0)\0", 6,
                   "/dev/stdin:1:1: the byte 0xff is not text; save the source as UTF-8\n");
    assert_refused("(\0)\0", 4,
                   "/dev/stdin:1:2: the byte 0x00 is not text; save the source as UTF-8\n");
}

static void the_prompt_goes_on_at_the_next_line(void **state) {
    (void)state;
    assert_session("1) 2\n(+ 1x 2)\n4611686018427387904\n1e999\n\"\\q\"\n-4611686018427387903\n'",
                   "1\n"
                   "input:1:2: this ) closes nothing\n"
                   "input:2:4: 1x is not a number\n"
                   "input:3:1: 4611686018427387904 is too large\n"
                   "input:4:1: 1e999 is too large\n"
                   "input:5:1: this string has a \\ with no n, \" or \\ after it\n"
                   "-4611686018427387903\n"
                   "input:7:1: nothing follows this '\n");
}

static void text_past_the_limits_is_refused(void **state) {
    (void)state;
    static char text[100000];
    assert_refused(memset(text, 'a', sizeof text), sizeof text,
                   "/dev/stdin:1:1: this is longer than 4095 bytes\n");
    ending result = run_lisp("/dev/stdin", memset(text, '(', sizeof text), sizeof text);
    assert_non_null(strstr(result.output, ": nested too deeply\n"));
}

static void line_ends_and_a_byte_order_mark_change_nothing(void **state) {
    (void)state;
    static const char message[] = "a\nb\n/dev/stdin:5:2: c is not defined\n";
    assert_fails_with("; one\n(print \"a\nb\")\n\n c", message);
    assert_fails_with("\xef\xbb\xbf; one\r\n(print \"a\r\nb\")\r\n\r\n c\r\n", message);
    assert_fails_with("; one\r(print \"a\rb\")\r\r c\r", message);
}

static void a_file_that_cannot_be_read_is_named(void **state) {
    (void)state;
    ending result = run_lisp("absent.lisp", "", 0);
    assert_non_null(strstr(result.output, "absent.lisp"));
    assert_non_null(strstr(result.output, "No such file"));
    assert_int_equal(result.status, 1);
}

static void an_error_has_the_place_where_it_was_first_thrown(void **state) {
    (void)state;
    assert_fails_with("(define (f i)\n  (first i))\n"
                      "(next (generator (await (spawn (parallel 1 f)))))",
                      "/dev/stdin:2:3: expected a list of items, not 0\n");
}

static void bad_programs_get_errors(void **state) {
    (void)state;
    assert_session("(1 2)\n"
                   "((lambda (a) a))\n"
                   "(get (vector) 0)\n"
                   "(* 4611686018427387903 2)\n"
                   "(let (a) a)\n"
                   "(cons 1)\n"
                   "(let ((c (channel))) (close c) (send c 1))\n"
                   "(let ((v (vector))) (push! v v) (+ v))\n",
                   "input:1:1: expected a function, not 1\n"
                   "input:2:1: the arguments () do not match the parameters (a)\n"
                   "input:3:1: there is no item 0 in a vector of 0\n"
                   "input:4:1: integer overflow\n"
                   "input:5:1: expected (name expression), not a\n"
                   "input:6:1: too few arguments for cons\n"
                   "input:7:32: cannot send on a closed channel\n"
                   "input:8:33: expected a number, not [...]\n");
}

static void a_generator_cannot_yield_everywhere(void **state) {
    (void)state;
    assert_session("(next (generator (parallel 9 yield)))\n"
                   "(next (generator (sort (vector 1 2) (lambda (a b) (yield a)))))\n"
                   "(define g (generator (next g))) (next g)\n"
                   "(next (generator (try (finally 1 (error \"ends the hold\")) yield)))\n",
                   "input:1:18: only a generator's own body can yield\n"
                   "input:2:51: a coroutine cannot yield inside a pin or a managed cfunction\n"
                   "input:3:22: the coroutine is running\n"
                   "\"ends the hold\"\n");
}

static void running_out_of_memory_can_be_caught(void **state) {
    (void)state;
    setenv("WEFT_HEAP_LIMIT", "16M", true);
    assert_session("(try (parallel 9999999 -) print) (parallel 4611686018427387903 -)\n(+ 1 2)",
                   "out of memory\nout of memory\n3\n");
    unsetenv("WEFT_HEAP_LIMIT");
}

static void with_no_gpu_an_upload_says_why(void **state) {
    (void)state;
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    ending result = run_lisp("gpu.lisp", "", 0);
    assert_false(weft_gpu_available());
    assert_non_null(strstr(result.output, "gpu.lisp:3:12: "));
    assert_non_null(strstr(result.output, weft_last_error()));
    assert_int_equal(result.status, 1);
}

int main(void) {
    if (EMULATED) return 77; /* it starts many processes, which is slow there */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_with_bad_text_does_nothing),
        cmocka_unit_test(the_prompt_goes_on_at_the_next_line),
        cmocka_unit_test(text_past_the_limits_is_refused),
        cmocka_unit_test(line_ends_and_a_byte_order_mark_change_nothing),
        cmocka_unit_test(a_file_that_cannot_be_read_is_named),
        cmocka_unit_test(an_error_has_the_place_where_it_was_first_thrown),
        cmocka_unit_test(bad_programs_get_errors),
        cmocka_unit_test(a_generator_cannot_yield_everywhere),
        cmocka_unit_test(running_out_of_memory_can_be_caught),
        cmocka_unit_test(with_no_gpu_an_upload_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
