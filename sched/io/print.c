/* Printing whole lines. Each is written before its call returns, which keeps a task's order. */
#include "base/runtime/memory.h"
#include "sched/io/file_lock.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>

static int write_line(int descriptor, const char *line, size_t size, uint64_t deadline) {
    weft__identity file;
    weft__file_lock *turn;
    int error = weft__error_of(weft__descriptor_identify(descriptor, &file));
    if (!error) error = weft__file_lock_take(&turn, &file, WEFT__WHOLE_LINE, deadline);
    if (error) return weft__descriptor_fail(error, "write to", descriptor);
    size_t written;
    error = weft_write_until(descriptor, line, size, &written, deadline);
    bool interrupted = error == WEFT_ECANCELED || error == WEFT_ETIMEDOUT;
    if (interrupted && written > 0 && weft_cancel_hold() == 0) {
        error = weft_write(descriptor, line + written, size - written, NULL);
        weft_cancel_release();
    }
    weft__file_lock_give(turn);
    return error;
}

/* Out of line, since it reads errno and its caller may have changed thread. */
__attribute__((noinline, format(printf, 3, 0))) static int print(int descriptor, uint64_t deadline,
                                                                 const char *format, va_list args) {
    if (!format) return weft_fail(WEFT_EINVAL, "there is no format to print");
    char room[512];
    va_list copy;
    va_copy(copy, args);
    int length = vsnprintf(room, sizeof room, format, copy);
    va_end(copy);
    if (length < 0) return weft_fail(WEFT_EINVAL, "cannot format the line: %s", strerror(errno));
    size_t size = (size_t)length + 1;
    char *line = size <= sizeof room ? room : weft__alloc(size);
    if (!line) return WEFT_ENOMEM;
    if (line != room) vsnprintf(line, size, format, args);
    line[length] = '\n';
    int error = write_line(descriptor, line, size, deadline);
    if (line != room) weft__free(line);
    return error;
}

int weft_print_until(int descriptor, uint64_t deadline, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int error = print(descriptor, deadline, format, args);
    va_end(args);
    return error;
}

int weft_print(int descriptor, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int error = print(descriptor, WEFT_FOREVER, format, args);
    va_end(args);
    return error;
}
