/* Futexes on Windows, built as WaitOnAddress is: a hash table of waiters, each of which sleeps
 * until its thread is alerted. WaitOnAddress itself will not do. A pause wakes and waits while
 * other threads are suspended, and nothing tells whether one of those holds a lock of the system's
 * table. */
#include "atomics/futex_windows.h"
#include "atomics/cpu.h"
#include <windows.h>

/* ntdll has had these since Windows 8. An alert that comes early ends the thread's next wait. */
LONG NTAPI NtWaitForAlertByThreadId(const void *address, const int64_t *timeout);
LONG NTAPI NtAlertThreadByThreadId(uintptr_t thread_id);

/* On its thread's stack. */
typedef struct waiter {
    struct waiter *next;
    const void *word;
    uint32_t thread_id;
} waiter;

enum { BUCKET_BITS = 7, BUCKETS = 1 << BUCKET_BITS };

static struct bucket {
    _Alignas(
        WEFT__CACHE_LINE) _Atomic uint32_t holder; /* a spin lock: the id of its thread, or 0 */
    waiter *first;                                 /* the oldest */
} buckets[BUCKETS];

static struct bucket *lock_bucket_of(const void *word) {
    enum { SPINS = 100 };
    struct bucket *own = &buckets[(uintptr_t)word * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
    uint32_t id = GetCurrentThreadId();
    for (int tries = 0;
         own->holder || !atomic_compare_exchange_weak(&own->holder, &(uint32_t){0}, id); tries++)
        tries < SPINS ? weft__cpu_relax() : weft__futex_yield();
    return own;
}

static void unlock(struct bucket *own) {
    atomic_store_explicit(&own->holder, 0, memory_order_release);
}

bool weft__futex_is_locked_by(uint32_t thread_id) {
    for (const struct bucket *each = buckets; each < buckets + BUCKETS; each++)
        if (each->holder == thread_id) return true;
    return false;
}

/* The link that points to the waiter, or else the last link. */
static waiter **link_to(struct bucket *own, const waiter *wanted) {
    waiter **link = &own->first;
    while (*link && *link != wanted) link = &(*link)->next;
    return link;
}

uint64_t weft__performance_clock(void) {
    LARGE_INTEGER count, each_second;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&each_second);
    uint64_t ticks = (uint64_t)count.QuadPart, rate = (uint64_t)each_second.QuadPart;
    return ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate;
}

/* A relative timeout is negative, in units of 100 ns. The system counts it by another clock, and
 * may end it a little early. */
bool weft__futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline) {
    waiter self = {NULL, word, GetCurrentThreadId()};
    struct bucket *own = lock_bucket_of(word);
    bool sleeps = *word == expected;
    if (sleeps) *link_to(own, NULL) = &self;
    unlock(own);
    if (!sleeps) return true;
    uint64_t now = weft__performance_clock();
    int64_t timeout = deadline > now ? -(int64_t)((deadline - now - 1) / 100 + 1) : 0;
    NtWaitForAlertByThreadId(word, deadline == UINT64_MAX ? NULL : &timeout);
    waiter **link = link_to(lock_bucket_of(word), &self);
    bool is_woken = !*link;
    if (!is_woken) *link = self.next;
    unlock(own);
    return is_woken || weft__performance_clock() < deadline;
}

/* The alerts come after the unlock, since each woken thread takes the lock at once. */
void weft__futex_wake(_Atomic uint32_t *word, int count) {
    enum { BATCH = 32 };
    for (int found = BATCH; found == BATCH && count > 0; count -= found) {
        uint32_t ids[BATCH];
        found = 0;
        struct bucket *own = lock_bucket_of(word);
        for (waiter **link = &own->first, *each;
             (each = *link) && found < BATCH && found < count;) {
            if (each->word == word) {
                ids[found++] = each->thread_id;
                *link = each->next;
            } else {
                link = &each->next;
            }
        }
        unlock(own);
        for (int index = 0; index < found; index++) NtAlertThreadByThreadId(ids[index]);
    }
}

void weft__futex_yield(void) { SwitchToThread(); }
