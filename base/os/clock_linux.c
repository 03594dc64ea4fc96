/* The clock of deadlines. */
#include <time.h>
#include <weft/runtime.h>

uint64_t weft_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
