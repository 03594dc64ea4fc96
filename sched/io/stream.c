/* Reading, writing, accepting, connecting and printing, on descriptors of any kind.
 *
 * Each call tries first, and waits in the poller only if it would have blocked. How it tries
 * depends on the descriptor:
 *
 *   socket         a non-blocking call
 *   regular file   a blocking call, through weft__file_run
 *   anything else  as device.h says
 *
 * accept has no flag against blocking, so unless the listener is non-blocking, it is tried with
 * weft__try_when_ready. */
#include "sched/io/stream.h"
#include "base/runtime/memory.h"
#include "sched/io/descriptor_lock.h"
#include "sched/io/device.h"
#include "sched/io/file.h"
#include "sched/thread/hidden.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/task.h>

/* ---- Waiting for readiness. ---- */

static int wait_for(int descriptor, unsigned events, uint64_t deadline) {
    if (deadline != WEFT_FOREVER && weft_now() >= deadline) return WEFT_ETIMEDOUT;
    return weft__device_wait(descriptor, events, deadline);
}

static int await_ready(int descriptor, unsigned events, int *ready, uint64_t deadline) {
    int error = weft_canceled() ? WEFT_ECANCELED : 0;
    while (!error) {
        weft__transfer_maybe_yield();
        *ready = weft__descriptor_ready(descriptor, events);
        if (*ready != 0) return weft__error_of(*ready);
        error = wait_for(descriptor, events, deadline);
    }
    return error;
}

int weft_poll_until(int descriptor, unsigned events, unsigned *ready, uint64_t deadline) {
    if (weft__may_hide_frames())
        return weft__call_hidden(weft_poll_until, descriptor, events, ready, deadline);
    if (!events || events & ~(unsigned)(WEFT_READABLE | WEFT_WRITABLE))
        return weft_fail(WEFT_EINVAL, "the events must be WEFT_READABLE, WEFT_WRITABLE or both");
    int found = 0, error = await_ready(descriptor, events, &found, deadline);
    if (ready) *ready = error ? 0 : (unsigned)found;
    return weft__descriptor_fail(error, "wait for", descriptor);
}

int weft_poll(int descriptor, unsigned events, unsigned *ready) {
    return weft_poll_until(descriptor, events, ready, WEFT_FOREVER);
}

/* ---- Reading and writing, and accepting. ---- */

static int try_transfer(weft__transfer *transfer, ptrdiff_t *transferred, uint64_t deadline) {
    *transferred = weft__descriptor_try_socket(transfer);
    if (*transferred != -ENOTSOCK) return weft__error_of(*transferred);
    weft__identity file;
    int error = weft__error_of(weft__descriptor_identify(transfer->descriptor, &file));
    if (error) return error;
    if (file.kind == WEFT__FILE)
        return weft__file_run(weft__file_transfer, transfer, transferred, deadline);
    return weft__device_try(transfer, &file, transferred, deadline);
}

/* A failure of the quick try is left to the careful one, since it may be no failure yet: accept
 * gives EMFILE even when no connection is waiting. */
static int try_accept(weft__transfer *transfer, ptrdiff_t *connection, uint64_t deadline) {
    *connection = weft__descriptor_try_accept(transfer);
    if (*connection >= 0 || *connection == -EAGAIN) return weft__error_of(*connection);
    int listens = weft__descriptor_listens(transfer->descriptor);
    if (listens == 0) return weft_fail(WEFT_EINVAL, "the socket is not listening");
    if (listens < 0) return weft__error_of(listens);
    weft__identity file;
    int error = weft__error_of(weft__descriptor_identify(transfer->descriptor, &file));
    if (error) return error;
    return weft__try_when_ready(weft__descriptor_accept, transfer, &file, connection, deadline);
}

int weft__keep_trying(weft__attempt *attempt, weft__transfer *transfer, ptrdiff_t *result,
                      uint64_t deadline) {
    int error = weft_canceled() ? WEFT_ECANCELED : 0;
    while (!error) {
        weft__transfer_maybe_yield();
        error = attempt(transfer, result, deadline);
        if (error != WEFT_ERRNO(EAGAIN) && error != WEFT_ERRNO(EINTR)) break;
        error = wait_for(transfer->descriptor, transfer->direction, deadline);
    }
    return error;
}

int weft_read_until(int descriptor, void *data, size_t size, size_t *count, uint64_t deadline) {
    if (weft__may_hide_frames())
        return weft__call_hidden(weft_read_until, descriptor, data, size, count, deadline);
    weft__transfer transfer = {descriptor, WEFT_READABLE, data, size, -1};
    ptrdiff_t transferred = 0;
    int error = weft__transfer_check(&transfer, count);
    if (!error && size > 0)
        error = weft__keep_trying(try_transfer, &transfer, &transferred, deadline);
    if (!error) *count = (size_t)transferred;
    return weft__descriptor_fail(error, "read", descriptor);
}

/* It hides its own frame too, since not every convention has a tail call that adds an argument. */
int weft_read(int descriptor, void *data, size_t size, size_t *count) {
    if (weft__may_hide_frames())
        return weft__call_hidden(weft_read_until, descriptor, data, size, count, WEFT_FOREVER);
    return weft_read_until(descriptor, data, size, count, WEFT_FOREVER);
}

/* A size of 0 is still written once, since on a datagram socket it sends a datagram. */
int weft_write_until(int descriptor, const void *data, size_t size, size_t *count,
                     uint64_t deadline) {
    if (weft__may_hide_frames())
        return weft__call_hidden(weft_write_until, descriptor, data, size, count, deadline);
    weft__transfer rest = {descriptor, WEFT_WRITABLE, (char *)data, size, -1};
    int error = weft__transfer_check(&rest, count);
    while (!error) {
        ptrdiff_t transferred = 0;
        error = weft__keep_trying(try_transfer, &rest, &transferred, deadline);
        if (transferred > 0) rest.size -= (size_t)transferred; /* a close may have cut it short */
        if (error || rest.size == 0) break;
        rest.data += transferred;
        if (transferred == 0) error = WEFT_ERRNO(EIO);
    }
    if (count) *count = size - rest.size;
    return weft__descriptor_fail(error, "write to", descriptor);
}

int weft_write(int descriptor, const void *data, size_t size, size_t *count) {
    return weft_write_until(descriptor, data, size, count, WEFT_FOREVER);
}

static int check_pieces(const weft_piece *pieces, size_t piece_count) {
    if (!pieces && piece_count > 0) return weft_fail(WEFT_EINVAL, "the pieces are NULL");
    size_t room = PTRDIFF_MAX;
    for (size_t index = 0; index < piece_count; room -= pieces[index++].size) {
        if (!pieces[index].data && pieces[index].size > 0)
            return weft_fail(WEFT_EINVAL, "the data of piece %zu is NULL", index);
        if (pieces[index].size > room) return weft_fail(WEFT_EINVAL, "the pieces are too large");
    }
    return 0;
}

/* Removes the pieces that lie wholly within the first `size` bytes, and any empty ones that follow.
 * Returns how many of those bytes are in the piece that is now first. */
static size_t drop_pieces(weft__transfer *rest, size_t size) {
    for (; rest->piece_count > 0 && rest->pieces->size <= size; rest->piece_count--)
        size -= rest->pieces++->size;
    return size;
}

/* The host's array is never changed or copied. So when a system call stops inside a piece, the rest
 * of that piece is written alone. */
int weft_writev_until(int descriptor, const weft_piece *pieces, size_t piece_count, size_t *count,
                      uint64_t deadline) {
    if (weft__may_hide_frames())
        return weft__call_hidden(weft_writev_until, descriptor, pieces, piece_count, count,
                                 deadline);
    weft__transfer rest = {descriptor, WEFT_WRITABLE, NULL, 0, -1, pieces, piece_count};
    size_t total = 0, begun = 0; /* bytes written: in all, and of the first piece of `rest` */
    int error = check_pieces(pieces, piece_count);
    if (!error) drop_pieces(&rest, 0);
    if (rest.piece_count == 0) return weft_write_until(descriptor, NULL, 0, count, deadline);
    while (!error && rest.piece_count > 0) {
        weft__transfer tail = {descriptor, WEFT_WRITABLE, (char *)rest.pieces->data + begun,
                               rest.pieces->size - begun, -1};
        ptrdiff_t transferred = 0;
        error = weft__keep_trying(try_transfer, begun ? &tail : &rest, &transferred, deadline);
        if (transferred > 0) total += (size_t)transferred;
        if (error) break;
        begun = drop_pieces(&rest, begun + (size_t)transferred);
        if (transferred == 0) error = WEFT_ERRNO(EIO);
    }
    if (count) *count = total;
    return weft__descriptor_fail(error, "write to", descriptor);
}

int weft_writev(int descriptor, const weft_piece *pieces, size_t piece_count, size_t *count) {
    return weft_writev_until(descriptor, pieces, piece_count, count, WEFT_FOREVER);
}

int weft_accept_until(int *connection, int listener, uint64_t deadline) {
    if (weft__may_hide_frames())
        return weft__call_hidden(weft_accept_until, connection, listener, deadline);
    if (!connection) return weft_fail(WEFT_EINVAL, "there is no place for the connection");
    ptrdiff_t result = -1;
    int error = weft__keep_trying(try_accept, &(weft__transfer){listener, WEFT_READABLE}, &result,
                                  deadline);
    *connection = error ? -1 : weft__begin_using(result);
    return weft__descriptor_fail(error, "accept on", listener);
}

int weft_accept(int *connection, int listener) {
    return weft_accept_until(connection, listener, WEFT_FOREVER);
}

/* ---- Connecting. ---- */

int weft__wait_for_local_room(uint64_t deadline) {
    enum { RETRY_NS = 1000000 };
    return weft_now() >= deadline ? WEFT_ETIMEDOUT : weft_sleep(RETRY_NS);
}

int weft__connect(int descriptor, const void *address, size_t size, uint64_t deadline) {
    if (weft_canceled()) return WEFT_ECANCELED;
    int result;
    /* EAGAIN means that a Unix-domain listener's backlog is full. */
    while ((result = weft__descriptor_connect(descriptor, address, size)) == -EAGAIN) {
        int error = weft__wait_for_local_room(deadline);
        if (error) return error;
    }
    if (result != -EINPROGRESS) return weft__error_of(result);
    int error = await_ready(descriptor, WEFT_WRITABLE, &result, deadline);
    if (error) return error;
    return weft__error_of(weft__descriptor_connect_result(descriptor));
}

int weft_connect_until(int descriptor, const void *address, size_t size, uint64_t deadline) {
    if (!address) return weft_fail(WEFT_EINVAL, "there is no address to connect to");
    int error = weft__connect(descriptor, address, size, deadline);
    return weft__descriptor_fail(error, "connect", descriptor);
}

int weft_connect(int descriptor, const void *address, size_t size) {
    return weft_connect_until(descriptor, address, size, WEFT_FOREVER);
}

/* ---- Printing. ----
 *
 * A line is written under the file's WEFT__WHOLE_LINE lock, so the lines of different tasks do not
 * interleave. It is written before the call returns, so one task's lines stay in order. */

static int write_line(int descriptor, const char *line, size_t size, uint64_t deadline) {
    weft__identity file;
    weft__file_lock *lock;
    int error = weft__error_of(weft__descriptor_identify(descriptor, &file));
    if (!error) error = weft__descriptor_lock(&lock, &file, WEFT__WHOLE_LINE, deadline);
    if (error) return weft__descriptor_fail(error, "write to", descriptor);
    size_t written;
    error = weft_write_until(descriptor, line, size, &written, deadline);
    /* A line that has been begun is finished, whatever the deadline and cancellation. */
    bool interrupted = error == WEFT_ECANCELED || error == WEFT_ETIMEDOUT;
    if (interrupted && written > 0 && weft_cancel_hold() == 0) {
        error = weft_write(descriptor, line + written, size - written, NULL);
        weft_cancel_release();
    }
    weft__descriptor_unlock(lock);
    return error;
}

/* Out of line, since it reads errno and its caller may have changed threads. */
__attribute__((noinline)) WEFT_PRINTF(3, 0) static int print(int descriptor, uint64_t deadline,
                                                             const char *format, va_list args) {
    if (!format) return weft_fail(WEFT_EINVAL, "there is no format to print");
    char buffer[512];
    va_list copy;
    va_copy(copy, args);
    int length = vsnprintf(buffer, sizeof buffer, format, copy);
    va_end(copy);
    if (length < 0) return weft_fail(WEFT_EINVAL, "cannot format the line: %s", strerror(errno));
    size_t size = (size_t)length + 1;
    char *line = size <= sizeof buffer ? buffer : weft__alloc(size);
    if (!line) return WEFT_ENOMEM;
    if (line != buffer) vsnprintf(line, size, format, args);
    line[length] = '\n';
    int error = write_line(descriptor, line, size, deadline);
    if (line != buffer) weft__free(line);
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
