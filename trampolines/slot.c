/* The allocator of slots. One lock guards the shared free list and the making of blocks. Each
 * thread keeps a list of its own, and comes to the lock only to take or return a batch.
 *
 * Nothing here suspends a task, and the two ways in are never inlined, so the thread's own list
 * stays the caller's from start to end. */
#include "trampolines/slot.h"
#include "atomics/cpu.h"
#include "base/checked.h"
#include "base/lock.h"
#include "trampolines/block.h"
#include <pthread.h>

enum { BATCH = 64 };

static weft__lock lock;
static weft__slot *shared;

static _Thread_local struct {
    weft__slot *first;
    unsigned count;
    bool returned_at_exit;
} own;

static pthread_key_t exit_key;

/* The count'th slot of a list, or its last. *count becomes how many that makes. */
static weft__slot *end_of_batch(weft__slot *slot, unsigned *count) {
    unsigned length = 1;
    for (; length < *count && slot->next; length++) slot = slot->next;
    *count = length;
    return slot;
}

static void return_batch(unsigned count) {
    weft__slot *first = own.first, *last = end_of_batch(first, &count);
    own.first = last->next;
    own.count -= count;
    weft__lock_acquire(&lock);
    last->next = shared;
    weft__chaos();
    shared = first;
    weft__lock_release(&lock);
}

static void return_all(void *unused) {
    (void)unused;
    own.returned_at_exit = false; /* a later destructor of the host may come here again */
    if (own.first) return_batch(own.count);
}

static void make_exit_key(void) { pthread_key_create(&exit_key, return_all); }

static void return_at_exit(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_exit_key);
    pthread_setspecific(exit_key, &own);
    own.returned_at_exit = true;
}

/* A call through a free slot reaches weft__cfunction_dispatch, which reports it. */
static void push(weft__slot **list, weft__slot *slot) {
    slot->entry = weft__abi_general;
    slot->next = *list;
    *list = slot;
}

static int add_block(void) {
    weft__slot *slots;
    int error = weft__block_new(&slots);
    if (error) return error;
    for (size_t i = WEFT__BLOCK_SLOTS; i-- > 0;) push(&shared, &slots[i]);
    return 0;
}

static int take_batch(void) {
    if (!own.returned_at_exit) return_at_exit();
    weft__lock_acquire(&lock);
    int error = shared ? 0 : add_block();
    if (!error) {
        own.first = shared;
        own.count = BATCH;
        weft__slot *last = end_of_batch(shared, &own.count);
        weft__chaos();
        shared = last->next;
        last->next = NULL;
    }
    weft__lock_release(&lock);
    return error;
}

__attribute__((noinline)) weft__slot *weft__slot_take(int *error) {
    if (weft__unlikely(!own.first)) {
        *error = take_batch();
        if (*error) return NULL;
    }
    weft__slot *slot = own.first;
    weft__check(slot->state == 0);
    own.first = slot->next;
    own.count--;
    return slot;
}

__attribute__((noinline)) void weft__slot_give(weft__slot *slot) {
    weft__check(slot->state == 0);
    if (weft__unlikely(!own.returned_at_exit)) return_at_exit();
    push(&own.first, slot);
    if (weft__unlikely(++own.count == 2 * BATCH)) return_batch(BATCH);
}
