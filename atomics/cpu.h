/* What the runtime needs from the processor. Each one's file defines all that is declared here. */
#pragma once
#include <stdint.h>

enum { WEFT__CACHE_LINE = 64 };

#define weft__likely(condition) __builtin_expect(!!(condition), 1)
#define weft__unlikely(condition) __builtin_expect(!!(condition), 0)

/* One step of a busy wait. */
static inline void weft__cpu_relax(void);

/* A cheap clock for heuristics, in units of roughly a nanosecond. It may advance 50 at a time. */
static inline uint64_t weft__cpu_ticks(void);

/* The floating-point rounding and flushing modes. Setting is slow, so it is skipped if needless. */
static inline uint32_t weft__cpu_float_modes(void);
static inline void weft__cpu_set_float_modes(uint32_t modes);

/* Other threads see the stores before this sooner than those after it. It pairs with a load through
 * a pointer that one of the later stores wrote. */
static inline void weft__cpu_order_stores(void);

__attribute__((always_inline)) static inline char *weft__cpu_stack_pointer(void);

/* weft__cpu_read_thread_local(result, name) reads a thread-local pointer of this library afresh. In
 * plain C the compiler may keep its address across a call that changes thread. The variable needs
 * external linkage and `used`.
 *
 * WEFT__CPU_STACK_GUARD is a whole number of pages on any kernel, and no less than the compiler's
 * stack probes assume. */

#if defined(__x86_64__)
#include "atomics/cpu_x86_64.h"
#elif defined(__aarch64__)
#include "atomics/cpu_aarch64.h"
#else
#error "Weft has not been ported to this processor"
#endif
