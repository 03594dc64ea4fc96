/* registers.h on AArch64. */
#include "tests/gc/registers.h"
#include <sys/prctl.h>

void spin_with_vector(uintptr_t hidden, atomic_bool *started, atomic_bool *stop) {
    __asm__ volatile("mvn %0, %0; mov v29.d[1], %0; mov %0, 1; stlrb %w0, [%1];"
                     "1: ldarb %w0, [%2]; cbz %w0, 1b"
                     : "+&r"(hidden)
                     : "r"(started), "r"(stop)
                     : "v29", "memory");
}

void spin_with_long_vector(uintptr_t hidden, atomic_bool *started, atomic_bool *stop) {
    enum { LONGEST = 256 }; /* bytes; the thread gets the most that the processor has */
    int before = prctl(PR_SVE_GET_VL);
    if (before < 0) {
        spin_with_vector(hidden, started, stop);
        return;
    }
    prctl(PR_SVE_SET_VL, (long)LONGEST);
    __asm__ volatile(".arch_extension sve\n"
                     "mvn %0, %0; dup z29.d, 0; insr z29.d, %0; rev z29.d, z29.d;"
                     "mov %0, 1; stlrb %w0, [%1]; 1: ldarb %w0, [%2]; cbz %w0, 1b"
                     : "+&r"(hidden)
                     : "r"(started), "r"(stop)
                     : "v29", "memory");
    prctl(PR_SVE_SET_VL, (long)before);
}

void call_with_preserved(uintptr_t hidden, void (*fn)(void *arg), void *arg) {
    register double held __asm__("d15");
    __asm__ volatile("fmov %d0, %1; not %0.8b, %0.8b" : "=w"(held) : "r"(hidden));
    fn(arg);
    __asm__ volatile("" : : "w"(held));
}
