/* cpu.h on AArch64. */
#pragma once

enum { WEFT__CPU_STACK_GUARD = 64 << 10 };

/* `isb`, because `yield` takes no time on a processor without hardware threads. */
static inline void weft__cpu_relax(void) { __asm__ volatile("isb" : : : "memory"); }

/* The counter runs at anything from 19 MHz to just over 1 GHz. */
static inline uint64_t weft__cpu_ticks(void) {
    uint64_t count, frequency;
    __asm__("mrs %0, cntfrq_el0" : "=r"(frequency));
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count * (1000000000 / ((uint32_t)frequency + 1) + 1);
}

static inline uint32_t weft__cpu_float_modes(void) {
    uint64_t modes;
    __asm__ volatile("mrs %0, fpcr" : "=r"(modes));
    return (uint32_t)modes;
}

static inline void weft__cpu_set_float_modes(uint32_t modes) {
    if (weft__likely(modes == weft__cpu_float_modes())) return;
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)modes));
}

static inline void weft__cpu_order_stores(void) { __asm__ volatile("dmb ishst" : : : "memory"); }

static inline char *weft__cpu_stack_pointer(void) {
    char *pointer;
    __asm__ volatile("mov %0, sp" : "=r"(pointer));
    return pointer;
}

static inline uintptr_t weft__cpu_ask_valgrind(const uintptr_t request[6]) {
    register uintptr_t result __asm__("x3") = 0;
    register const uintptr_t *arguments __asm__("x4") = request;
    __asm__ volatile(
        ".irp bits, 3, 13, 51, 61\n\tror x12, x12, #\\bits\n\t.endr\n\torr x10, x10, x10"
        : "+r"(result)
        : "r"(arguments)
        : "cc", "memory");
    return result;
}

#define weft__cpu_read_thread_local(result, name)                                                  \
    __asm__ volatile("adrp %0, :gottprel:" #name "\n\t"                                            \
                     "ldr %0, [%0, #:gottprel_lo12:" #name "]\n\t"                                 \
                     "mrs x16, tpidr_el0\n\t"                                                      \
                     "ldr %0, [x16, %0]"                                                           \
                     : "=r"(result)                                                                \
                     :                                                                             \
                     : "x16", "memory")

#define weft__cpu_write_thread_local(name, value)                                                  \
    __asm__ volatile("adrp x17, :gottprel:" #name "\n\t"                                           \
                     "ldr x17, [x17, #:gottprel_lo12:" #name "]\n\t"                               \
                     "mrs x16, tpidr_el0\n\t"                                                      \
                     "str %0, [x16, x17]"                                                          \
                     :                                                                             \
                     : "r"(value)                                                                  \
                     : "x16", "x17", "memory")
