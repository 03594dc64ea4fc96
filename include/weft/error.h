/* Errors. A function that returns int gives 0 or one of these codes, or else passes on what a
 * function of the host's has returned. More may be added. */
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
};

/* What the system refuses has a code for each errno: `if (error == WEFT_ERRNO(ENOENT))`. */
#define WEFT_ERRNO(number) (-1000 - (number))

/* The errno in such a code, and 0 for any other. This int alone is not a code.
 * Any thread; never waits or collects. */
WEFT_API int weft_errno_of(int code);

/* What a code means, as a string that is never freed. Any thread; never waits or collects. */
WEFT_API const char *weft_strerror(int code);

/* The cause, in words, of this task's latest failure, or "". Valid until its next failure or
 * its end.
 * Any thread; never waits or collects. */
WEFT_API const char *weft_last_error(void);

/* Makes the formatted text this task's weft_last_error, and returns code. It lets a loop body say
 * why it failed. weft_last_error() may be among the arguments.
 * Any thread; never waits or collects. */
WEFT_API int weft_fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
