/* The stand-in's memory. A device address is a host address. */
#include "tests/stand_in/stand_in.h"
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, POISONED = 64 << 10 };

typedef struct block {
    char *begin;
    size_t size;
    char *allocated; /* NULL for a registered one */
    bool valid, registered;
    int device;
    weft__cu_pool pool;
} block;

struct CUmemPoolHandle_st {
    int device;
    void *token; /* until it is destroyed */
    size_t used;
    size_t unobserved; /* frees that have run, and that the host has not synchronized with */
    size_t reserved;   /* taken from the device */
};

enum { MOST_POOLS = 64 };

/* They are never freed, since their blocks may outlast them. The first few serve cuMemAlloc. */
static struct CUmemPoolHandle_st pools[MOST_POOLS];
static size_t used[MOST_DEVICES];

static void *device_blocks, *pinned_blocks; /* trees, by address */

/* A free that has run, and that the host has not synchronized with. */
typedef struct past_free {
    struct past_free *next;
    weft__cu_stream stream;
    uint64_t count; /* of the stream's work, up to and with the free */
    weft__cu_pool pool;
} past_free;

static past_free *past_frees;

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

static void note_free(const block *freed) {
    weft__cu_stream stream = stand_in_running_stream();
    used[freed->device] -= freed->size;
    freed->pool->used -= freed->size;
    freed->pool->unobserved++;
    past_free *note = malloc(sizeof *note);
    if (!note) abort();
    *note = (past_free){past_frees, stream, stream->completed + 1, freed->pool};
    past_frees = note;
}

void stand_in_observe(weft__cu_stream stream, uint64_t count) {
    for (past_free **at = &past_frees, *each; (each = *at);) {
        if (each->stream != stream || each->count > count) {
            at = &each->next;
            continue;
        }
        each->pool->unobserved--;
        *at = each->next;
        free(each);
    }
}

/* A block has its end too, since a kernel may be given an empty range there. */
static int compare_blocks(const void *left, const void *right) {
    const block *a = left, *b = right;
    if ((uintptr_t)a->begin + a->size < (uintptr_t)b->begin) return -1;
    return (uintptr_t)b->begin + b->size < (uintptr_t)a->begin;
}

static block *find_block(void **tree, const void *begin, size_t size) {
    block **found = tfind(&(block){(char *)begin}, tree, compare_blocks);
    if (!found) return NULL;
    return size <= (size_t)((*found)->begin + (*found)->size - (char *)begin) ? *found : NULL;
}

static block *add_block(void **tree, size_t size, int device) {
    block *made = stand_in_new(sizeof *made);
    made->size = size;
    made->device = device;
    if (!(made->allocated = malloc(size + ALIGNMENT))) abort();
    made->begin = made->allocated + -(uintptr_t)made->allocated % ALIGNMENT;
    memset(made->begin, 0xff, size < POISONED ? size : POISONED);
    pthread_mutex_lock(&stand_in_lock);
    if (!tsearch(made, tree, compare_blocks)) abort();
    pthread_mutex_unlock(&stand_in_lock);
    return made;
}

static result remove_block(void **tree, void *begin) {
    pthread_mutex_lock(&stand_in_lock);
    block *found = find_block(tree, begin, 0);
    bool right = found && found->begin == begin && (found->valid || tree == &pinned_blocks);
    if (right) tdelete(found, tree, compare_blocks);
    if (right && tree == &device_blocks) note_free(found);
    pthread_mutex_unlock(&stand_in_lock);
    if (!right) return ILLEGAL_ADDRESS;
    free(found->allocated);
    stand_in_delete(found);
    return 0;
}

static bool is_valid_on(int device, const void *begin, size_t size) {
    pthread_mutex_lock(&stand_in_lock);
    const block *found = find_block(&device_blocks, begin, size);
    bool valid = found ? found->valid && found->device == device
                       : find_block(&pinned_blocks, begin, size) != NULL;
    pthread_mutex_unlock(&stand_in_lock);
    return valid;
}

bool stand_in_valid(const void *begin, size_t size) {
    return is_valid_on(stand_in_running_stream()->context->device, begin, size);
}

/* ---- Pools. Memory counts from the call that allocates it until its free has run. ---- */

result cuMemPoolCreate(weft__cu_pool *pool, const weft__cu_pool_properties *properties) {
    result error = stand_in_check_unsafe();
    if (error) return error;
    if (properties->allocation_type != WEFT__CU_ALLOCATION_PINNED ||
        properties->location_type != WEFT__CU_LOCATION_DEVICE)
        return INVALID_VALUE;
    pthread_mutex_lock(&stand_in_lock);
    for (*pool = pools + MOST_DEVICES; (*pool)->token || (*pool)->used;)
        if (++*pool == pools + MOST_POOLS) abort();
    (*pool)->token = stand_in_new(1);
    (*pool)->device = properties->device;
    pthread_mutex_unlock(&stand_in_lock);
    return 0;
}

result cuMemPoolDestroy(weft__cu_pool pool) {
    pthread_mutex_lock(&stand_in_lock);
    stand_in_delete(pool->token);
    pool->token = NULL;
    pool->reserved = 0;
    pthread_mutex_unlock(&stand_in_lock);
    return stand_in_check();
}

result cuMemPoolSetAttribute(weft__cu_pool pool, unsigned attribute, void *value) {
    return pool && value && attribute == WEFT__CU_POOL_RELEASE_THRESHOLD ? 0 : INVALID_VALUE;
}

result cuMemPoolGetAttribute(weft__cu_pool pool, unsigned attribute, void *value) {
    if (!pool || !value || attribute != WEFT__CU_POOL_RESERVED) return INVALID_VALUE;
    pthread_mutex_lock(&stand_in_lock);
    *(uint64_t *)value = pool->reserved;
    pthread_mutex_unlock(&stand_in_lock);
    return 0;
}

/* As if all the pool's free memory were one block, which each free merges with. */
result cuMemPoolTrimTo(weft__cu_pool pool, size_t keep) {
    result error = pool ? stand_in_check_unsafe() : INVALID_VALUE;
    if (error) return error;
    pthread_mutex_lock(&stand_in_lock);
    keep = larger(keep, pool->used);
    if (!pool->unobserved && keep < pool->reserved) pool->reserved = keep;
    pthread_mutex_unlock(&stand_in_lock);
    return 0;
}

result cuMemGetInfo(size_t *available, size_t *total) {
    if (stand_in_check()) return INVALID_CONTEXT;
    size_t taken = 0;
    pthread_mutex_lock(&stand_in_lock);
    for (weft__cu_pool each = pools; each < pools + MOST_POOLS; each++)
        if (each->token && each->device == stand_in_current()->device) taken += each->reserved;
    pthread_mutex_unlock(&stand_in_lock);
    *total = stand_in_memory_size();
    *available = *total > taken ? *total - taken : 0;
    return 0;
}

static result validate(void *data) {
    pthread_mutex_lock(&stand_in_lock);
    (*(block **)data)->valid = true;
    pthread_mutex_unlock(&stand_in_lock);
    return 0;
}

result cuMemAllocFromPoolAsync(weft__cu_address *address, size_t size, weft__cu_pool pool,
                               weft__cu_stream stream) {
    result error = pool && size ? stand_in_check_unsafe() : INVALID_VALUE;
    if (error) return error;
    pthread_mutex_lock(&stand_in_lock);
    int device = pool < pools + MOST_DEVICES ? (int)(pool - pools) : pool->device;
    bool fits = size <= stand_in_memory_size() - used[device];
    if (fits) {
        used[device] += size;
        pool->used += size;
        pool->reserved = larger(pool->reserved, pool->used);
    }
    pthread_mutex_unlock(&stand_in_lock);
    if (!fits) return OUT_OF_MEMORY;
    block *made = add_block(&device_blocks, size, device);
    made->pool = pool;
    *address = (uintptr_t)made->begin;
    return stand_in_submit_now(stream, (operation){validate, &made, sizeof made});
}

static result free_block(void *data) { return remove_block(&device_blocks, *(void **)data); }

result cuMemFreeAsync(weft__cu_address address, weft__cu_stream stream) {
    result error = stand_in_check_unsafe();
    if (error) return error;
    return stand_in_submit_now(stream, (operation){free_block, &address, sizeof address});
}

result cuMemAlloc(weft__cu_address *address, size_t size) {
    if (stand_in_check()) return INVALID_CONTEXT;
    result error = cuMemAllocFromPoolAsync(address, size, &pools[stand_in_current()->device], NULL);
    return error ? error : cuStreamSynchronize(NULL);
}

/* It waits for no stream but the default one. */
result cuMemFree(weft__cu_address address) {
    result error = cuMemFreeAsync(address, NULL);
    return error ? error : cuStreamSynchronize(NULL);
}

result cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    (void)flags;
    result error = stand_in_check_unsafe();
    if (!error) *memory = add_block(&pinned_blocks, size, ANY_DEVICE)->begin;
    return error;
}

result cuMemFreeHost(void *memory) {
    result error = stand_in_check_unsafe();
    return error ? error : remove_block(&pinned_blocks, memory);
}

result cuMemHostRegister(void *memory, size_t size, unsigned flags) {
    result error = size && flags & WEFT__CU_HOST_MAPPED ? stand_in_check_unsafe() : INVALID_VALUE;
    if (error) return error;
    block *made = stand_in_new(sizeof *made);
    *made = (block){memory, size, .registered = true, .device = ANY_DEVICE};
    pthread_mutex_lock(&stand_in_lock);
    block **found = tsearch(made, &pinned_blocks, compare_blocks);
    bool is_new = found && *found == made;
    pthread_mutex_unlock(&stand_in_lock);
    if (!is_new) stand_in_delete(made);
    return is_new ? 0 : ALREADY_REGISTERED;
}

result cuMemHostUnregister(void *memory) { return cuMemFreeHost(memory); }

result cuMemHostGetDevicePointer(weft__cu_address *address, void *memory, unsigned flags) {
    *address = (uintptr_t)memory;
    return flags ? INVALID_VALUE : stand_in_check();
}

/* ---- Copies and fills. ---- */

typedef struct copy {
    void *to;
    const void *from, *device;
    size_t size;
} copy;

static result run_copy(void *data) {
    const copy *work = data;
    if (!stand_in_valid(work->device, work->size)) return ILLEGAL_ADDRESS;
    memcpy(work->to, work->from, work->size);
    return 0;
}

/* A copy of pinned memory happens later. Any other blocks the thread. */
static result submit_copy(weft__cu_stream stream, copy work, const void *host) {
    pthread_mutex_lock(&stand_in_lock);
    bool pinned = find_block(&pinned_blocks, host, work.size);
    pthread_mutex_unlock(&stand_in_lock);
    result error = stand_in_submit_now(stream, (operation){run_copy, &work, sizeof work});
    return error || pinned ? error : cuStreamSynchronize(stream);
}

result cuMemcpyHtoDAsync(weft__cu_address to, const void *from, size_t size,
                         weft__cu_stream stream) {
    return submit_copy(stream, (copy){(void *)to, from, (void *)to, size}, from);
}

result cuMemcpyDtoHAsync(void *to, weft__cu_address from, size_t size, weft__cu_stream stream) {
    return submit_copy(stream, (copy){to, (void *)from, (void *)from, size}, to);
}

typedef struct array_copy {
    void *to;
    const void *from;
    size_t size;
    int to_device, from_device;
} array_copy;

static result run_array_copy(void *data) {
    const array_copy *work = data;
    if (!is_valid_on(work->to_device, work->to, work->size) ||
        !is_valid_on(work->from_device, work->from, work->size))
        return ILLEGAL_ADDRESS;
    memcpy(work->to, work->from, work->size);
    return 0;
}

result cuMemcpyAsync(weft__cu_address to, weft__cu_address from, size_t size,
                     weft__cu_stream stream) {
    if (stand_in_check()) return INVALID_CONTEXT;
    int device = stand_in_current()->device;
    array_copy work = {(void *)to, (void *)from, size, device, device};
    return stand_in_submit(stream, (operation){run_array_copy, &work, sizeof work});
}

result cuMemcpyPeerAsync(weft__cu_address to, weft__cu_context to_context, weft__cu_address from,
                         weft__cu_context from_context, size_t size, weft__cu_stream stream) {
    array_copy work = {(void *)to, (void *)from, size, to_context->device, from_context->device};
    return stand_in_submit_now(stream, (operation){run_array_copy, &work, sizeof work});
}

typedef struct fill {
    char *to;
    size_t count, size;
    char value[4];
} fill;

static result run_fill(void *data) {
    const fill *work = data;
    size_t total = work->count * work->size;
    if (!stand_in_valid(work->to, total)) return ILLEGAL_ADDRESS;
    memcpy(work->to, work->value, work->size);
    for (size_t done = work->size; done < total; done *= 2)
        memcpy(work->to + done, work->to, done < total - done ? done : total - done);
    return 0;
}

static result submit_fill(weft__cu_address to, const void *value, size_t size, size_t count,
                          weft__cu_stream stream) {
    if (to % size || !count) return INVALID_VALUE;
    fill work = {(char *)to, count, size};
    memcpy(work.value, value, size);
    return stand_in_submit(stream, (operation){run_fill, &work, sizeof work});
}

result cuMemsetD8Async(weft__cu_address to, uint8_t value, size_t count, weft__cu_stream stream) {
    return submit_fill(to, &value, sizeof value, count, stream);
}

result cuMemsetD16Async(weft__cu_address to, uint16_t value, size_t count, weft__cu_stream stream) {
    return submit_fill(to, &value, sizeof value, count, stream);
}

result cuMemsetD32Async(weft__cu_address to, uint32_t value, size_t count, weft__cu_stream stream) {
    return submit_fill(to, &value, sizeof value, count, stream);
}
