/* weft_self without a call, for code that forks where it has no `self` at hand. With any C library
 * but glibc it does make the call. */
#pragma once
#include <weft/task.h>

#if defined(__GLIBC__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
/* The task that this thread is running, or NULL if the thread is not attached. Only assembly can
 * read it safely: a compiler may keep a thread-local's address across a wait. */
WEFT_API __thread weft_task *weft_running_task;
#endif

/* The same as weft_self. Any thread; never waits or collects. */
static inline weft_task *weft_self_inline(void) {
    weft_task *self = NULL;
#if defined(__GLIBC__) && defined(__LP64__) && defined(__x86_64__)
    __asm__ volatile("{movq weft_running_task@gottpoff(%%rip), %0\n\tmovq %%fs:(%0), %0|"
                     "mov %0, weft_running_task@gottpoff[rip]\n\tmov %0, fs:[%0]}"
                     : "=r"(self));
#elif defined(__GLIBC__) && defined(__LP64__) && defined(__aarch64__)
    __asm__ volatile("adrp %0, :gottprel:weft_running_task\n\t"
                     "ldr %0, [%0, #:gottprel_lo12:weft_running_task]\n\t"
                     "mrs x16, tpidr_el0\n\tldr %0, [x16, %0]"
                     : "=r"(self)
                     :
                     : "x16");
#endif
    return __builtin_expect(self != NULL, 1) ? self : weft_self();
}
