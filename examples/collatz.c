/* A loop's body for from_python.py and from_julia.jl.
 * Build it with: cc -O2 -shared -fPIC collatz.c -o libcollatz.so */
#include <stdint.h>

int collatz(int64_t begin, int64_t end, void *steps);

/* Sets steps[i] to the number of steps from i + 1 to 1. */
int collatz(int64_t begin, int64_t end, void *steps) {
    for (int64_t i = begin; i < end; i++) {
        int32_t count = 0;
        for (int64_t n = i + 1; n > 1; n = n % 2 ? 3 * n + 1 : n / 2) count++;
        ((int32_t *)steps)[i] = count;
    }
    return 0;
}
