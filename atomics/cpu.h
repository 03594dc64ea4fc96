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

#else
#error "Weft has not been ported to this processor"
#endif
