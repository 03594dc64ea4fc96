/* device.h on Windows, which tells of no readiness of a pipe or a console, and whose calls on them
 * block. So a call that may block runs on a thread of its own, a relay, while the task parks. A
 * task that gives up cancels the relay's call, and waits for the relay to end.
 *
 * Windows runs the calls on one open pipe one at a time. So a task takes the descriptor lock first,
 * and nothing peeks at a pipe while it has a relay. */
#include "base/os/thread.h"
#include "base/runtime/list.h"
#include "base/runtime/lock.h"
#include "sched/io/descriptor_lock.h"
#include "sched/io/descriptor_windows.h"
#include "sched/io/device.h"
#include "sched/io/file.h"
#include "sched/io/poller.h"
#include "sched/run/call.h"
#include "sched/sync/park.h"
#include <io.h>
#include <weft/sync.h>

LONG WINAPI NtCompareObjects(HANDLE first, HANDLE second); /* as CompareObjectHandles */

enum { UNDER_WAY, CLOSED, ENDED };

typedef struct relay {
    weft__link link;
    weft__transfer transfer; /* a read of no bytes waits until there are some */
    HANDLE file;             /* a duplicate, so that a close need not wait for the relay */
    weft__os_thread thread;
    _Atomic uint32_t state;
    atomic_bool is_abandoned;
    ptrdiff_t result;
} relay;

static weft__lock lock; /* guards the list */
static weft__list relays;
static _Atomic uint32_t departures; /* from that list */

/* A descriptor gets no relay while its lock here is held for a peek. A peek may block, behind a
 * read of the host's or of another process. */
static weft__lock peek_locks[WEFT__FIRST_SOCKET];

/* ---- The blocking calls. ---- */

static ptrdiff_t failure(void) {
    return GetLastError() == ERROR_ACCESS_DENIED ? -EBADF : -weft__last_errno();
}

/* On a pipe, end of file shows as an error, and a read of no bytes means an empty write. */
static ptrdiff_t read_some(HANDLE file, char *data, size_t size) {
    DWORD count = 0;
    while (ReadFile(file, data, size < INT_MAX ? (DWORD)size : INT_MAX, &count, NULL) ||
           GetLastError() == ERROR_MORE_DATA)
        if (count > 0 || size == 0 || GetFileType(file) != FILE_TYPE_PIPE) return count;
    return GetLastError() == ERROR_BROKEN_PIPE ? 0 : failure();
}

/* A canceled write does not tell how much of it was read, so each is small. */
static ptrdiff_t write_some(HANDLE file, const char *data, size_t size) {
    enum { STEP = 4096 };
    size_t done = 0;
    for (DWORD count = STEP; done < size && count > 0; done += count)
        if (!WriteFile(file, data + done, size - done < STEP ? (DWORD)(size - done) : STEP, &count,
                       NULL))
            return done > 0 ? (ptrdiff_t)done : failure();
    return (ptrdiff_t)done;
}

static bool is_console(HANDLE file) {
    return GetFileType(file) == FILE_TYPE_CHAR && GetConsoleMode(file, &(DWORD){0});
}

/* This wait cannot be canceled, so it is made in steps. */
static ptrdiff_t await_console(const relay *self) {
    enum { STEP_MS = 50 };
    while (WaitForSingleObject(self->file, STEP_MS) == WAIT_TIMEOUT)
        if (self->is_abandoned) return -ECANCELED;
    return 0;
}

static void run_relay(void *arg) {
    relay *self = arg;
    const weft__transfer *asked = &self->transfer;
    if (asked->pieces)
        self->result = write_some(self->file, asked->pieces->data, asked->pieces->size);
    else if (asked->direction == WEFT_WRITABLE)
        self->result = write_some(self->file, asked->data, asked->size);
    else if (asked->size == 0 && is_console(self->file))
        self->result = await_console(self);
    else
        self->result = read_some(self->file, asked->data, asked->size);
    self->state = ENDED;
    weft_unpark((const uint32_t *)&self->state, 1);
}

/* ---- Waiting for a relay. ---- */

/* A cancellation has no effect before the relay has begun its call, so it is repeated. */
static void end_relay(void *arg) {
    relay *self = arg;
    self->is_abandoned = true;
    while (self->state != ENDED && WaitForSingleObject((HANDLE)self->thread, 1) == WAIT_TIMEOUT)
        CancelSynchronousIo((HANDLE)self->thread);
    weft__os_thread_join(self->thread);
}

static int start_and_await(relay *self, uint64_t deadline) {
    enum { STACK_SIZE = 64 << 10 };
    if (weft__os_threads_are_held_up()) { /* then the call cannot keep its deadline */
        weft__blocking(run_relay, self);
        return weft__error_of(self->result);
    }
    if (weft__os_thread_start(&self->thread, run_relay, self,
                              (weft__os_thread_options){"weft relay", STACK_SIZE}) != 0)
        return weft_fail(WEFT_ENOMEM, "there is no thread to wait on");
    int error = 0;
    while (!error && self->state == UNDER_WAY)
        error = weft__park(&self->state, UNDER_WAY, "descriptor", &deadline);
    if (self->state == CLOSED) error = WEFT_ECLOSED;
    weft__blocking(end_relay, self);
    /* The system also cancels a console's read at Ctrl-C. */
    if (self->result == -ECANCELED) return error ? error : WEFT_ERRNO(EINTR);
    return weft__error_of(self->result);
}

/* Under the lock: whether a relay is writing to the same open file through another descriptor. */
static bool is_being_written(HANDLE file) {
    for (const weft__link *link = relays.first; link; link = link->next) {
        const relay *each = (const relay *)link;
        if (each->transfer.direction == WEFT_WRITABLE && NtCompareObjects(each->file, file) == 0)
            return true;
    }
    return false;
}

/* Writes run one at a time, so that the steps of one stay together. The descriptor lock cannot see
 * to that, since a pipe has no identity but its handle. */
static int enlist(relay *self, uint64_t deadline) {
    for (int error = 0;;) {
        weft__lock *peek_lock = &peek_locks[self->transfer.descriptor];
        weft__lock_acquire(peek_lock);
        weft__lock_acquire(&lock);
        uint32_t seen = departures;
        bool must_wait = self->transfer.direction == WEFT_WRITABLE && is_being_written(self->file);
        if (!must_wait) weft__list_append(&relays, &self->link);
        weft__lock_release(&lock);
        weft__lock_release(peek_lock);
        if (!must_wait || (error = weft__park(&departures, seen, "descriptor", &deadline)))
            return error;
    }
}

static void delist(relay *self) {
    weft__lock_acquire(&lock);
    weft__list_remove(&relays, &self->link);
    departures++;
    weft__lock_release(&lock);
    weft_unpark((const uint32_t *)&departures, SIZE_MAX);
}

/* Under the descriptor lock. A close that comes before the relay is listed shows in the handle. */
static int transfer_by_relay(const weft__transfer *transfer, ptrdiff_t *result, uint64_t deadline) {
    relay own = {.transfer = *transfer};
    HANDLE process = GetCurrentProcess(), handle = weft__handle_of(transfer->descriptor);
    if (!DuplicateHandle(process, handle, process, &own.file, 0, false, DUPLICATE_SAME_ACCESS))
        return WEFT_ECLOSED;
    int error = enlist(&own, deadline);
    if (!error) {
        error = weft__handle_of(transfer->descriptor) == handle ? start_and_await(&own, deadline)
                                                                : WEFT_ECLOSED;
        delist(&own);
        /* The rest of a write must not go to the next file with that number. */
        if (own.transfer.descriptor < 0 && transfer->direction == WEFT_WRITABLE)
            error = WEFT_ECLOSED;
    }
    CloseHandle(own.file);
    *result = own.result;
    return error;
}

static void end_transfers(int descriptor) {
    for (weft__link *link = relays.first; link; link = link->next) {
        relay *each = (relay *)link;
        if (each->transfer.descriptor != descriptor) continue;
        each->transfer.descriptor = -1;
        atomic_compare_exchange_strong(&each->state, &(uint32_t){UNDER_WAY}, CLOSED);
        weft_unpark((const uint32_t *)&each->state, 1);
    }
}

/* A device is closed under the lock, so that each relay either is listed by then or finds it
 * closed. A file may take long to close, and has no relay. */
int weft__device_close(int descriptor) {
    weft__identity file;
    bool is_device = weft__descriptor_identify(descriptor, &file) == 0 && file.kind != WEFT__FILE;
    if (is_device) weft__lock_acquire(&lock);
    if (is_device) end_transfers(descriptor);
    int result = _close(descriptor) == 0 ? 0 : -errno;
    if (is_device) weft__lock_release(&lock);
    return result;
}

/* ---- Readiness. ---- */

bool weft__device_has_relay(int descriptor) {
    weft__lock_acquire(&lock);
    const weft__link *link = relays.first;
    while (link && ((const relay *)link)->transfer.descriptor != descriptor) link = link->next;
    weft__lock_release(&lock);
    return link;
}

/* A console is ready once it has any event, though a read may then wait for the rest of a line. */
static int readiness_to_read(HANDLE file) {
    if (is_console(file)) return WaitForSingleObject(file, 0) == WAIT_OBJECT_0 ? WEFT_READABLE : 0;
    DWORD available = 1;
    if (GetFileType(file) != FILE_TYPE_PIPE || PeekNamedPipe(file, NULL, 0, NULL, &available, NULL))
        return available > 0 ? WEFT_READABLE : 0;
    return GetLastError() == ERROR_BROKEN_PIPE ? WEFT_HUNG_UP : (int)failure();
}

/* Nothing tells whether a write would block. */
int weft__device_ready(int descriptor, unsigned events) {
    HANDLE file = weft__handle_of(descriptor);
    if (!file) return -EBADF;
    weft__lock_acquire(&peek_locks[descriptor]);
    bool peeks = events & WEFT_READABLE && !weft__device_has_relay(descriptor);
    int ready = peeks ? readiness_to_read(file) : 0;
    weft__lock_release(&peek_locks[descriptor]);
    return events & WEFT_WRITABLE ? (ready > 0 ? ready : 0) | WEFT_WRITABLE : ready;
}

/* ---- device.h. ---- */

static ptrdiff_t read_ready(void *arg) {
    const weft__transfer *transfer = arg;
    return read_some(weft__handle_of(transfer->descriptor), transfer->data, transfer->size);
}

/* A pipe that has bytes is read without a relay. */
int weft__device_try(weft__transfer *transfer, const weft__identity *file, ptrdiff_t *transferred,
                     uint64_t deadline) {
    weft__file_lock *held;
    int error = weft__descriptor_lock(&held, file, transfer->direction, deadline);
    if (error) return error;
    HANDLE handle = weft__handle_of(transfer->descriptor);
    if ((uintptr_t)handle != file->number)
        error = WEFT_ECLOSED;
    else if (transfer->direction == WEFT_READABLE && transfer->size > 0 &&
             weft__device_ready(transfer->descriptor, WEFT_READABLE) != 0 && !is_console(handle))
        error = weft__file_run(read_ready, transfer, transferred, deadline);
    else
        error = transfer_by_relay(transfer, transferred, deadline);
    weft__descriptor_unlock(held);
    return error;
}

int weft__device_wait(int descriptor, unsigned events, uint64_t deadline) {
    if (weft__is_socket(descriptor)) return weft__poller_wait(descriptor, events, deadline);
    if (events & WEFT_WRITABLE) return 0;
    weft__identity file;
    int error = weft__error_of(weft__descriptor_identify(descriptor, &file));
    weft__transfer nothing = {descriptor, WEFT_READABLE, &(char){0}, 0, -1};
    return error ? error : weft__device_try(&nothing, &file, &(ptrdiff_t){0}, deadline);
}
