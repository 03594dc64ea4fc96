/* An atexit handler waits for a task that makes Weft add an exit handler of its own, while the C
 * library holds the lock of its list of handlers. The status is 0 only if that wait ends. */
#include "tests/support.h"

/* A heap of this size starts the thread for idle collections, which has an exit handler. */
static void *fill_heap(void *has_begun) {
    enum { BLOCK = 1 << 20, BLOCKS = 64 };
    *(atomic_bool *)has_begun = true;
    void *volatile blocks[BLOCKS];
    for (int index = 0; index < BLOCKS; index++)
        if (!(blocks[index] = weft_gc_alloc(BLOCK))) return NULL;
    return has_begun;
}

static void await_task(void) {
    static atomic_bool has_begun;
    weft_task *task;
    void *result;
    if (weft_spawn(&task, fill_heap, &has_begun)) return;
    while (!has_begun) continue; /* so that a worker runs it, and not the wait below */
    if (weft_wait(task, &result) == 0 && result) _exit(0);
}

int main(void) {
    atexit(await_task);
    return 1;
}
