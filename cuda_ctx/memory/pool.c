/* Allocating and freeing device memory.
 *
 * An allocation counts its size against gpu_memory_limit, and then takes a cached block of exactly
 * that size or asks the driver. If either fails for lack of memory, it collects garbage and tries
 * again. A free is queued on the stream that last used the memory, so no thread waits for it.
 * Blocks of up to 64 KiB go to the cache instead.
 *
 * A free also starts the trimming thread, which returns unused memory to the device once a second.
 * The thread ends when a round finds nothing more to do, so an idle process has none. It is not a
 * task, because a program that only uses the GPU runs no scheduler, and an unfinished task makes a
 * shutdown fail. It is not attached, and touches no collected object. */
#include "cuda_ctx/memory/pool.h"
#include "atomics/futex.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "base/util/hash.h"
#include "cuda_ctx/memory/driver_pool.h"
#include "gc/weak/finalizer_task.h"
#include "sched/mutator.h"
#include <stdlib.h>
#include <string.h>
#include <weft/error.h>
#include <weft/gc.h>
#include <weft/runtime.h>

enum { RECLAIM_ROUNDS = 8, CACHE_BINS = 8, BIN_LENGTH = 128, LARGEST_CACHED = 64 << 10 };

static const weft__setting_word limit_words[] = {{"off", UINT64_MAX}, {0}};
weft__setting weft__limit_setting = {"gpu_memory_limit", WEFT__SETTING_SIZE, 1,
                                     INT64_MAX,          limit_words,        .live = true,
                                     .value = UINT64_MAX};

typedef struct block {
    weft__cu_address address;
    size_t size;
    weft__point last_use;
} block;

/* One bin of the block cache: freed blocks whose sizes hash to it, oldest first. A new array of the
 * same size takes one with no call to the driver. Sizes are not rounded up, so a memory checker
 * such as compute-sanitizer still sees where each array ends. */
typedef struct bin {
    weft__lock lock;
    size_t count;
    block blocks[BIN_LENGTH];
} bin;

/* A free that must follow work on several streams, while the host captures on one of them. */
typedef struct postponed_free {
    struct postponed_free *next;
    weft__cu_address address;
    size_t count;
    weft__point uses[];
} postponed_free;

typedef struct weft__device_pool {
    weft__driver_pool driver;
    _Atomic size_t bytes; /* in live arrays */
    _Atomic size_t peak;  /* of `bytes` since the last trim, roughly */
    _Atomic size_t workspace_bytes;
    _Atomic uint64_t frees; /* how many arrays have been freed */
    /* Held while the primary context's service stream is ordered after other streams. */
    weft__lock service_lock;
    postponed_free *postponed; /* under service_lock */
    weft_mutex reclaim_mutex;  /* held by the task that is reclaiming memory */
    atomic_bool reclaiming;
    uint64_t frees_when_trimmed; /* `frees` at the trimming thread's last round */
    bin bins[CACHE_BINS];
} pool;

/* ---- The block cache. ---- */

static bin *bin_for(pool *self, size_t size) {
    return &self->bins[(weft__fibonacci_hash(size) >> 32) % CACHE_BINS];
}

static block remove_at(bin *self, size_t index) {
    block removed = self->blocks[index];
    memmove(&self->blocks[index], &self->blocks[index + 1],
            (--self->count - index) * sizeof(block));
    return removed;
}

/* Takes the newest block of that size that the stream can use without waiting for another stream.
 * The result's address is 0 if there is none. */
static block take_cached(bin *self, size_t size, const weft__stream *stream) {
    block found = {0};
    weft__lock_acquire(&self->lock);
    for (size_t index = self->count; index-- > 0 && !found.address;) {
        const block *each = &self->blocks[index];
        if (each->size == size &&
            (each->last_use.stream == stream || weft__point_reached(each->last_use)))
            found = remove_at(self, index);
    }
    weft__lock_release(&self->lock);
    return found;
}

/* Returns the block that was evicted to make room, or a block whose address is 0. */
static block add_to_cache(bin *self, block freed) {
    weft__lock_acquire(&self->lock);
    block oldest = self->count == BIN_LENGTH ? remove_at(self, 0) : (block){0};
    weft__check(self->count < BIN_LENGTH && freed.last_use.stream);
    self->blocks[self->count++] = freed;
    weft__lock_release(&self->lock);
    return oldest;
}

static void free_block(void *arg) {
    const block *freed = arg;
    weft__stream_free(freed->last_use.stream, freed->address);
}

static void flush_cache(pool *self) {
    for (bin *each = self->bins; each < self->bins + CACHE_BINS; each++) {
        weft__lock_acquire(&each->lock);
        while (each->count) free_block(&each->blocks[--each->count]);
        weft__lock_release(&each->lock);
    }
}

/* ---- Postponed frees. ---- */

/* Under service_lock. If the record cannot be allocated, the block is leaked. */
static void postpone_free(pool *self, const weft__memory *memory) {
    size_t count = memory->uses.count;
    postponed_free *record = weft__alloc_no_error(sizeof *record + count * sizeof(weft__point));
    if (!record) return;
    *record = (postponed_free){self->postponed, memory->address, count};
    for (size_t index = 0; index < count; index++)
        record->uses[index] = memory->uses.items[index].point;
    self->postponed = record;
}

/* Orders the stream after the record's uses. False if the host still captures on one of them. */
static bool try_to_order(weft__stream *stream, const postponed_free *record) {
    int error = 0;
    for (size_t index = 0; index < record->count && !error; index++)
        error = weft__stream_order_after(stream, record->uses[index]);
    return error != WEFT_EINVAL;
}

/* With the primary context bound: queues the postponed frees whose captures have ended, or all of
 * them if `is_closing`. Returns whether any are left. */
static bool queue_postponed_frees(weft__device *device, bool is_closing) {
    pool *self = device->pool;
    weft__stream *service = device->primary->service_stream;
    weft__lock_acquire(&self->service_lock);
    for (postponed_free **link = &self->postponed, *record; (record = *link);) {
        if (try_to_order(service, record) || is_closing) {
            *link = record->next;
            weft__stream_free(service, record->address);
            weft__free(record);
        } else {
            link = &record->next;
        }
    }
    bool are_left = self->postponed;
    weft__lock_release(&self->service_lock);
    return are_left;
}

/* ---- Opening and closing. ---- */

/* NVIDIA recommends 32 MiB from Hopper on, and 4 MiB before. Each task and each graph that uses
 * cuBLAS has a workspace, so the large size is used only where there is room for hundreds. */
static size_t choose_workspace_size(const weft_gpu_info *info) {
    const size_t small = 4 << 20, large = 32 << 20, room = 256 * large;
    return info->capability >= WEFT__HOPPER && info->memory >= room &&
                   weft__limit_setting.value >= room
               ? large
               : small;
}

int weft__pool_open(weft__device *device) {
    device->workspace_size = choose_workspace_size(&device->info);
    pool *self = device->pool = weft__alloc(sizeof *self);
    if (!self) return WEFT_ENOMEM;
    return weft__driver_pool_open(&self->driver, device->handle,
                                  device->primary->service_stream->own);
}

void weft__pool_close(weft__device *device) {
    pool *self = device->pool;
    if (!self) return;
    flush_cache(self);
    queue_postponed_frees(device, true);
    weft__streams_drain(device);
    weft__driver_pool_close(&self->driver);
    weft__free(self);
    device->pool = NULL;
}

/* ---- Trimming. ---- */

/* One round for one device. The device is busy if an array has been freed since the last round.
 * Returns true if a later round may release more memory, even with no further free. */
static int trim(void *arg) {
    weft__device *device = arg;
    pool *self = device->pool;
    uint64_t frees = self->frees;
    size_t peak = atomic_exchange(&self->peak, self->bytes);
    bool busy = frees != self->frees_when_trimmed, unfinished = busy;
    self->frees_when_trimmed = frees;
    if (!busy) flush_cache(self);
    unfinished |= queue_postponed_frees(device, false);
    for (weft__context *each = weft__contexts; each; each = each->next)
        if (each->device == device) unfinished |= weft__streams_sync_frees(each);
    if (busy)
        weft__driver_pool_trim_busy(&self->driver, peak + self->workspace_bytes);
    else
        weft__driver_pool_trim_idle(&self->driver);
    return unfinished;
}

static bool trim_device(weft__device *device) {
    return weft__context_bind(device->primary, trim, device) == 1; /* errors are negative */
}

enum { TRIM_PERIOD = 1000 * 1000 * 1000 };

/* A free sets trim_state to WANTED, and each round sets it to RUNNING as it begins. The thread ends
 * only by changing RUNNING to ENDED, so it cannot miss a free. */
enum { ENDED, RUNNING, WANTED };
static _Atomic int trim_state;
static _Atomic uint32_t stopping; /* a futex */

static weft__lock trim_lock; /* guards the variables below */
static weft__os_thread trim_thread;
static bool joinable, stops_at_exit, exiting;

/* False if the thread has been told to stop. */
static bool sleep_for_period(void) {
    uint64_t deadline = weft_now() + TRIM_PERIOD;
    while (!stopping && weft__futex_wait(&stopping, false, deadline)) continue;
    return !stopping;
}

static void run_trim_thread(void *unused) {
    (void)unused;
    while (sleep_for_period()) {
        trim_state = RUNNING;
        bool unfinished = false;
        for (weft__context *each = weft__contexts; each; each = each->next)
            if (each->slot == 0) unfinished |= trim_device(each->device);
        if (!unfinished && atomic_compare_exchange_strong(&trim_state, &(int){RUNNING}, ENDED))
            break;
    }
}

static void join_trim_thread(void) {
    if (joinable) weft__os_thread_join(trim_thread);
    joinable = false;
}

void weft__trim_stop(void) {
    weft__lock_acquire(&trim_lock);
    stopping = true;
    weft__futex_wake(&stopping, 1);
    join_trim_thread();
    stopping = false;
    trim_state = ENDED;
    weft__lock_release(&trim_lock);
}

/* The driver shuts down in its own exit handler. That was registered earlier, so it runs after
 * this. */
static void stop_at_exit(void) {
    if (weft__gpu_forked) return;
    weft__lock_acquire(&trim_lock);
    exiting = true;
    weft__lock_release(&trim_lock);
    weft__trim_stop();
}

/* If the thread cannot be created, the next free tries again. */
static void start_trim_thread(void *unused) {
    weft__lock_acquire(&trim_lock);
    join_trim_thread();
    if (!stops_at_exit) stops_at_exit = weft__process_atexit(stop_at_exit);
    joinable = !exiting && weft__os_thread_start(&trim_thread, run_trim_thread, unused,
                                                 (weft__os_thread_options){"weft gpu trim"}) == 0;
    if (!joinable) trim_state = ENDED;
    weft__lock_release(&trim_lock);
}

/* Makes sure that a round will follow. The caller has a reference to the generation. */
static void trim_later(void) {
    if (trim_state != WANTED && atomic_exchange(&trim_state, WANTED) == ENDED)
        weft__run_safe(start_trim_thread, NULL);
}

/* ---- Freeing. ---- */

static void count_bytes(ptrdiff_t bytes) {
    weft__gpu_counts.bytes += bytes;
    weft_gc_count_outside(bytes);
}

/* The point after which the memory is unused, if its unfinished work is all on one stream of its
 * own device. The ticket is 0 if no work is unfinished. The stream is NULL if the work is on
 * several streams, or on another device. */
static weft__point last_use_of(const weft__memory *memory) {
    weft__context *primary = memory->resource.context;
    weft__point last = {primary->service_stream, 0};
    for (size_t index = 0; index < memory->uses.count; index++) {
        weft__point point = memory->uses.items[index].point;
        bool local = point.stream->context->device == primary->device;
        if (weft__point_reached(point)) {
            if (local && !last.ticket) last.stream = point.stream;
        } else if (!local || (last.ticket && last.stream != point.stream)) {
            return (weft__point){0};
        } else if (point.ticket > last.ticket) {
            last = point;
        }
    }
    return last;
}

/* Uses the service stream, so that no task's stream waits for the others. The ordering fails after
 * a fault, when the memory is lost anyway, and with WEFT_EINVAL while the host captures on one of
 * the streams. */
static int free_after_all_streams(void *arg) {
    const weft__memory *memory = arg;
    weft__context *primary = memory->resource.context;
    weft__lock_acquire(&primary->device->pool->service_lock);
    int error = weft__memory_order_after_uses(memory, primary->service_stream);
    if (error == WEFT_EINVAL) postpone_free(primary->device->pool, memory);
    weft__lock_release(&primary->device->pool->service_lock);
    if (!error) weft__stream_free(primary->service_stream, memory->address);
    return error;
}

static void free_memory(weft__memory *memory) {
    pool *self = memory->resource.context->device->pool;
    count_bytes(-(ptrdiff_t)memory->size); /* before another array can reuse the bytes */
    weft__check(self->bytes >= memory->size);
    self->bytes -= memory->size;
    block freed = {memory->address, memory->size, last_use_of(memory)};
    if (!freed.last_use.stream) {
        weft__context_run(memory->resource.context, free_after_all_streams, memory);
    } else {
        if (freed.size <= LARGEST_CACHED) freed = add_to_cache(bin_for(self, freed.size), freed);
        if (freed.address) weft__run_safe(free_block, &freed); /* it binds the context itself */
    }
    self->frees++;
    trim_later();
}

void weft__pool_free_workspace(weft__stream *stream) {
    weft__device *device = stream->context->device;
    weft__run_safe(free_block, &(block){stream->workspace, device->workspace_size, {stream}});
    stream->workspace = 0;
    device->pool->workspace_bytes -= device->workspace_size;
    device->pool->frees++;
    trim_later();
}

static void free_at_shutdown(weft__resource *resource) {
    weft__memory *memory = weft__container(resource, weft__memory, resource);
    weft__stream_free(resource->context->service_stream, memory->address);
    count_bytes(-(ptrdiff_t)memory->size);
}

/* ---- Allocating. ---- */

static int drain_and_trim(void *arg) {
    weft__device *device = arg;
    flush_cache(device->pool);
    queue_postponed_frees(device, false);
    weft__streams_drain(device);
    return weft__driver_pool_empty(&device->pool->driver);
}

/* Collects garbage, frees the dead arrays, and calls `attempt` again. Other allocations see
 * `reclaiming` and wait for the mutex, or they could take all of the freed memory first. */
static int reclaim(weft__device *device, int (*attempt)(void *), void *arg) {
    pool *self = device->pool;
    weft__guard_lock(&self->reclaim_mutex);
    int error = attempt(arg);
    if (error == WEFT_ENOMEM) {
        self->reclaiming = true;
        weft_gc_collect();
        weft__cleaners_run();
        error = weft__context_run_blocking(device->primary, drain_and_trim, device);
        if (!error) error = attempt(arg);
        self->reclaiming = false;
    }
    weft__guard_unlock(&self->reclaim_mutex);
    return error;
}

/* An array that a finalizer can reach dies only after the finalizer has run. So later rounds first
 * wait for finalizers, and rounds go on as long as they free an array. */
int weft__pool_retry(weft__device *device, int (*attempt)(void *), void *arg) {
    int error = device->pool->reclaiming ? WEFT_ENOMEM : attempt(arg);
    for (int round = 0; error == WEFT_ENOMEM && round < RECLAIM_ROUNDS; round++) {
        uint64_t before = device->pool->frees;
        if (round > 0) weft__finalizer_task_await(weft_self());
        error = reclaim(device, attempt, arg);
        if (round > 0 && device->pool->frees == before) break;
    }
    return error;
}

/* The allocation is itself work on the stream, with a ticket. Any use must be ordered after it. */
static int allocate_from_driver(void *arg) {
    block *wanted = arg;
    weft__stream *stream = wanted->last_use.stream;
    const weft__device *device = stream->context->device;
    int error = weft__stream_refuse_captured(stream);
    if (error) return error;
    weft__cu_result result = weft__cu.cuMemAllocFromPoolAsync(
        &wanted->address, wanted->size ? wanted->size : 1,
        weft__driver_pool_handle(&device->pool->driver), stream->handle);
    wanted->last_use.ticket = ++stream->issued;
    weft__gpu_counts.allocations++;
    if (result != WEFT__CU_OUT_OF_MEMORY) return weft__cu_check(result, "allocating on the GPU");
    return weft_fail(WEFT_ENOMEM, "GPU %d has no room for %zu bytes; arrays hold %zu of its %zu",
                     device->info.device, wanted->size, (size_t)device->pool->bytes,
                     device->info.memory);
}

static int attempt_block(void *wanted) {
    return weft__context_run(((block *)wanted)->last_use.stream->context, allocate_from_driver,
                             wanted);
}

int weft__pool_allocate_workspace(weft__stream *stream) {
    weft__device *device = stream->context->device;
    block wanted = {0, device->workspace_size, {stream}};
    int error = weft__pool_retry(device, attempt_block, &wanted);
    if (error) return error;
    stream->workspace = wanted.address;
    device->pool->workspace_bytes += wanted.size;
    return 0;
}

static int reserve(const weft__device *device, size_t size) {
    size_t limit = weft__limit_setting.value, in_use = device->pool->bytes;
    while (in_use + size <= limit)
        if (atomic_compare_exchange_weak(&device->pool->bytes, &in_use, in_use + size)) return 0;
    return weft_fail(
        WEFT_ENOMEM,
        "no room for %zu bytes: arrays on GPU %d hold %zu, and gpu_memory_limit is %zu", size,
        device->info.device, in_use, limit);
}

static int attempt_array(void *arg) {
    block *wanted = arg;
    const weft__stream *stream = wanted->last_use.stream;
    pool *self = stream->context->device->pool;
    size_t size = wanted->size;
    int error = reserve(stream->context->device, size);
    if (error) return error;
    block used =
        size > LARGEST_CACHED ? (block){0} : take_cached(bin_for(self, size), size, stream);
    if (used.address)
        *wanted = used;
    else if ((error = attempt_block(wanted)))
        self->bytes -= size;
    return error;
}

static int allocate(weft__memory *memory, weft__stream *stream) {
    weft__device *device = stream->context->device;
    size_t size = memory->size, limit = weft__limit_setting.value;
    if (size > device->info.memory)
        return weft_fail(WEFT_ENOMEM, "%zu bytes are more than the GPU's %zu", size,
                         device->info.memory);
    if (size > limit)
        return weft_fail(WEFT_ENOMEM, "%zu bytes are more than the gpu_memory_limit of %zu", size,
                         limit);
    block wanted = {0, size, {stream}};
    int error = weft__pool_retry(device, attempt_array, &wanted);
    if (error) return error;
    memory->address = wanted.address;
    memory->device = device->info.device;
    memory->uses.items[memory->uses.count++] = (weft__use){wanted.last_use, {0, size, true}};
    count_bytes((ptrdiff_t)size);
    size_t in_use = device->pool->bytes;
    if (in_use > device->pool->peak) device->pool->peak = in_use;
    return 0;
}

const weft__memory_kind weft__pooled_memory = {allocate, free_memory, free_at_shutdown};
