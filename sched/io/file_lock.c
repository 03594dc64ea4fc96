/* The turns that are held or waited for. */
#include "sched/io/file_lock.h"
#include "base/runtime/lock.h"
#include "base/runtime/map.h"
#include "base/runtime/memory.h"
#include "base/runtime/subsystem.h"
#include "sched/sync/lock.h"
#include <weft/error.h>

struct weft__file_lock {
    weft__map_entry entry;
    size_t users;
    weft_mutex mutex;
};

static weft__lock lock; /* over the map and each turn's users */
static weft__map turns;

static void drop(weft__file_lock *turn) {
    weft__lock_acquire(&lock);
    bool last = --turn->users == 0;
    if (last) weft__map_remove(&turns, &turn->entry);
    weft__lock_release(&lock);
    if (last) weft__free(turn);
}

int weft__file_lock_take(weft__file_lock **turn, const weft__identity *file, unsigned purpose,
                         uint64_t deadline) {
    void *key = (void *)(uintptr_t)(file->number * 3 + purpose);
    weft__lock_acquire(&lock);
    weft__file_lock *found = (weft__file_lock *)weft__map_find(&turns, key);
    if (!found) found = (weft__file_lock *)weft__map_add(&turns, key, sizeof *found);
    if (found) found->users++;
    weft__lock_release(&lock);
    if (!found) return WEFT_ENOMEM;
    int error = weft__mutex_lock(&found->mutex, "a turn at a file", &deadline);
    if (error)
        drop(found);
    else
        *turn = found;
    return error;
}

void weft__file_lock_give(weft__file_lock *turn) {
    weft_mutex_unlock(&turn->mutex);
    drop(turn);
}

static void forget_turns(void) {
    for (weft__map_entry *entry; (entry = (weft__map_entry *)turns.all.first); weft__free(entry))
        weft__map_remove(&turns, entry);
}

WEFT__ATFORK(.lock = &lock, .child = forget_turns)
