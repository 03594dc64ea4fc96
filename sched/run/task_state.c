/* Task-local storage, which is a short array for each task, and the table of kinds of scope. */
#include "sched/run/task_state.h"
#include "base/runtime/check.h"
#include "base/runtime/memory.h"
#include "sched/run/call.h"
#include "sched/thread/world.h"
#include <string.h>
#include <weft/error.h>

typedef struct entry {
    const weft_local *key;
    void *value;
} entry;

typedef struct weft__locals {
    size_t count, capacity;
    entry entries[];
} weft__locals;

void weft__locals_bounds(const weft__locals *locals, const void **begin, const void **end) {
    *begin = locals->entries;
    *end = locals->entries + locals->count;
}

static entry *find(weft__locals *locals, const weft_local *key) {
    for (size_t index = 0; locals && index < locals->count; index++)
        if (locals->entries[index].key == key) return &locals->entries[index];
    return NULL;
}

static void replace_array(weft_task *self, weft__locals *locals) {
    weft__locals *old = self->state.locals;
    weft__critical_begin(self->thread);
    self->state.locals = locals;
    weft__critical_end(self->thread);
    weft__free(old);
}

static bool make_room(weft_task *self) {
    const weft__locals *old = self->state.locals;
    if (old && old->count < old->capacity) return true;
    size_t capacity = old ? 2 * old->capacity : 3;
    weft__locals *grown = weft__alloc(sizeof *grown + capacity * sizeof(entry));
    if (!grown) return false;
    if (old) memcpy(grown, old, sizeof *old + old->count * sizeof(entry));
    grown->capacity = capacity;
    replace_array(self, grown);
    return true;
}

void *weft_local_get(const weft_local *key) {
    const weft__thread *thread = weft__thread_self();
    const entry *found = thread ? find(thread->task->state.locals, key) : NULL;
    return found ? found->value : NULL;
}

int weft_local_set(const weft_local *key, void *value) {
    if (!key) return weft_fail(WEFT_EINVAL, "a task-local needs a key");
    int error = 0;
    weft_task *self = weft__enter(&error);
    if (!self) return error;
    entry *found = find(self->state.locals, key);
    if (found || make_room(self)) {
        weft__critical_begin(self->thread);
        if (!found) found = &self->state.locals->entries[self->state.locals->count++];
        *found = (entry){key, value};
        weft__critical_end(self->thread);
    } else {
        error = WEFT_ENOMEM;
    }
    weft__leave(self);
    return error;
}

/* The newest is destroyed first. A destroy function may set other task-locals, which are then
 * destroyed too. The functions run under a cancellation shield, so that their waits succeed in a
 * canceled task. */
void weft__locals_destroy(weft_task *self) {
    self->cancel.shields++;
    while (self->state.locals && self->state.locals->count > 0) {
        weft__critical_begin(self->thread);
        entry last = self->state.locals->entries[--self->state.locals->count];
        weft__critical_end(self->thread);
        if (last.value && last.key->destroy)
            weft__call_no_throw(last.key->destroy, last.value,
                                "the destroy function of a task-local");
    }
    if (self->state.locals) replace_array(self, NULL);
    self->cancel.shields--;
}

const weft__scope_kind *weft__scope_kinds[WEFT__SCOPE_KINDS];

void weft__scope_register(weft__scope_kind *kind) {
    static int count;
    weft__check(count < WEFT__SCOPE_KINDS);
    kind->index = count++;
    weft__scope_kinds[kind->index] = kind;
}
