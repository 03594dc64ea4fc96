/* Coroutines. A coroutine runs a function on a stack of its own, inside whichever task resumes it.
 * It may wait, allocate, and resume other coroutines.
 *
 * A coroutine is a collected object, and its stack is not a root while it is suspended. So an
 * unreachable coroutine is collected, and the rest of its function never runs. */
#pragma once
#include <weft/api.h>

typedef struct weft_coroutine weft_coroutine;

/* The first resume calls fn(arg), on a stack of "coroutine_stack_size". NULL if there is no memory
 * or no stack.
 * Any thread; may collect. */
WEFT_API weft_coroutine *weft_coroutine_new(void *(*fn)(void *arg), void *arg);

/* Runs the coroutine until it yields or returns. *value is passed to the weft_coroutine_yield at
 * which it resumes, and is then replaced by the value that it yields or returns. value may be NULL.
 * WEFT_EBUSY if the coroutine is running, on any task, and WEFT_ECLOSED if it has finished.
 * Any attached thread; may wait and collect. */
WEFT_API int weft_coroutine_resume(weft_coroutine *coroutine, void **value);

/* Passes *value to the resumer, and replaces it with the next resume's value. A different task may
 * resume the coroutine, so call weft_self() again afterwards. WEFT_EINVAL outside a coroutine.
 * WEFT_EBUSY if the coroutine has begun, and not ended, something that belongs to the current task:
 * a loop, a fork-join job, a pin, a managed cfunction, a blocking region, weft_cancel_hold,
 * weft_gc_disable, a critical section, weft_gpu_acquire or the recording of a GPU graph.
 * Only a coroutine; may wait. */
WEFT_API int weft_coroutine_yield(void **value);

/* Whether the coroutine has returned or been closed.
 * Any attached thread; never waits or collects. */
WEFT_API bool weft_coroutine_finished(const weft_coroutine *coroutine);

/* Frees the coroutine's stack now, without running any more of its code. WEFT_EBUSY if it is
 * running.
 * Any attached thread; never waits or collects. */
WEFT_API int weft_coroutine_close(weft_coroutine *coroutine);
