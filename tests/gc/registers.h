/* Holding a pointer in one register and nowhere else. Each processor has a file. The pointer is
 * given complemented. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

/* In a vector register, from setting started until stop is set. */
void spin_with_vector(uintptr_t hidden, atomic_bool *started, atomic_bool *stop);

/* The same, in a lane beyond the first 128 bits if the processor has any. The kernel saves those
 * apart, and the longest lie beyond the end of the ucontext_t. */
void spin_with_long_vector(uintptr_t hidden, atomic_bool *started, atomic_bool *stop);

/* In a register that calls preserve, a vector one if there are such, while fn runs. */
void call_with_preserved(uintptr_t hidden, void (*fn)(void *arg), void *arg);
