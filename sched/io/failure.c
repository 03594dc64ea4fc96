/* The messages of failed input and output. */
#include "sched/io/descriptor.h"

const char *weft__reason(int error) {
    if (error == WEFT_ECLOSED) return "it was closed meanwhile";
    if (error == WEFT_ECANCELED) return "canceled";
    if (error == WEFT_ETIMEDOUT) return "the deadline passed";
    return weft_errno_of(error) ? weft_strerror(error) : weft_last_error();
}

int weft__path_fail(int error, const char *verb, const char *path) {
    return error ? weft_fail(error, "cannot %s \"%s\": %s", verb, path, weft__reason(error)) : 0;
}

/* Its frame is large, and stack probes would touch another page of every task that it were inlined
 * into. Timeouts are frequent and should be cheap, so the path is looked up only for a system
 * error. */
__attribute__((noinline)) static int describe_failure(int error, const char *verb, int descriptor) {
    char path[WEFT__PATH_SIZE];
    if (!weft_errno_of(error) || !weft__descriptor_path(descriptor, path))
        return weft_fail(error, "cannot %s descriptor %d: %s", verb, descriptor,
                         weft__reason(error));
    return weft_fail(error, "cannot %s \"%s\" (descriptor %d): %s", verb, path, descriptor,
                     weft__reason(error));
}

int weft__descriptor_fail(int error, const char *verb, int descriptor) {
    return error ? describe_failure(error, verb, descriptor) : 0;
}
