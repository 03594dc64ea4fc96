/* Assertions, for checked builds. In other builds they compile to nothing. */
#pragma once
#include "base/os/chaos.h"
#include "base/runtime/crash.h"

/* An invariant of the runtime itself, never a caller's error. */
#define weft__check(condition)                                                                     \
    (!WEFT_CHECKED || (condition)                                                                  \
         ? (void)0                                                                                 \
         : weft__crash("%s:%d: broken invariant: %s", __FILE__, __LINE__, #condition))
