/* The list of tasks, read with no lock while they run. A line may be out of date, but records are
 * never freed and `waits_for` is always a literal, so it is safe to read. */
#include "atomics/relaxed.h"
#include "sched/table.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <weft/error.h>

/* The fields here belong to the task's thread, and are read as they happen to be. */
static const char *glance(const weft_task *task, char *name) {
    for (int at = 0; at < WEFT__TASK_NAME - 1; at++) name[at] = weft__glance(&task->name[at]);
    name[WEFT__TASK_NAME - 1] = '\0';
    if (weft__glance(&task->thread))
        return weft__glance(&task->region) ? "in a blocking region" : "running";
    return weft__glance(&task->fn) ? "not yet started" : "ready to run";
}

static int dump(int descriptor, const weft_task *task) {
    weft__task_kind kind = task->kind;
    if (kind != WEFT__TASK_SPAWNED && kind != WEFT__TASK_JOB && kind != WEFT__TASK_THREAD) return 0;
    char name[WEFT__TASK_NAME], state[128];
    const char *doing = glance(task, name), *what = weft__peek(&task->waits_for);
    const void *object = weft__peek(&task->waits_on);
    if (!what)
        snprintf(state, sizeof state, "%s", doing);
    else if (object)
        snprintf(state, sizeof state, "waiting for %s %p", what, object);
    else
        snprintf(state, sizeof state, "waiting for %s", what);
    if (kind == WEFT__TASK_THREAD)
        return dprintf(descriptor, "thread %p: %s\n", (const void *)task, state);
    return dprintf(descriptor, "task %p \"%s\": %s\n", (const void *)task, name, state);
}

int weft_dump_tasks(int descriptor) {
    for (const weft__slab *slab = weft__slabs(); slab; slab = slab->next)
        for (int index = 0; index < WEFT__SLAB_TASKS; index++)
            if (dump(descriptor, &slab->tasks[index]) < 0)
                return weft_fail(WEFT_EIO, "cannot write the list of tasks: %s", strerror(errno));
    return 0;
}
