/* Taking turns at a file: a mutex that exists while it is wanted. Files never share one, since the
 * holder may be waiting for the very task that wants another file. */
#include "base/runtime/lock.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "sched/io/descriptor.h"
#include "sched/io/file.h"
#include "sched/io/poller.h"
#include "sched/sync/lock.h"
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/task.h>

typedef struct weft__file_lock weft__file_lock;

/* Each file has a turn for WEFT_READABLE, one for WEFT_WRITABLE, and this, which is taken first. */
enum { WEFT__WHOLE_LINE = 0 };

int weft__file_lock_take(weft__file_lock **turn, const weft__identity *file, unsigned purpose,
                         uint64_t deadline);
void weft__file_lock_give(weft__file_lock *turn);

/* The turns that are held or waited for. */

struct weft__file_lock {
    weft__map_entry entry;
    size_t users;
    weft_mutex mutex;
};

static weft__lock lock; /* over the map and each turn's users */
static weft__map turns;

static void drop(weft__file_lock *turn) {
    weft__lock_acquire(&lock);
    bool last = --turn->users == 0;
    if (last) weft__map_remove(&turns, &turn->entry);
    weft__lock_release(&lock);
    if (last) weft__free(turn);
}

int weft__file_lock_take(weft__file_lock **turn, const weft__identity *file, unsigned purpose,
                         uint64_t deadline) {
    void *key = (void *)(uintptr_t)(file->number * 3 + purpose);
    weft__lock_acquire(&lock);
    weft__file_lock *found = (weft__file_lock *)weft__map_find(&turns, key);
    if (!found) found = (weft__file_lock *)weft__map_add(&turns, key, sizeof *found);
    if (found) found->users++;
    weft__lock_release(&lock);
    if (!found) return WEFT_ENOMEM;
    int error = weft__mutex_lock(&found->mutex, "a turn at a file", &deadline);
    if (error)
        drop(found);
    else
        *turn = found;
    return error;
}

void weft__file_lock_give(weft__file_lock *turn) {
    weft_mutex_unlock(&turn->mutex);
    drop(turn);
}

static void forget_turns(void) {
    for (weft__map_entry *entry; (entry = (weft__map_entry *)turns.all.first); weft__free(entry))
        weft__map_remove(&turns, entry);
}

WEFT__ATFORK(.lock = &lock, .child = forget_turns)

/* Reading, writing, accepting and connecting. Each tries first, and waits in the poller only if it
 * would have blocked. */

enum { RETRY_CONNECT_NS = 1000000 };

static int wait_for(int descriptor, unsigned events, uint64_t deadline) {
    if (deadline != WEFT_FOREVER && weft_now() >= deadline) return WEFT_ETIMEDOUT;
    return weft__poller_wait(descriptor, events, deadline);
}

static int await_ready(int descriptor, unsigned events, int *ready, uint64_t deadline) {
    int error = weft_canceled() ? WEFT_ECANCELED : 0;
    while (!error) {
        weft__transfer_pace();
        *ready = weft__descriptor_ready(descriptor, events);
        if (*ready != 0) return weft__error_of(*ready);
        error = wait_for(descriptor, events, deadline);
    }
    return error;
}

int weft_poll_until(int descriptor, unsigned events, unsigned *ready, uint64_t deadline) {
    if (!events || events & ~(unsigned)(WEFT_READABLE | WEFT_WRITABLE))
        return weft_fail(WEFT_EINVAL, "the events must be WEFT_READABLE, WEFT_WRITABLE or both");
    int found = 0, error = await_ready(descriptor, events, &found, deadline);
    if (ready) *ready = error ? 0 : (unsigned)found;
    return weft__descriptor_fail(error, "wait for", descriptor);
}

int weft_poll(int descriptor, unsigned events, unsigned *ready) {
    return weft_poll_until(descriptor, events, ready, WEFT_FOREVER);
}

/* For a call that cannot be told not to block. Weft's callers take turns, so that what one finds
 * ready is still there for it; the blocking region is in case another process takes it. */
static int try_when_ready(ptrdiff_t (*fn)(void *), weft__transfer *transfer,
                          const weft__identity *file, ptrdiff_t *result, uint64_t deadline) {
    weft__file_lock *turn;
    int error = weft__file_lock_take(&turn, file, transfer->direction, deadline);
    if (error) return error;
    int ready = weft__descriptor_ready(transfer->descriptor, transfer->direction);
    if (ready > 0)
        error = weft__file_run(fn, transfer, result, deadline);
    else
        error = weft__error_of(ready < 0 ? ready : -EAGAIN);
    weft__file_lock_give(turn);
    return error;
}

static int try_move(weft__transfer *transfer, ptrdiff_t *moved, uint64_t deadline) {
    *moved = weft__descriptor_try_socket(transfer);
    if (*moved != -ENOTSOCK) return weft__error_of(*moved);
    weft__identity file;
    int error = weft__error_of(weft__descriptor_identify(transfer->descriptor, &file));
    if (error) return error;
    if (file.kind == WEFT__FILE) return weft__file_run(weft__file_move, transfer, moved, deadline);
    if (file.kind == WEFT__PIPE) {
        *moved = weft__descriptor_try_pipe(transfer);
        if (*moved != -EOPNOTSUPP) return weft__error_of(*moved);
    }
    return try_when_ready(weft__descriptor_move, transfer, &file, moved, deadline);
}

static int try_accept(weft__transfer *transfer, ptrdiff_t *connection, uint64_t deadline) {
    int listens = weft__descriptor_listens(transfer->descriptor);
    if (listens == 0) return weft_fail(WEFT_EINVAL, "the socket is not listening");
    if (listens < 0) return weft__error_of(listens);
    weft__identity file;
    int error = weft__error_of(weft__descriptor_identify(transfer->descriptor, &file));
    if (error) return error;
    return try_when_ready(weft__descriptor_accept, transfer, &file, connection, deadline);
}

static int keep_trying(int (*attempt)(weft__transfer *, ptrdiff_t *, uint64_t),
                       weft__transfer *transfer, ptrdiff_t *result, uint64_t deadline) {
    int error = weft_canceled() ? WEFT_ECANCELED : 0;
    while (!error) {
        weft__transfer_pace();
        error = attempt(transfer, result, deadline);
        if (error != WEFT_ERRNO(EAGAIN) && error != WEFT_ERRNO(EINTR)) break;
        error = wait_for(transfer->descriptor, transfer->direction, deadline);
    }
    return error;
}

int weft_read_until(int descriptor, void *data, size_t size, size_t *count, uint64_t deadline) {
    weft__transfer transfer = {descriptor, WEFT_READABLE, data, size, -1};
    ptrdiff_t moved = 0;
    int error = weft__transfer_check(&transfer, count);
    if (!error && size > 0) error = keep_trying(try_move, &transfer, &moved, deadline);
    if (!error) *count = (size_t)moved;
    return weft__descriptor_fail(error, "read", descriptor);
}

int weft_read(int descriptor, void *data, size_t size, size_t *count) {
    return weft_read_until(descriptor, data, size, count, WEFT_FOREVER);
}

/* Even nothing is written once, since it makes a datagram. */
int weft_write_until(int descriptor, const void *data, size_t size, size_t *count,
                     uint64_t deadline) {
    weft__transfer rest = {descriptor, WEFT_WRITABLE, (char *)data, size, -1};
    int error = weft__transfer_check(&rest, count);
    while (!error) {
        ptrdiff_t moved = 0;
        error = keep_trying(try_move, &rest, &moved, deadline);
        if (error) break;
        rest.size -= (size_t)moved;
        if (rest.size == 0) break;
        rest.data += moved;
        if (moved == 0) error = WEFT_ERRNO(EIO);
    }
    if (count) *count = size - rest.size;
    return weft__descriptor_fail(error, "write to", descriptor);
}

int weft_write(int descriptor, const void *data, size_t size, size_t *count) {
    return weft_write_until(descriptor, data, size, count, WEFT_FOREVER);
}

int weft_accept_until(int *connection, int listener, uint64_t deadline) {
    if (!connection) return weft_fail(WEFT_EINVAL, "there is no place for the connection");
    ptrdiff_t result = -1;
    int error =
        keep_trying(try_accept, &(weft__transfer){listener, WEFT_READABLE}, &result, deadline);
    *connection = error ? -1 : (int)result;
    return weft__descriptor_fail(error, "accept on", listener);
}

int weft_accept(int *connection, int listener) {
    return weft_accept_until(connection, listener, WEFT_FOREVER);
}

static int connect_socket(int descriptor, const void *address, size_t size, uint64_t deadline) {
    if (weft_canceled()) return WEFT_ECANCELED;
    int result;
    /* A local listener's queue is full, and no event tells when it has room. */
    while ((result = weft__descriptor_connect(descriptor, address, size)) == -EAGAIN) {
        int error = weft_now() >= deadline ? WEFT_ETIMEDOUT : weft_sleep(RETRY_CONNECT_NS);
        if (error) return error;
    }
    if (result != -EINPROGRESS) return weft__error_of(result);
    int error = await_ready(descriptor, WEFT_WRITABLE, &result, deadline);
    if (error) return error;
    return weft__error_of(weft__descriptor_connect_result(descriptor));
}

int weft_connect_until(int descriptor, const void *address, size_t size, uint64_t deadline) {
    if (!address) return weft_fail(WEFT_EINVAL, "there is no address to connect to");
    int error = connect_socket(descriptor, address, size, deadline);
    return weft__descriptor_fail(error, "connect", descriptor);
}

int weft_connect(int descriptor, const void *address, size_t size) {
    return weft_connect_until(descriptor, address, size, WEFT_FOREVER);
}

/* Printing whole lines. Each is written before its call returns, which keeps a task's order. */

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
