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
