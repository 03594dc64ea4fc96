/* Assertions, for checked builds. In other builds they compile to nothing. */
#pragma once
#include "base/os/chaos.h"
#include "base/runtime/crash.h"

/* Asserts an invariant of the runtime itself. Never use it for a caller's error. */
#define weft__check(condition)                                                                     \
    (!WEFT_CHECKED || (condition)                                                                  \
         ? (void)0                                                                                 \
         : weft__crash("%s:%d: broken invariant: %s", __FILE__, __LINE__, #condition))
