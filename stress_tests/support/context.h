/* <ucontext.h>, or on x86-64 without glibc as much of it as the tests use. */
#pragma once
#include <signal.h>
#include <stddef.h>

#ifdef __GLIBC__
#include <ucontext.h>
#else
#define ucontext_t plain_context

#ifdef _WIN32
typedef struct {
    void *ss_sp;
    size_t ss_size;
} stack_t;
#endif

/* The compiler's own jumps leave every register on the stack. */
typedef struct ucontext_t {
    void *place[5];
    void (*start)(void); /* until it has started */
    stack_t uc_stack;
    struct ucontext_t *uc_link;
} ucontext_t;

static ucontext_t *starting_context;

#define getcontext(context) ((void)(context))
#define makecontext(context, fn, count) ((context)->start = (fn))

__attribute__((noipa, noreturn)) static void jump_to(ucontext_t *to) {
    __builtin_longjmp(to->place, 1);
}

static void start_context(void) {
    ucontext_t *own = starting_context;
    void (*fn)(void) = own->start;
    own->start = NULL;
    fn();
    jump_to(own->uc_link);
}

__attribute__((noipa)) static void swapcontext(ucontext_t *from, ucontext_t *to) {
    if (__builtin_setjmp(from->place)) return;
    if (!to->start) jump_to(to);
    starting_context = to;
    char *top = (char *)to->uc_stack.ss_sp + to->uc_stack.ss_size - 64;
    __asm__ volatile("mov %0, %%rsp\n\tcall *%1" : : "r"(top), "r"(start_context) : "memory");
}
#endif
