/* The scheduler's interface for the collector's half of coroutines, which are collected objects.
 * The layers above may use the names that are listed here, and no others.
 *
 *   the record  struct weft_coroutine, WEFT__COROUTINE_SUSPENDED
 *   its stack   weft__coroutine_take_stack, weft__coroutine_drop_stack, weft__stack_fail,
 *               WEFT__STACK_SMALLEST, WEFT__STACK_LARGEST, weft__scheduler_trim_stacks
 *   all stacks  weft__stack, of which the collector owns `is_lent` and `is_newly_lent`, and reads
 *               `coroutine`; it uses them in critical sections and pauses */
#pragma once
#include "sched/host/coroutine.h"
#include "sched/run/scheduler.h"
