/* Coroutines: code on a stack of its own that runs on whichever task resumes it, as a part of that
 * task. It may wait, allocate, and resume other coroutines.
 *
 * A coroutine is a collected object, and while it is suspended its stack is traced only through it.
 * So one that nothing reaches is collected, and the rest of its function never runs. */
#pragma once
#include <weft/api.h>

typedef struct weft_coroutine weft_coroutine;

/* The first resume calls fn(arg), on a stack of "coroutine_stack_size". NULL if there is no memory
 * or no stack.
 * Any thread; may collect. */
WEFT_API weft_coroutine *weft_coroutine_new(void *(*fn)(void *arg), void *arg);

/* Runs it until it yields or returns. *value goes to the yield where it goes on, and is replaced by
 * what it yields or returns. value may be NULL. WEFT_EBUSY if it is running, on any task, and
 * WEFT_ECLOSED if it has finished.
 * Any attached thread; may wait and collect. */
WEFT_API int weft_coroutine_resume(weft_coroutine *coroutine, void **value);

/* Goes back to the resumer, trading *value in the same way. Another task may resume it, so ask for
 * weft_self() again afterwards. WEFT_EINVAL outside a coroutine. WEFT_EBUSY if what it began still
 * ties it to this task: a loop, a fork, a pin, a managed cfunction, a blocking region, a hold on
 * cancellation or collection, the critical bracket, or a span or recording on the GPU.
 * Only a coroutine; may wait. */
WEFT_API int weft_coroutine_yield(void **value);

/* Whether it has returned or been closed. Any attached thread; never waits or collects. */
WEFT_API bool weft_coroutine_finished(const weft_coroutine *coroutine);

/* Gives its stack back now, and runs no more of it. WEFT_EBUSY if it is running.
 * Any attached thread; never waits or collects. */
WEFT_API int weft_coroutine_close(weft_coroutine *coroutine);
