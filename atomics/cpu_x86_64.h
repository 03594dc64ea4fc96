/* cpu.h on x86-64. */
#pragma once

enum { WEFT__CPU_STACK_GUARD = 32 << 10 };

static inline void weft__cpu_relax(void) { __builtin_ia32_pause(); }

static inline uint64_t weft__cpu_ticks(void) { return __builtin_ia32_rdtsc() * 3 / 8; }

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

static inline void weft__cpu_order_stores(void) { __asm__ volatile("" : : : "memory"); }

static inline char *weft__cpu_stack_pointer(void) {
    char *pointer;
    __asm__ volatile("mov %%rsp, %0" : "=r"(pointer));
    return pointer;
}

static inline uintptr_t weft__cpu_ask_valgrind(const uintptr_t request[6]) {
    uintptr_t result = 0;
    __asm__ volatile(".irp bits, 3, 13, 61, 51\n\trol $\\bits, %%rdi\n\t.endr\n\txchg %%rbx, %%rbx"
                     : "+d"(result)
                     : "a"(request)
                     : "cc", "memory");
    return result;
}

#define weft__cpu_read_thread_local(result, name)                                                  \
    __asm__ volatile("movq " #name "@gottpoff(%%rip), %0\n\tmovq %%fs:(%0), %0"                    \
                     : "=r"(result)                                                                \
                     :                                                                             \
                     : "memory")

#define weft__cpu_write_thread_local(name, value)                                                  \
    __asm__ volatile("movq " #name "@gottpoff(%%rip), %%r11\n\tmovq %0, %%fs:(%%r11)"              \
                     :                                                                             \
                     : "r"(value)                                                                  \
                     : "r11", "memory")
