/* `weft train` with each of OpenBLAS's builds, and with little room for their buffers. The builds
 * other than the system's are in folders under OTHER_BLAS, and their tests are skipped if not. */
#include "tests/train/harness.h"
#include <stdio.h>
#include <unistd.h>

/* Products of this size are past OpenBLAS's paths for small matrices, which need no buffer. */
#define JOB                                                                                        \
    "weft train --device cpu --json --data wide --layers 256,256,10 --steps 12 --batch 64 "        \
    "--rates 0.001,0.002,0.003,0.004,0.005,0.006,0.007,0.008 "

static int set_up(void **state) {
    int error = enter_scratch(state);
    if (!error) write_data("wide", &(data_spec){256, 64, 16, 16, 10});
    return error;
}

/* Returns the start of a line of shell that selects the build. NULL is the system's. */
static const char *select_build(const char *name) {
    static char text[1024];
    if (!name) return "";
    snprintf(text, sizeof text, "%s/openblas-%s/libopenblas.so.0", OTHER_BLAS, name);
    if (access(text, R_OK)) skip();
    snprintf(text, sizeof text, "export LD_LIBRARY_PATH='%s/openblas-%s';", OTHER_BLAS, name);
    return text;
}

static void threads_do_not_matter(void **state) {
    const char *build = select_build(*state);
    assert_shell("%s" JOB "--steps 400 --threads 1 --save alone", build);
    assert_shell("%s" JOB "--steps 400 --threads 8 --save shared && cmp alone shared", build);
}

/* Whether calls without a lock collide is a matter of chance, so this checks the precaution. */
static void the_serial_build_trains_one_model_at_a_time(void **state) {
    (void)state;
    const outcome *result = shell("%s" JOB "--threads 8", select_build("serial"));
    assert_succeeded(result);
    assert_non_null(strstr(result->err, "training 1 model at a time: this OpenBLAS is the serial"));
    assert_string_equal(shell("%s" JOB "--threads 1", select_build("serial"))->err, "");
}

/* At every limit the run gives the right weights or says what is short. The limit on processor
 * time only ends a run that spins, and fails the test. */
static void a_limit_on_address_space_never_hangs(void **state) {
    if (SANITIZED) skip(); /* a sanitizer needs terabytes of it */
    const char *build = select_build(*state);
    assert_shell("%s" JOB "--threads 1 --save free", build);
    int refused = 0, trained = 0;
    for (int mebibytes = 250; mebibytes <= 2500; mebibytes += mebibytes / 8) {
        const outcome *result = shell("%s ulimit -t 20; ulimit -v %d; " JOB
                                      "--threads 4 --save limited && cmp free limited",
                                      build, mebibytes << 10);
        if (result->status != 1 || !strstr(result->err, "address space")) assert_succeeded(result);
        refused += strstr(result->err, "of address space for OpenBLAS") != NULL;
        trained += !result->status;
    }
    assert_true(refused > 0 && trained > 0);
}

static void a_limit_on_data_never_hangs(void **state) {
    (void)state;
    if (SANITIZED) skip();
    assert_refused(shell("ulimit -t 20; ulimit -d 128000; " JOB "--threads 1"), 1,
                   "of address space for OpenBLAS");
}

#define WITH_BUILD(test, name)                                                                     \
    { #test " with " name, test, .initial_state = (name) }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_do_not_matter),
        WITH_BUILD(threads_do_not_matter, "serial"),
        WITH_BUILD(threads_do_not_matter, "openmp"),
        cmocka_unit_test(the_serial_build_trains_one_model_at_a_time),
        cmocka_unit_test(a_limit_on_address_space_never_hangs),
        WITH_BUILD(a_limit_on_address_space_never_hangs, "serial"),
        WITH_BUILD(a_limit_on_address_space_never_hangs, "openmp"),
        cmocka_unit_test(a_limit_on_data_never_hangs),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch);
}
