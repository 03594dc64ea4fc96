/* Calling a library that is loaded on first use, through its own header. A list of its functions,
 *
 *     #define FUNCTIONS(X) X(int, name, (int first, int second), (first, second)) ...
 *
 * expanded with WEFT__FORWARD, defines a private function of each name that forwards to the
 * library's. Expanded with WEFT__FORWARD_TO_LIBRARY, it finds those in the variable `library`, and
 * sets `missing` to the name of any that is not there. */
#pragma once
#include "base/os/library.h"
#include <stdatomic.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` has its own */
#define WEFT__FORWARD(result, name, parameters, arguments)                                         \
    static __typeof__(name) *_Atomic name##_in_library;                                            \
    __asm__(".hidden " #name);                                                                     \
    result name parameters { return atomic_load(&name##_in_library) arguments; }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Threads may do this at once, since they all store the same. */
#define WEFT__FORWARD_TO_LIBRARY(result, name, parameters, arguments)                              \
    name##_in_library = (__typeof__(name) *)weft__library_function(library, #name);                \
    if (!atomic_load(&name##_in_library)) missing = #name;
