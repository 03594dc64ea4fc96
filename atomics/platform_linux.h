/* The part of platform.h that glibc and musl share. */
#pragma once

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define WEFT__THREAD_LOCAL(type, name, ...)                                                        \
    static inline type *name(void) {                                                               \
        static _Thread_local type variable = {__VA_ARGS__};                                        \
        return &variable;                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define weft__frame_record() __builtin_frame_address(0)

#define WEFT__AT_EXIT(fn)                                                                          \
    __attribute__((destructor(101))) static void fn##_as_destructor(void) { fn(); }

#define WEFT__BINDS_WEAKLY 1

#define weft__jump_with_six(fn, ...) fn(__VA_ARGS__)
