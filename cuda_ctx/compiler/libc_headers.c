/* The texts of the C library's headers for kernels. NVRTC declares the functions that a GPU has,
 * such as printf, memcpy and sqrtf, so these hold only types and constants. The integer types are
 * those of the toolkit's <cuda/std/cstdint>, so that a kernel may include both. */
#include "cuda_ctx/compiler/libc_headers.h"

/* The toolkit defines some of these macros too. Diagnostic 47 warns of each redefinition, and those
 * warnings would bury a real error in the log. */
#define PROLOGUE "#pragma once\n#pragma nv_diag_suppress 47\n"

static const char STDINT[] = PROLOGUE
    "#include <limits.h>\n"
    "#define WEFT_INTEGERS(name, type) \\\n"
    "    typedef signed type name##_t; typedef unsigned type u##name##_t;\n"
    "#define WEFT_WIDTH(bits, type) WEFT_INTEGERS(int##bits, type) \\\n"
    "    WEFT_INTEGERS(int_least##bits, type) WEFT_INTEGERS(int_fast##bits, type)\n"
    "#define WEFT_STDINT WEFT_WIDTH(8, char) WEFT_WIDTH(16, short) WEFT_WIDTH(32, int) \\\n"
    "    WEFT_WIDTH(64, long long) WEFT_INTEGERS(intptr, long long) \\\n"
    "    WEFT_INTEGERS(intmax, long long)\n"
    "WEFT_STDINT\n"
    "namespace std { WEFT_STDINT }\n"
    "#define INT8_MIN SCHAR_MIN\n"
    "#define INT8_MAX SCHAR_MAX\n"
    "#define UINT8_MAX UCHAR_MAX\n"
    "#define INT16_MIN SHRT_MIN\n"
    "#define INT16_MAX SHRT_MAX\n"
    "#define UINT16_MAX USHRT_MAX\n"
    "#define INT32_MIN INT_MIN\n"
    "#define INT32_MAX INT_MAX\n"
    "#define UINT32_MAX UINT_MAX\n"
    "#define INT64_MIN LLONG_MIN\n"
    "#define INT64_MAX LLONG_MAX\n"
    "#define UINT64_MAX ULLONG_MAX\n"
    "#define INTPTR_MIN INT64_MIN\n"
    "#define INTPTR_MAX INT64_MAX\n"
    "#define UINTPTR_MAX UINT64_MAX\n"
    "#define INTMAX_MIN INT64_MIN\n"
    "#define INTMAX_MAX INT64_MAX\n"
    "#define UINTMAX_MAX UINT64_MAX\n"
    "#define SIZE_MAX UINT64_MAX\n"
    "#define INT8_C(value) value\n"
    "#define UINT8_C(value) value\n"
    "#define INT16_C(value) value\n"
    "#define UINT16_C(value) value\n"
    "#define INT32_C(value) value\n"
    "#define UINT32_C(value) value##U\n"
    "#define INT64_C(value) value##LL\n"
    "#define UINT64_C(value) value##ULL\n";

static const char LIMITS[] = PROLOGUE "#define CHAR_BIT 8\n"
                                      "#define SCHAR_MIN (-128)\n"
                                      "#define SCHAR_MAX 127\n"
                                      "#define UCHAR_MAX 255\n"
                                      "#define SHRT_MIN (-SHRT_MAX - 1)\n"
                                      "#define SHRT_MAX 0x7fff\n"
                                      "#define USHRT_MAX 0xffff\n"
                                      "#define INT_MIN (-INT_MAX - 1)\n"
                                      "#define INT_MAX 0x7fffffff\n"
                                      "#define UINT_MAX 0xffffffff\n"
                                      "#define LONG_MIN (-LONG_MAX - 1)\n"
                                      "#define LONG_MAX LLONG_MAX\n"
                                      "#define ULONG_MAX ULLONG_MAX\n"
                                      "#define LLONG_MIN (-LLONG_MAX - 1)\n"
                                      "#define LLONG_MAX 0x7fffffffffffffffLL\n"
                                      "#define ULLONG_MAX 0xffffffffffffffffUL\n";

static const char FLOAT[] = PROLOGUE "#define FLT_MANT_DIG 24\n"
                                     "#define FLT_MIN 0x1p-126f\n"
                                     "#define FLT_MAX 0x1.fffffep127f\n"
                                     "#define FLT_EPSILON 0x1p-23f\n"
                                     "#define DBL_MANT_DIG 53\n"
                                     "#define DBL_MIN 0x1p-1022\n"
                                     "#define DBL_MAX 0x1.fffffffffffffp1023\n"
                                     "#define DBL_EPSILON 0x1p-52\n";

static const char MATH[] = PROLOGUE "#ifndef INFINITY\n"
                                    "#define INFINITY __int_as_float(0x7f800000)\n"
                                    "#endif\n"
                                    "#ifndef NAN\n"
                                    "#define NAN __int_as_float(0x7fc00000)\n"
                                    "#endif\n"
                                    "#define M_E 2.7182818284590452354\n"
                                    "#define M_LN2 0.69314718055994530942\n"
                                    "#define M_PI 3.14159265358979323846\n"
                                    "#define M_SQRT2 1.41421356237309504880\n"
                                    "#define M_SQRT1_2 0.70710678118654752440\n";

static const char CMATH[] =
    "#include <math.h>\n"
    "namespace std {\n"
    "using ::abs, ::fabs, ::fmin, ::fmax, ::fmod, ::fma, ::floor, ::ceil, ::round, ::trunc;\n"
    "using ::sqrt, ::cbrt, ::hypot, ::pow, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, "
    "::log1p;\n"
    "using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh, ::erf;\n"
    "using ::isnan, ::isinf, ::isfinite, ::signbit, ::copysign;\n"
    "}\n";

static const char STDDEF[] = "#pragma once\n"
                             "typedef decltype(sizeof 0) size_t;\n"
                             "typedef decltype((char *)0 - (char *)0) ptrdiff_t;\n"
                             "namespace std { using ::size_t; using ::ptrdiff_t; }\n";

const weft__libc_header weft__libc_headers[WEFT__LIBC_HEADERS] = {
    {"stdint.h", STDINT}, {"cstdint", "#include <stdint.h>\n"},
    {"limits.h", LIMITS}, {"climits", "#include <limits.h>\n"},
    {"float.h", FLOAT},   {"cfloat", "#include <float.h>\n"},
    {"math.h", MATH},     {"cmath", CMATH},
    {"stddef.h", STDDEF}, {"cstddef", "#include <stddef.h>\n"},
    {"stdio.h", ""},      {"cstdio", ""},
    {"stdlib.h", ""},     {"cstdlib", ""},
    {"string.h", ""},     {"cstring", ""},
    {"assert.h", ""},     {"cassert", ""},
    {"stdbool.h", ""},
};
