/* What the runtime needs from the processor. cpu_x86_64.h and cpu_aarch64.h each define everything
 * that is declared here. */
#pragma once
#include <stdint.h>

enum { WEFT__CACHE_LINE = 64 };
enum { WEFT__LINE_PAIR = 2 * WEFT__CACHE_LINE }; /* processors fetch cache lines in pairs */

#define weft__likely(condition) __builtin_expect(!!(condition), 1)
#define weft__unlikely(condition) __builtin_expect(!!(condition), 0)

/* One step of a busy wait. */
static inline void weft__cpu_relax(void);

/* A cheap clock for heuristics, in units of roughly a nanosecond. It may advance 50 at a time. */
static inline uint64_t weft__cpu_ticks(void);

/* The floating-point rounding and flush-to-zero modes. Writing the control register is slow, so the
 * setter skips the write if the modes are unchanged. */
static inline uint32_t weft__cpu_float_modes(void);
static inline void weft__cpu_set_float_modes(uint32_t modes);

/* A store-store barrier: other threads see the earlier stores before the later ones. A reader needs
 * no barrier if it reaches the data through a pointer that one of the later stores wrote. */
static inline void weft__cpu_order_stores(void);

__attribute__((always_inline)) static inline char *weft__cpu_stack_pointer(void);

/* Makes a client request of Valgrind: a number and five arguments. The instructions have no effect
 * on a real processor, where the result is 0. */
static inline uintptr_t weft__cpu_ask_valgrind(const uintptr_t request[6]);

/* weft__cpu_read_thread_local(result, name) reads the thread-local pointer `name` of the thread
 * that is running at this instant, and weft__cpu_write_thread_local(name, value) stores in it. They
 * are for ELF's initial-exec model, and only platform_glibc.h uses them.
 *
 * WEFT__CPU_STACK_GUARD is the size of a stack's guard. It is a whole number of pages on any
 * kernel, and at least the guard size that the compiler's stack probes assume. */

#if defined(__x86_64__)
#include "atomics/cpu_x86_64.h"
#elif defined(__aarch64__)
#include "atomics/cpu_aarch64.h"
#else
#error "Weft has not been ported to this processor"
#endif
