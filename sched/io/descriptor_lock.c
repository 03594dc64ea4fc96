/* A descriptor lock exists only while a task holds it or waits for it. A fixed table of hashed
 * mutexes would not do, since the holder may be waiting for the very task that wants another file's
 * lock. */
#include "sched/io/descriptor_lock.h"
#include "base/runtime/check.h"
#include "base/runtime/lock.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "sched/io/file.h"
#include "sched/sync/lock.h"
#include <errno.h>

enum { PURPOSES = 3 };

struct weft__file_lock {
    weft__map_entry entry;
    size_t users; /* the holder and the waiters */
    weft_mutex mutex;
};

static weft__lock table_lock; /* guards the table and each entry's `users` */
static weft__map table;

static void drop_user(weft__file_lock *lock) {
    weft__lock_acquire(&table_lock);
    weft__check(lock->users > 0 && weft__map_find(&table, lock->entry.key) == &lock->entry);
    bool last = --lock->users == 0;
    if (last) weft__map_remove(&table, &lock->entry);
    weft__lock_release(&table_lock);
    if (last) weft__free(lock);
}

int weft__descriptor_lock(weft__file_lock **lock, const weft__identity *file, unsigned purpose,
                          uint64_t deadline) {
    void *key = (void *)(uintptr_t)(file->number * PURPOSES + purpose);
    weft__lock_acquire(&table_lock);
    weft__file_lock *found = (weft__file_lock *)weft__map_find(&table, key);
    if (!found) found = (weft__file_lock *)weft__map_add(&table, key, sizeof *found);
    if (found) found->users++;
    weft__lock_release(&table_lock);
    if (!found) return WEFT_ENOMEM;
    int error = weft__mutex_lock(&found->mutex, "a descriptor lock", &deadline);
    if (error)
        drop_user(found);
    else
        *lock = found;
    return error;
}

void weft__descriptor_unlock(weft__file_lock *lock) {
    weft__mutex_unlock(&lock->mutex);
    drop_user(lock);
}

static void free_locks_in_child(void) {
    for (weft__map_entry *entry; (entry = (weft__map_entry *)table.all.first); weft__free(entry))
        weft__map_remove(&table, entry);
}

WEFT__ATFORK(.lock = &table_lock, .child = free_locks_in_child)

int weft__try_when_ready(ptrdiff_t (*fn)(void *), weft__transfer *transfer,
                         const weft__identity *file, ptrdiff_t *result, uint64_t deadline) {
    weft__file_lock *lock;
    int error = weft__descriptor_lock(&lock, file, transfer->direction, deadline);
    if (error) return error;
    int ready = weft__descriptor_ready(transfer->descriptor, transfer->direction);
    if (ready > 0)
        error = weft__file_run(fn, transfer, result, deadline);
    else
        error = weft__error_of(ready < 0 ? ready : -EAGAIN);
    weft__descriptor_unlock(lock);
    return error;
}
