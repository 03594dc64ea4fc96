/* The allocator of slots. One lock guards the blocks and their free slots. Each thread keeps lists
 * of its own, and comes to the lock only to take or return a batch.
 *
 * Nothing here suspends a task, and the two ways in are never inlined, so the thread's own lists
 * stay the caller's from start to end. */
#include "trampolines/slot.h"
#include "atomics/cpu.h"
#include "base/os/thread.h"
#include "base/runtime/check.h"
#include "base/runtime/subsystem.h"
#include "trampolines/block.h"

_Static_assert(sizeof(weft__slot) == WEFT__SLOT_SIZE &&
                   offsetof(weft__slot, entry) == WEFT__SLOT_ENTRY &&
                   offsetof(weft__slot, context) == WEFT__SLOT_CONTEXT,
               "offsets.h describes a slot");
_Static_assert(_Alignof(weft_signature) > WEFT__SLOT_FLAGS, "the flags fit below a signature");

static weft__lock lock;

static _Thread_local struct {
    weft__slot *first[WEFT__POOLS];
    unsigned count[WEFT__POOLS];
    bool exit_is_watched;
} own;

static void return_all_but(unsigned pool, unsigned keep) {
    weft__lock_acquire(&lock);
    weft__blocks_take_back(&own.first[pool], own.count[pool] - keep, pool);
    weft__lock_release(&lock);
    own.count[pool] = keep;
}

static void return_all(void *unused) {
    (void)unused;
    own.exit_is_watched = false; /* a later destructor of the host may come here again */
    for (unsigned pool = 0; pool < WEFT__POOLS; pool++)
        if (own.first[pool]) return_all_but(pool, 0);
}

static void watch_exit(void) {
    static weft__exit_hook at_exit = {return_all};
    weft__exit_hook_arm(&at_exit, &own);
    own.exit_is_watched = true;
}

static int take_batch(unsigned pool, weft_fn target) {
    if (!own.exit_is_watched) watch_exit();
    weft__lock_acquire(&lock);
    int error = weft__blocks_lend(&own.first[pool], &own.count[pool], pool, target);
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
    if (!own.exit_is_watched) watch_exit();
    if (own.count[pool] == 2 * WEFT__SLOT_BATCH) return_all_but(pool, WEFT__SLOT_BATCH);
}

__attribute__((noinline)) bool weft__slot_free(weft__slot *slot, uintptr_t state) {
    unsigned pool = weft__slot_signature(state)->pool;
    if (!atomic_compare_exchange_strong(&slot->state, &state, 0)) return false;
    weft__slot_push(&own.first[pool], slot);
    if (weft__unlikely(++own.count[pool] == 2 * WEFT__SLOT_BATCH || !own.exit_is_watched))
        return_surplus(pool);
    return true;
}

/* The slots that other threads kept are lost to the child. */
WEFT__ATFORK(.lock = &lock)
