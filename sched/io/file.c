/* Files: libuv's synchronous calls in blocking regions. Its thread pool would cost two hand-overs
 * for each call, even on cached data, and its threads would outlive a shutdown. */
#include "sched/io/file.h"
#include "sched/io/poller.h"
#include "sched/run/call.h"
#include "sched/run/worker.h"
#include "sched/sync/lock.h"
#include "sched/sync/park.h"
#include "sched/thread/thread.h"
#include <errno.h>
#include <uv.h>
#include <weft/cancel.h>
#include <weft/error.h>
#include <weft/runtime.h>
#include <weft/sync.h>

enum { MOST_UNDER_WAY = 64, STALL_NS = 100000000, TRANSFERS_PER_YIELD = 32 };

static const char WHAT[] = "a thread for files";

static _Atomic uint32_t under_way;
static _Atomic uint32_t stuck; /* about how many of those have stalled, and do not count */
static weft_mutex line;        /* its holder is next, and watches for a stall */

/* Half of the threads are left for the host's own blocking regions, or one if calls are stuck. */
static bool take_thread(uint32_t *seen) {
    uint64_t most = weft__max_threads.value;
    uint64_t room = stuck + (most / 2 < MOST_UNDER_WAY ? most / 2 : MOST_UNDER_WAY);
    for (*seen = under_way; *seen < room && *seen + 1 < most;)
        if (atomic_compare_exchange_weak(&under_way, seen, *seen + 1)) return true;
    return false;
}

static void give_thread(void) {
    uint32_t left = --under_way;
    if (left < stuck) stuck = left;
    weft_unpark((const uint32_t *)&under_way, 1);
}

static void forget_calls(void) {
    under_way = stuck = 0;
    line = (weft_mutex){0};
}

WEFT__ATFORK(.child = forget_calls)

/* If no call ends for long, they may all be waiting for one that is still in the queue. */
static int watch_for_stall(uint32_t seen, uint64_t deadline) {
    uint64_t stall = weft_now() + STALL_NS;
    if (deadline <= stall) return weft__park(&under_way, seen, WHAT, &deadline);
    weft__cause earlier = {0};
    weft__cause_swap(&earlier);
    int error = weft__park(&under_way, seen, WHAT, &stall);
    if (error == WEFT_ETIMEDOUT) {
        stuck = seen;
        error = 0;
    }
    if (!error) weft__cause_swap(&earlier);
    weft__cause_clear(&earlier);
    return error;
}

static int queue_for_thread(uint64_t deadline) {
    uint32_t seen;
    if (take_thread(&seen)) return 0;
    int error = weft__mutex_lock(&line, WHAT, &deadline);
    if (error) return error;
    while (!error && !take_thread(&seen)) error = watch_for_stall(seen, deadline);
    weft_mutex_unlock(&line);
    return error;
}

typedef struct file_call {
    ptrdiff_t (*fn)(void *arg);
    void *arg;
    ptrdiff_t result;
    bool borrows_thread;
    unsigned process_generation;
} file_call;

/* It also runs if the function of weft_file_call throws an exception. */
static void end_call(const file_call *call) {
    if (call->borrows_thread && call->process_generation == weft__process_generation) give_thread();
}

static void run_call(void *arg) {
    file_call *call = arg;
    call->result = call->fn(call->arg);
}

int weft__file_run(ptrdiff_t (*fn)(void *arg), void *arg, ptrdiff_t *result, uint64_t deadline) {
    if (weft_canceled()) return WEFT_ECANCELED;
    const weft__thread *thread = weft__thread_self();
    bool borrows_thread = thread && !thread->task->calls.pins;
    int error = borrows_thread ? queue_for_thread(deadline) : 0;
    if (error) return error;
    __attribute__((cleanup(end_call)))
    file_call call = {fn, arg, 0, borrows_thread, weft__process_generation};
    weft__blocking(run_call, &call);
    *result = call.result;
    return weft__error_of(call.result);
}

static ptrdiff_t result_of(uv_fs_t *request) {
    ptrdiff_t result = request->result;
    uv_fs_req_cleanup(request);
    return result;
}

typedef struct opening {
    const char *path;
    int flags, mode;
} opening;

static ptrdiff_t open_file(void *arg) {
    const opening *asked = arg;
    uv_fs_t request;
    uv_fs_open(NULL, &request, asked->path, asked->flags, asked->mode, NULL);
    return result_of(&request);
}

int weft_open(int *descriptor, const char *path, int flags, unsigned mode) {
    if (!descriptor || !path)
        return weft_fail(WEFT_EINVAL, "weft_open needs a path, and a place for the descriptor");
    ptrdiff_t result;
    int error =
        weft__file_run(open_file, &(opening){path, flags, (int)mode}, &result, WEFT_FOREVER);
    *descriptor = error ? -1 : (int)result;
    return weft__path_fail(error, "open", path);
}

static ptrdiff_t close_file(void *descriptor) { return weft__descriptor_close(*(int *)descriptor); }

int weft_close(int descriptor) {
    weft__poller_dismiss(descriptor, WEFT_ECLOSED);
    file_call call = {close_file, &descriptor};
    weft__blocking(run_call, &call); /* it never queues, since it may be what ends other calls */
    int error = weft__error_of(call.result);
    /* Whoever began to wait in between tries again. The number may be another file's by now. */
    weft__poller_dismiss(descriptor, 0);
    if (!error) return 0;
    return weft_fail(error, "cannot close descriptor %d: %s", descriptor,
                     uv_strerror((int)call.result));
}

static ptrdiff_t sync_file(void *descriptor) {
    uv_fs_t request;
    uv_fs_fsync(NULL, &request, *(int *)descriptor, NULL);
    return result_of(&request);
}

int weft_fsync(int descriptor) {
    ptrdiff_t result;
    int error = weft__file_run(sync_file, &descriptor, &result, WEFT_FOREVER);
    return weft__descriptor_fail(error, "sync", descriptor);
}

ptrdiff_t weft__file_move(void *transfer) {
    const weft__transfer *asked = transfer;
    uv_buf_t bytes = {.base = asked->data, .len = asked->size};
    uv_fs_t request;
    if (asked->direction == WEFT_READABLE)
        uv_fs_read(NULL, &request, asked->descriptor, &bytes, 1, asked->offset, NULL);
    else
        uv_fs_write(NULL, &request, asked->descriptor, &bytes, 1, asked->offset, NULL);
    return result_of(&request);
}

void weft__transfer_pace(void) {
    weft__thread *thread = weft__thread_self();
    if (thread && thread->core.is_held && ++thread->io_transfers % TRANSFERS_PER_YIELD == 0)
        weft_yield();
}

int weft__transfer_check(const weft__transfer *transfer, size_t *count) {
    if (count) *count = 0;
    if (!transfer->data && transfer->size > 0) return weft_fail(WEFT_EINVAL, "the data is NULL");
    if (!count && transfer->direction == WEFT_READABLE)
        return weft_fail(WEFT_EINVAL, "there is no place for the count");
    return weft_canceled() ? WEFT_ECANCELED : 0;
}

static int move_all_at(weft__transfer rest, size_t *count) {
    int error = weft__transfer_check(&rest, count);
    if (!error && rest.offset < 0) error = weft_fail(WEFT_EINVAL, "the offset is negative");
    while (!error && rest.size > 0) {
        ptrdiff_t moved;
        weft__transfer_pace();
        error = weft__file_run(weft__file_move, &rest, &moved, WEFT_FOREVER);
        if (error) break;
        if (moved == 0) return rest.direction == WEFT_READABLE ? 0 : WEFT_ERRNO(EIO);
        rest.data += moved;
        rest.size -= (size_t)moved;
        rest.offset += moved;
        if (count) *count += (size_t)moved;
    }
    return error;
}

int weft_read_at(int descriptor, void *data, size_t size, size_t *count, int64_t offset) {
    weft__transfer all = {descriptor, WEFT_READABLE, data, size, offset};
    return weft__descriptor_fail(move_all_at(all, count), "read", descriptor);
}

int weft_write_at(int descriptor, const void *data, size_t size, size_t *count, int64_t offset) {
    weft__transfer all = {descriptor, WEFT_WRITABLE, (char *)data, size, offset};
    return weft__descriptor_fail(move_all_at(all, count), "write to", descriptor);
}

typedef struct host_call {
    int (*fn)(const char *path, void *arg);
    const char *path;
    void *arg;
} host_call;

/* The task is pinned here, so errno is safe even if fn waits. */
__attribute__((noinline)) static ptrdiff_t call_host(void *arg) {
    const host_call *call = arg;
    errno = 0;
    if (call->fn(call->path, call->arg) != -1) return 0;
    return errno ? -errno : -EIO;
}

int weft_file_call(int (*fn)(const char *path, void *arg), const char *path, void *arg) {
    if (!fn || !path) return weft_fail(WEFT_EINVAL, "weft_file_call needs a function and a path");
    ptrdiff_t result;
    int error = weft__file_run(call_host, &(host_call){fn, path, arg}, &result, WEFT_FOREVER);
    return weft__path_fail(error, "use", path);
}
