/* platform.h on musl, whose dlopen refuses a library with initial-exec thread-locals. It allocates
 * the other kinds for every thread in advance, so those are safe in a signal handler. */
#pragma once
#include "atomics/platform_linux.h"

/* The empty statement keeps the compiler from reusing an earlier call's result. */
#define WEFT__CURRENT(type, name)                                                                  \
    void *name##_address(void);                                                                    \
    __attribute__((noinline)) void *name##_address(void) {                                         \
        static _Thread_local type variable;                                                        \
        __asm__ volatile("" : : : "memory");                                                       \
        return &variable;                                                                          \
    }

void *weft__current_thread_address(void), *weft_running_task_address(void);

#define weft__current_read(result, name) ((result) = *(__typeof__(result) *)name##_address())
#define weft__current_write(name, value) (*(__typeof__(value) *)name##_address() = (value))

#define WEFT__LOWEST_FREE_SIGNAL 35
#define WEFT__PTHREAD_ONCE_SURVIVES_FORK 0
