/* Interrupts on Windows. The sender suspends the thread, reads its registers and answers for it.
 * The thread runs no code for that, so it does not help with the pause, and none of its calls
 * fails.
 *
 * Only the holder of the stopper's lock sends. */
#include "base/os/pages.h"
#include "base/os/suspend_windows.h"
#include "sched/thread/interrupt.h"
#include "sched/thread/world.h"

static const weft__setting_word names[] = {{"suspend", 1}, {"off", 0}, {0}};
weft__setting weft__stop_signal = {"stop_signal", WEFT__SETTING_CHOICE, .words = names, .value = 1};

/* What a thread has in place of a signal stack. */
typedef struct suspension {
    HANDLE handle;                  /* NULL while the thread runs */
    char registers[(16 << 10) - 8]; /* a CONTEXT, and then the wider vector registers */
} suspension;

static bool has_suspended;

static suspension *suspension_of(const weft__thread *thread) {
    return (suspension *)thread->signal_stacks.suspension;
}

bool weft__interrupt_attach(weft__thread *thread) {
    if (!thread->signal_stacks.suspension)
        thread->signal_stacks.suspension = weft__pages_map(sizeof(suspension));
    return thread->signal_stacks.suspension;
}

/* A copy of memory may have a pointer only in the upper part of a vector register. */
static CONTEXT *prepare_context(suspension *own, DWORD *size) {
    enum { AVX_AND_AVX512 = 0xe4, WITH_XSTATE = 0x100040 /* CONTEXT_XSTATE */ };
    CONTEXT *context;
    DWORD flags = CONTEXT_FULL | (GetEnabledXStateFeatures() & AVX_AND_AVX512 ? WITH_XSTATE : 0);
    memset(own->registers, 0, *size = sizeof own->registers);
    if (!InitializeContext(own->registers, flags, &context, size)) return NULL;
    SetXStateFeaturesMask(context, AVX_AND_AVX512);
    return context;
}

/* A small frame may reach into the guard page before anything is stored there. Only the thread
 * itself may touch that page. */
static char *used_stack(const CONTEXT *context) {
    char *lowest = weft__interrupted_stack(context);
    MEMORY_BASIC_INFORMATION region;
    bool is_guard = VirtualQuery(lowest, &region, sizeof region) && region.Protect & PAGE_GUARD;
    return is_guard ? (char *)region.BaseAddress + region.RegionSize : lowest;
}

void weft__interrupt_send(weft__thread *thread) {
    suspension *own = suspension_of(thread);
    DWORD size;
    CONTEXT *context = prepare_context(own, &size);
    HANDLE handle = context ? weft__os_thread_suspend(thread->os.id, context) : NULL;
    if (!handle) return;
    if (weft__world_wants(thread)) {
        thread->sample.frame = weft__frame_interrupted(context);
        weft__saved saved = {used_stack(context), own->registers, own->registers + size / 8 * 8,
                             .interrupted = true, .is_suspended = true};
        if (weft__world_answer_for(thread, &saved)) own->handle = handle;
    }
    has_suspended |= own->handle != NULL;
    if (!own->handle) weft__os_thread_resume(handle);
}

void weft__interrupts_end(void) {
    for (weft__thread *thread = weft__threads(); thread && has_suspended; thread = thread->next) {
        suspension *own = suspension_of(thread);
        if (!own || !own->handle) continue;
        weft__os_thread_resume(own->handle);
        own->handle = NULL;
    }
    has_suspended = false;
}

void weft__interrupt_install(void) {}
void weft__interrupt_unblock(void) {}
void weft__interrupt_detach(weft__thread *thread) { (void)thread; }
