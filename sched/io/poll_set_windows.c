/* poll_set.h on Windows, for sockets.
 *
 * Winsock has no call that reports readiness to a completion port, but its driver, AFD, has a
 * request that does. libuv's uv_poll_t makes the same request. A request is answered once, so each
 * registration makes a new one, unless an earlier one is still pending. That one may be for a
 * socket that has been closed since. It has then been canceled, which at worst wakes a task early.
 *
 * One completion port serves as every set and as the wake event. It lasts as long as the process,
 * since it may get answers at any time. A wait takes answers from the port, and leaves them in
 * `answered` for the next read. */
#include "base/os/once.h"
#include "base/os/pages.h"
#include "base/os/thread.h"
#include "sched/io/descriptor_windows.h"
#include "sched/io/poll_set.h"
#include <stdatomic.h>
#include <winternl.h>

enum { IOCTL_AFD_POLL = 0x12024 };
enum {
    AFD_RECEIVE = 0x1,
    AFD_SEND = 0x4,
    AFD_DISCONNECT = 0x8,
    AFD_ABORT = 0x10,
    AFD_LOCAL_CLOSE = 0x20,
    AFD_ACCEPT = 0x80,
    AFD_CONNECT_FAIL = 0x100,
};

typedef struct afd_poll {
    int64_t timeout;
    ULONG count, is_exclusive;
    HANDLE socket;
    ULONG events;
    NTSTATUS status;
} afd_poll;

/* There is one for each socket and direction. The kernel writes to it while it is pending. */
typedef struct request {
    IO_STATUS_BLOCK status;
    afd_poll poll;
    weft__readiness report;
    atomic_bool is_pending;       /* from its start until its report has been read */
    struct request *_Atomic next; /* in `answered` */
} request;

enum { PORT = 0 }; /* the descriptor of every set, and of the wake event */
enum { ROW_SOCKETS = 1 << 12, ROWS = 1 << 12 }; /* a process has at most 2 to the 24th handles */

static HANDLE port, driver;
static request *_Atomic rows[ROWS];
static request *_Atomic answered;
static atomic_bool is_signaled; /* a packet without a request is on its way to the waiter */

static void open_driver(void) {
    UNICODE_STRING name;
    RtlInitUnicodeString(&name, L"\\Device\\Afd\\Weft");
    OBJECT_ATTRIBUTES attributes = {sizeof attributes, .ObjectName = &name};
    if (NtOpenFile(&driver, SYNCHRONIZE, &attributes, &(IO_STATUS_BLOCK){0},
                   FILE_SHARE_READ | FILE_SHARE_WRITE, 0) == 0)
        port = CreateIoCompletionPort(driver, NULL, 0, UINT16_MAX);
}

int weft__poll_set_open(void) {
    static weft__once once;
    weft__once_run(&once, open_driver);
    return port ? PORT : -1;
}

int weft__wake_event_open(void) { return weft__poll_set_open(); }
bool weft__poll_descriptor_is_ours(int descriptor) { return descriptor == PORT; }
void weft__poll_descriptor_close(int descriptor) { (void)descriptor; }

/* ---- Registering. ---- */

/* The socket's two requests, or NULL when out of memory. */
static request *requests_of(int descriptor) {
    const size_t size = 2 * ROW_SOCKETS * sizeof(request);
    unsigned index = (unsigned)(descriptor - WEFT__FIRST_SOCKET);
    request *_Atomic *row = &rows[index / ROW_SOCKETS % ROWS];
    request *made = *row ? NULL : weft__pages_map(size);
    if (made && !atomic_compare_exchange_strong(row, &(request *){NULL}, made))
        weft__pages_unmap(made, size);
    return *row ? *row + 2 * (index % ROW_SOCKETS) : NULL;
}

static int start_request(request *self, int descriptor, unsigned event) {
    if (atomic_exchange(&self->is_pending, true)) return 0;
    ULONG events = AFD_ABORT | AFD_LOCAL_CLOSE | AFD_CONNECT_FAIL |
                   (event == WEFT_READABLE ? AFD_RECEIVE | AFD_ACCEPT | AFD_DISCONNECT : AFD_SEND);
    self->poll = (afd_poll){INT64_MAX, 1, false, weft__any_handle_of(descriptor), events};
    self->report = (weft__readiness){descriptor, event};
    NTSTATUS status =
        NtDeviceIoControlFile(driver, NULL, NULL, self, &self->status, IOCTL_AFD_POLL, &self->poll,
                              sizeof self->poll, &self->poll, sizeof self->poll);
    if (status >= 0) return 0;
    self->is_pending = false;
    return -weft__errno_from_windows(RtlNtStatusToDosError(status));
}

int weft__poll_set_register(int set, int descriptor, unsigned events, bool is_new) {
    (void)is_new;
    if (set != PORT) return WEFT__SET_IS_LOST;
    request *own = requests_of(descriptor);
    if (!own) return -ENOMEM;
    int error = events & WEFT_READABLE ? start_request(&own[0], descriptor, WEFT_READABLE) : 0;
    if (!error && events & WEFT_WRITABLE) error = start_request(&own[1], descriptor, WEFT_WRITABLE);
    return error ? error : WEFT__REGISTERED_ONCE;
}

/* Closing a socket does not end its requests while a child process has the socket too. */
void weft__poll_set_unregister(int set, int descriptor, bool is_lasting) {
    (void)set, (void)is_lasting;
    request *own = weft__is_socket(descriptor) ? requests_of(descriptor) : NULL;
    for (int direction = 0; own && direction < 2; direction++)
        if (own[direction].is_pending) CancelIoEx(driver, (OVERLAPPED *)&own[direction].status);
}

/* ---- Reading and waiting. ---- */

static void push_answered(request *self) {
    request *first = answered;
    do self->next = first;
    while (!atomic_compare_exchange_weak(&answered, &first, self));
}

static void post_signal(void) { PostQueuedCompletionStatus(port, 0, 0, NULL); }

/* Moves answers from the port to `answered`. Returns whether the signal was among them. */
static bool take_from_port(DWORD milliseconds, bool *timed_out) {
    OVERLAPPED_ENTRY packets[WEFT__POLL_BATCH];
    ULONG count;
    *timed_out =
        !GetQueuedCompletionStatusEx(port, packets, WEFT__POLL_BATCH, &count, milliseconds, false);
    bool has_signal = false;
    for (ULONG index = 0; !*timed_out && index < count; index++) {
        request *each = (request *)packets[index].lpOverlapped;
        if (each) push_answered(each);
        has_signal |= !each;
    }
    return has_signal;
}

void weft__wake_event_signal(int event) {
    if (event == PORT && !atomic_exchange(&is_signaled, true)) post_signal();
}

/* A request ends here, before its report is delivered. So a task that found it pending, and made no
 * new one, is woken by that delivery. */
int weft__poll_set_read(int set, weft__readiness reports[WEFT__POLL_BATCH]) {
    if (!answered && take_from_port(0, &(bool){false})) post_signal(); /* it is for the waiter */
    int count = 0;
    bool has_more = false;
    for (request *each = atomic_exchange(&answered, NULL), *next; each; each = next) {
        next = each->next;
        has_more = count == WEFT__POLL_BATCH;
        if (has_more) {
            push_answered(each);
        } else {
            reports[count++] = each->report;
            each->is_pending = false;
        }
    }
    if (has_more) weft__wake_event_signal(set);
    return count;
}

weft__poll_result weft__poll_sets_wait(const int *sets, int count, int event, int milliseconds) {
    if (event != PORT) return (weft__poll_result){.event_is_lost = true};
    weft__poll_result result = {0};
    if (!answered && take_from_port((DWORD)milliseconds, &result.timed_out)) is_signaled = false;
    for (int index = 0; index < count && answered && !result.ready; index++)
        if (sets[index] == PORT) result.ready = 1U << index;
    return result;
}
