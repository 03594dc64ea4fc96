/* The allocator of slots. One lock guards each pool's shared free list, and the making of blocks.
 * Each thread keeps lists of its own, and comes to the lock only to take or return a batch.
 *
 * Nothing here suspends a task, and the two ways in are never inlined, so the thread's own lists
 * stay the caller's from start to end. */
#include "trampolines/slot.h"
#include "atomics/cpu.h"
#include "base/checked.h"
#include "base/part.h"
#include "trampolines/block.h"
#include <pthread.h>

enum { BATCH = 64 };

_Static_assert(sizeof(weft__slot) == WEFT__SLOT_SIZE &&
                   offsetof(weft__slot, entry) == WEFT__SLOT_ENTRY &&
                   offsetof(weft__slot, context) == WEFT__SLOT_CONTEXT,
               "offsets.h describes a slot");
_Static_assert(_Alignof(weft_signature) > WEFT__SLOT_FLAGS, "the flags fit below a signature");

static weft__lock lock;
static weft__slot *shared[WEFT__POOLS];

static _Thread_local struct {
    weft__slot *first[WEFT__POOLS];
    unsigned count[WEFT__POOLS];
    bool returned_at_exit;
} own;

static pthread_key_t exit_key;
static bool has_key;

/* The count'th slot of a list, or its last. *count becomes how many that makes. */
static weft__slot *end_of_batch(weft__slot *slot, unsigned *count) {
    unsigned length = 1;
    for (; length < *count && slot->next; length++) slot = slot->next;
    *count = length;
    return slot;
}

static void return_batch(unsigned pool, unsigned count) {
    weft__slot *first = own.first[pool], *last = end_of_batch(first, &count);
    own.first[pool] = last->next;
    own.count[pool] -= count;
    weft__lock_acquire(&lock);
    last->next = shared[pool];
    weft__chaos();
    shared[pool] = first;
    weft__lock_release(&lock);
}

static void return_all(void *unused) {
    (void)unused;
    own.returned_at_exit = false; /* a later destructor of the host may come here again */
    for (unsigned pool = 0; pool < WEFT__POOLS; pool++)
        if (own.first[pool]) return_batch(pool, own.count[pool]);
}

static void make_exit_key(void) { has_key = pthread_key_create(&exit_key, return_all) == 0; }

static void return_at_exit(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_exit_key);
    if (has_key) pthread_setspecific(exit_key, &own);
    own.returned_at_exit = true;
}

/* A call through a free slot reaches weft__call_general, which reports it. */
static void push(weft__slot **list, weft__slot *slot) {
    slot->entry = weft__abi_general;
    slot->next = *list;
    *list = slot;
}

static int add_block(unsigned pool, weft_fn target) {
    weft__slot *slots;
    int error = weft__block_new(pool, target, &slots);
    if (error) return error;
    for (size_t i = WEFT__BLOCK_SLOTS; i-- > 0;) push(&shared[pool], &slots[i]);
    return 0;
}

static int take_batch(unsigned pool, weft_fn target) {
    if (!own.returned_at_exit) return_at_exit();
    weft__lock_acquire(&lock);
    int error = shared[pool] ? 0 : add_block(pool, target);
    if (!error) {
        own.first[pool] = shared[pool];
        own.count[pool] = BATCH;
        weft__slot *last = end_of_batch(shared[pool], &own.count[pool]);
        weft__chaos();
        shared[pool] = last->next;
        last->next = NULL;
    }
    weft__lock_release(&lock);
    return error;
}

static weft_fn entry_for(const weft_signature *signature, weft_fn target, unsigned flags) {
    if (flags == WEFT__SLOT_RAW && signature->pool != WEFT__PLAIN_POOL) return target;
    return flags & (WEFT__SLOT_RAW | WEFT__SLOT_HANDLER) ? weft__abi_general
                                                         : signature->managed_entry;
}

/* The rare cases are functions of their own, so that the common ones save no registers. */
__attribute__((noinline)) static int new_from_batch(weft_fn *code, const weft_signature *signature,
                                                    weft_fn target, void *context, unsigned flags) {
    int error = take_batch(signature->pool, target);
    return error ? error : weft__slot_new(code, signature, target, context, flags);
}

__attribute__((noinline)) int weft__slot_new(weft_fn *code, const weft_signature *signature,
                                             weft_fn target, void *context, unsigned flags) {
    unsigned pool = signature->pool;
    weft__slot *slot = own.first[pool];
    if (weft__unlikely(!slot)) return new_from_batch(code, signature, target, context, flags);
    weft__check(slot->state == 0);
    own.first[pool] = slot->next;
    own.count[pool]--;
    slot->entry = entry_for(signature, target, flags);
    slot->context = context;
    slot->target = target;
    /* Release pairs with the exchange in weft__slot_free. Whoever calls the code is ordered by the
     * way in which the host handed it over. */
    atomic_store_explicit(&slot->state, (uintptr_t)signature | flags, memory_order_release);
    *code = weft__slot_code(slot);
    return 0;
}

__attribute__((noinline)) static void return_surplus(unsigned pool) {
    if (!own.returned_at_exit) return_at_exit();
    if (own.count[pool] == 2 * BATCH) return_batch(pool, BATCH);
}

__attribute__((noinline)) bool weft__slot_free(weft__slot *slot, uintptr_t state) {
    unsigned pool = weft__slot_signature(state)->pool;
    if (!atomic_compare_exchange_strong(&slot->state, &state, 0)) return false;
    push(&own.first[pool], slot);
    if (weft__unlikely(++own.count[pool] == 2 * BATCH || !own.returned_at_exit))
        return_surplus(pool);
    return true;
}

/* The slots that other threads kept are lost to the child. */
WEFT__AT_FORK(.lock = &lock)
