/* Python loads the shared library late, with ctypes, and works with it: see static_tls.py. */
#include "stress_tests/harness/stress.h"

static char python[] = "/usr/bin/python3";

static void prepare(void) {
    if (STRESS_SANITIZED || EMULATED) stress_skip("Python cannot load this build of the library");
    stress_need_file(python);
    stress_need_file(PYTHON_HOST);
}

static void run(uint64_t unused) {
    (void)unused;
    stress_ending ending =
        stress_program(python, (char *[]){python, "-I", PYTHON_HOST, SHARED_LIBRARY, NULL});
    stress_check(ending.status == 0 && !*ending.errors, "Python ended with status %#x and: %s",
                 ending.status, ending.errors);
}

STRESS_SCENARIO(.name = "static-tls", .prepare = prepare, .round = run,
                .summary = "Python's ctypes loads the library, and runs a loop and a cfunction")
