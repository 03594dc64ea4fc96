/* What every public header needs: the standard types, and the mark of an exported function. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WEFT_API extern "C" __attribute__((visibility("default")))
#else
#define WEFT_API extern __attribute__((visibility("default")))
#endif

/* Each task has its own C++ exceptions, so Weft must find the C++ library. On Windows it could not
 * find one that is linked statically, so each C++ file leaves it a pointer. */
#if defined(__MINGW64__) && defined(__cpp_exceptions)
__asm__(".section .weftcxx, \"dr\"\n\t.p2align 3\n\t.quad __cxa_get_globals\n\t.text");
#endif

/* Weft's formats are ISO C's, also where "printf" would mean those of Microsoft's old library. */
#if defined(__MINGW32__) && !defined(__clang__)
#define WEFT_PRINTF(text, arguments) __attribute__((format(gnu_printf, text, arguments)))
#else
#define WEFT_PRINTF(text, arguments) __attribute__((format(printf, text, arguments)))
#endif
