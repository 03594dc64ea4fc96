/* platform.h on Windows.
 *
 * MinGW's gcc emulates _Thread_local with a call that may allocate. So these macros use the
 * system's own mechanism, as Microsoft's compiler does: the loader gives each thread a copy of the
 * module's .tls section, and lists the copies at offset 0x58 of the thread's environment block. */
#pragma once

/* The address of the calling thread's copy of a variable in that section. */
#define WEFT__TLS_ADDRESS(result, variable)                                                        \
    __asm__ volatile("movl _tls_index(%%rip), %k0\n\t"                                             \
                     "shlq $3, %0\n\t"                                                             \
                     "addq %%gs:0x58, %0\n\t"                                                      \
                     "movq (%0), %0\n\t"                                                           \
                     "leaq " #variable "@secrel32(%0), %0"                                         \
                     : "=r"(result)                                                                \
                     :                                                                             \
                     : "cc", "memory")

#define WEFT__THREAD_LOCAL(type, name, ...)                                                        \
    __attribute__((used, section(".tls$"))) static type name##_template = {__VA_ARGS__};           \
    static inline type *name(void) {                                                               \
        type *address;                                                                             \
        WEFT__TLS_ADDRESS(address, name##_template);                                               \
        return address;                                                                            \
    }

#define WEFT__CURRENT(type, name) __attribute__((used, section(".tls$"))) type name;

#define weft__current_read(result, name)                                                           \
    do {                                                                                           \
        __typeof__(result) *address;                                                               \
        WEFT__TLS_ADDRESS(address, name);                                                          \
        (result) = *address;                                                                       \
    } while (0)

#define weft__current_write(name, value)                                                           \
    do {                                                                                           \
        __typeof__(value) *address;                                                                \
        WEFT__TLS_ADDRESS(address, name);                                                          \
        *address = (value);                                                                        \
    } while (0)

/* Here the frame pointer may point anywhere in its frame. Using it makes the function save the
 * caller's, which gcc pushes first. */
#define weft__frame_record()                                                                       \
    ({                                                                                             \
        __asm__("" : : "r"(__builtin_frame_address(0)));                                           \
        (void *)((char *)__builtin_dwarf_cfa() - 2 * sizeof(void *));                              \
    })

/* A tail call cannot add arguments on the stack, so the last two go in thread-locals, which the
 * assembly defines. */
#define weft__jump_with_six(fn, a, b, c, d, e, f)                                                  \
    ({                                                                                             \
        uintptr_t words[] = {a, b, c, d, e, (uintptr_t)(f)}, *spare;                               \
        WEFT__TLS_ADDRESS(spare, weft__last_two_arguments);                                        \
        spare[0] = words[4], spare[1] = words[5];                                                  \
        ((__typeof__(fn(0, 0, 0, 0, 0, 0))(*)(uintptr_t, uintptr_t, uintptr_t,                     \
                                              uintptr_t))weft__opaque(fn))(words[0], words[1],     \
                                                                           words[2], words[3]);    \
    })

/* It hides a function's type from the compiler, which would object to a call by another. */
#define weft__opaque(fn)                                                                           \
    ({                                                                                             \
        void *unknown = (void *)(fn);                                                              \
        __asm__("" : "+r"(unknown));                                                               \
        unknown;                                                                                   \
    })

/* A DLL's destructors run only after the system has killed the other threads. */
void weft__libc_atexit(void (*fn)(void));
#define WEFT__AT_EXIT(fn)                                                                          \
    __attribute__((constructor(101))) static void register_##fn(void) { weft__libc_atexit(fn); }

#define WEFT__LOWEST_FREE_SIGNAL 65
#define WEFT__PTHREAD_ONCE_SURVIVES_FORK 1 /* there is no fork() */
#define WEFT__BINDS_WEAKLY 0
