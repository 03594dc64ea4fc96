/* Futexes on Windows. Timeouts are in whole milliseconds, and are rounded up. */
#include "atomics/futex.h"
#include <windows.h>

/* As weft_now, which a later folder defines. */
uint64_t weft__performance_clock(void);

uint64_t weft__performance_clock(void) {
    LARGE_INTEGER count, each_second;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&each_second);
    uint64_t ticks = (uint64_t)count.QuadPart, rate = (uint64_t)each_second.QuadPart;
    return ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate;
}

static DWORD milliseconds_until(uint64_t deadline) {
    if (deadline == UINT64_MAX) return INFINITE;
    uint64_t now = weft__performance_clock();
    uint64_t left = deadline > now ? (deadline - now - 1) / 1000000 + 1 : 0;
    return left < INFINITE ? (DWORD)left : INFINITE - 1;
}

/* The system counts a timeout in ticks of another clock, and may end it a little early. */
bool weft__futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline) {
    DWORD saved = GetLastError();
    bool is_woken =
        WaitOnAddress((void *)word, &expected, sizeof expected, milliseconds_until(deadline));
    SetLastError(saved);
    return is_woken || weft__performance_clock() < deadline;
}

void weft__futex_wake(_Atomic uint32_t *word, int count) {
    if (count == INT32_MAX)
        WakeByAddressAll((void *)word);
    else
        while (count-- > 0) WakeByAddressSingle((void *)word);
}

void weft__futex_yield(void) { SwitchToThread(); }
