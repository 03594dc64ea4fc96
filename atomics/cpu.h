/* What lock-free code needs from the processor. */
#pragma once
#include <stdint.h>

enum { WEFT__CACHE_LINE = 64 };

#define weft__likely(condition) __builtin_expect(!!(condition), 1)
#define weft__unlikely(condition) __builtin_expect(!!(condition), 0)

#if defined(__x86_64__)

static inline void weft__cpu_relax(void) { __builtin_ia32_pause(); }

/* A cheap clock for heuristics, in units of roughly a nanosecond. */
static inline uint64_t weft__cpu_ticks(void) { return __builtin_ia32_rdtsc() * 3 / 8; }

/* The floating-point rounding and flushing modes. Setting is slow, so it is skipped if it can be.
 */
static inline uint32_t weft__cpu_float_modes(void) {
    uint16_t x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    return (__builtin_ia32_stmxcsr() & 0xffc0) | (uint32_t)x87 << 16;
}

static inline void weft__cpu_set_float_modes(uint32_t modes) {
    if (weft__likely(modes == weft__cpu_float_modes())) return;
    uint16_t x87 = modes >> 16;
    __asm__ volatile("fldcw %0" : : "m"(x87));
    __builtin_ia32_ldmxcsr(modes & 0xffff);
}

__attribute__((always_inline)) static inline char *weft__cpu_stack_pointer(void) {
    char *pointer;
    __asm__ volatile("mov %%rsp, %0" : "=r"(pointer));
    return pointer;
}

/* Reads a thread-local pointer of this library afresh. In plain C the compiler may keep its address
 * across a call that changes thread. The variable needs external linkage and `used`. */
#define weft__cpu_read_thread_local(result, name)                                                  \
    __asm__ volatile("movq " #name "@gottpoff(%%rip), %0\n\tmovq %%fs:(%0), %0"                    \
                     : "=r"(result)                                                                \
                     :                                                                             \
                     : "memory")

#else
#error "Weft has not been ported to this processor"
#endif
