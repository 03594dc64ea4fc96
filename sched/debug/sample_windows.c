/* Register samples on Windows, taken by suspending the thread. That disturbs none of its calls. */
#include "base/os/suspend_windows.h"
#include "sched/debug/sample.h"
#include "sched/thread/world.h"

/* Dumps take turns, so that two cannot suspend each other. */
static SRWLOCK lock;
static HANDLE sampled;

static HANDLE suspend(const weft__thread *thread, CONTEXT *context) {
    if (thread == weft__thread_self()) return NULL;
    context->ContextFlags = CONTEXT_CONTROL | CONTEXT_INTEGER;
    return weft__os_thread_suspend(thread->os.id, context);
}

bool weft__sample_begin(weft__thread *thread) {
    CONTEXT context;
    AcquireSRWLockExclusive(&lock);
    sampled = suspend(thread, &context);
    if (sampled && weft__world_is_running(thread->world.state)) {
        thread->sample.frame = weft__frame_interrupted(&context);
        return true;
    }
    weft__sample_end(thread);
    return false;
}

void weft__sample_end(weft__thread *thread) {
    (void)thread;
    if (sampled) weft__os_thread_resume(sampled);
    ReleaseSRWLockExclusive(&lock);
}

weft__frame weft__sample_sleeping(const weft__thread *thread) {
    CONTEXT context;
    AcquireSRWLockExclusive(&lock);
    HANDLE handle = suspend(thread, &context);
    if (handle) weft__os_thread_resume(handle);
    ReleaseSRWLockExclusive(&lock);
    return handle && weft__os_thread_is_in_kernel(&context) ? weft__frame_interrupted(&context)
                                                            : (weft__frame){0};
}
