/* What every test includes: cmocka, with the headers that it needs first, and Weft.
 * cmocka's assertions jump, so they belong on the test's own thread, outside tasks and bodies. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <weft.h>

#ifdef TEST_NAME
#include "tests/left_out.h"
#endif

/* Checks that a Weft call gives 0, and shows the cause if not. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != 0) fail_msg("%s: %s", #call, weft_last_error());                             \
    } while (0)

/* Checks that a Weft call gives the code, with a cause that contains the words. */
#define assert_fails(call, code, words)                                                            \
    do {                                                                                           \
        assert_int_equal(call, code);                                                              \
        if (!strstr(weft_last_error(), words))                                                     \
            fail_msg("\"%s\" does not mention \"%s\"", weft_last_error(), words);                  \
    } while (0)
