/* A plug-in whose constructor runs a function of the test's, inside dlopen, and that has a hook. */
#include <weft.h>

void in_constructor(void);
WEFT_API void count_switch(weft_task *task, void *count);

__attribute__((constructor)) static void construct(void) { in_constructor(); }

void count_switch(weft_task *task, void *count) {
    (void)task;
    __atomic_add_fetch((int *)count, 1, __ATOMIC_RELAXED);
}
