/* More of futex.h, for the *_windows files only. */
#pragma once
#include "atomics/futex.h"

/* The clock behind weft_now. It is here because atomics/ may not use base/. */
uint64_t weft__performance_clock(void);

/* Whether the thread with that id holds one of the futexes' own locks. It must then not be left
 * suspended. */
bool weft__futex_is_locked_by(uint32_t thread_id);
