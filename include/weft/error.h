/* Errors. A function that returns int gives 0 or one of these codes, or else passes on the result
 * of a host's callback. More codes may be added. */
#pragma once
#include <weft/api.h>

enum {
    WEFT_EINVAL = -1,
    WEFT_ENOMEM = -2,
    WEFT_EBUSY = -3,
    WEFT_ETIMEDOUT = -4,
    WEFT_ECANCELED = -5,
    WEFT_ECLOSED = -6,
    WEFT_EIO = -7,
    WEFT_ENOTSUP = -8,
    WEFT_ENOGPU = -9,
    WEFT_EGPU = -10,
    WEFT_ENONAME = -11,
};

/* The code for a failed system call, by its errno: `if (error == WEFT_ERRNO(ENOENT))`. */
#define WEFT_ERRNO(number) (-1000 - (number))

/* The errno in a WEFT_ERRNO code, or 0 for any other code. Unlike other int results, this result is
 * not itself a code.
 * Any thread; never waits or collects. */
WEFT_API int weft_errno_of(int code);

/* What a code means, as a string that is never freed. Any thread; never waits or collects. */
WEFT_API const char *weft_strerror(int code);

/* The message of this task's latest failure, or "". The string is valid until the task fails again
 * or ends.
 * Any thread; never waits or collects. */
WEFT_API const char *weft_last_error(void);

/* Makes the formatted text this task's weft_last_error, and returns code. It lets a loop body say
 * why it failed. weft_last_error() may be among the arguments.
 * Any thread; never waits or collects. */
WEFT_API int weft_fail(int code, const char *format, ...) WEFT_PRINTF(2, 3);
