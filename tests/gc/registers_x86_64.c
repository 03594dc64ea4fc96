/* registers.h on x86-64. */
#include "tests/gc/registers.h"

void spin_with_vector(uintptr_t hidden, atomic_bool *started, atomic_bool *stop) {
    __asm__ volatile("not %0; movq %0, %%xmm9; xor %0, %0; movb $1, (%1); 1: cmpb $0, (%2); je 1b"
                     : "+&r"(hidden)
                     : "r"(started), "r"(stop)
                     : "xmm9", "memory");
}

void spin_with_long_vector(uintptr_t hidden, atomic_bool *started, atomic_bool *stop) {
    if (!__builtin_cpu_supports("avx")) {
        spin_with_vector(hidden, started, stop);
        return;
    }
    __asm__ volatile("not %0; vmovq %0, %%xmm9; vperm2f128 $1, %%ymm9, %%ymm9, %%ymm9; xor %0, %0;"
                     "movb $1, (%1); 1: cmpb $0, (%2); je 1b; vzeroupper"
                     : "+&r"(hidden)
                     : "r"(started), "r"(stop)
                     : "xmm9", "memory");
}

void call_with_preserved(uintptr_t hidden, void (*fn)(void *arg), void *arg) {
    register uintptr_t held __asm__("r15");
    __asm__ volatile("mov %1, %0; not %0" : "=r"(held) : "r"(hidden));
    fn(arg);
    __asm__ volatile("" : : "r"(held));
}
