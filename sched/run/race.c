/* Preparing workers and tasks for the host's ThreadSanitizer. */
#include "sched/run/race.h"
#include "atomics/platform.h"
#include "base/os/module.h"
#include "sched/thread/world.h"
#include <stdarg.h>
#include <stdio.h>

static bool add_block(const weft__module *module, void *sum) {
    size_t size;
    *(uintptr_t *)sum += (uintptr_t)weft__module_thread_locals(module, &size);
    return false;
}

static bool exempt_block(const weft__module *module, void *unused) {
    (void)unused;
    size_t size;
    const void *locals = weft__module_thread_locals(module, &size);
    if (locals) weft__race_exempt(locals, size);
    return false;
}

WEFT__THREAD_LOCAL(uintptr_t, last_sum, 0)

/* Exempting is slow, so the sum of the blocks' addresses tells whether there is a new one. */
static void exempt_new_blocks(void *unused) {
    uintptr_t sum = 0;
    weft__modules_visit(add_block, &sum);
    if (sum != *last_sum()) weft__modules_visit(exempt_block, unused);
    *last_sum() = sum;
}

void weft__race_exempt_thread_locals(void) { weft__run_safe(exempt_new_blocks, NULL); }

void weft__race_name(const char *format, ...) {
    WEFT__RACE_IGNORE;
    char name[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    __tsan_set_fiber_name(__tsan_get_current_fiber(), name);
}

void weft__race_task_begin(weft_task *self) {
    weft__race_exempt_thread_locals();
    weft__fiber_await_head_start(self->stack);
    if (self->kind == WEFT__TASK_JOB) {
        weft__race_acquire(self->thief.job);
        weft__race_name("job %p", (const void *)self->thief.job);
        return;
    }
    weft__race_acquire(self->life.race_key);
    if (self->life.name[0])
        weft__race_name("task %s", self->life.name);
    else
        weft__race_name("task %p", (void *)self);
}
