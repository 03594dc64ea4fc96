/* A plug-in whose constructor runs a function of the test's, inside dlopen, and that has a hook and
 * a signal handler. */
#include <weft.h>

void in_constructor(void);
WEFT_API void count_switch(weft_task *task, void *count);
WEFT_API void ignore_signal(int number);

__attribute__((constructor)) static void construct(void) { in_constructor(); }

void count_switch(weft_task *task, void *count) {
    (void)task;
    __atomic_add_fetch((int *)count, 1, __ATOMIC_RELAXED);
}

void ignore_signal(int number) { (void)number; }
