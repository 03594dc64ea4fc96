/* The C++ that tests need, behind C functions. */
#pragma once
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

void throw_number(int number);

/* Calls fn(arg), and returns the number that it throws, or 0. */
int catch_number(void (*fn)(void *), void *arg);

/* Throws the number, and calls `wait` in a catch block and then in a destructor while the exception
 * is in flight. True if it found only its own exception after each call, and none before or after.
 */
bool keeps_its_exception(int number, void (*wait)(void));

#ifdef __cplusplus
}
#endif
