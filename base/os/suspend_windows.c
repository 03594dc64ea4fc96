/* Suspending threads on Windows.
 *
 * A thread in ExitProcess kills all others, so if it were suspended then, none would resume it. It
 * holds the PEB lock meanwhile, so every suspension is made under that lock. */
#include "base/os/suspend_windows.h"
#include "atomics/futex_windows.h"
#include "base/os/module.h"
#include "base/os/registers.h"
#include "base/os/thread.h"
#include "base/os/thread_windows.h"

static HMODULE ntdll;
static bool suspends_no_more; /* under the PEB lock */

/* The functions of ntdll that use its table of waiters. Windows' table is lock-free, but Wine's has
 * spin locks, and releasing a contended critical section takes one of them. */
static struct {
    const char *name;
    DWORD64 begin, end;
} table_users[] = {{"RtlWaitOnAddress"}, {"RtlWakeAddressSingle"}, {"RtlWakeAddressAll"}};

__attribute__((constructor(101))) static void look_into_ntdll(void) {
    ntdll = GetModuleHandleW(L"ntdll.dll");
    for (size_t index = 0; index < ARRAYSIZE(table_users); index++) {
        DWORD64 address = (DWORD64)GetProcAddress(ntdll, table_users[index].name), base;
        const RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(address, &base, NULL);
        if (!function) continue; /* on Windows it may be only a jump, which needs no unwind data */
        table_users[index].begin = base + function->BeginAddress;
        table_users[index].end = base + function->EndAddress;
    }
}

/* Whether the thread may have locked a table of waiters: ntdll's, which the suspender needs to
 * release the PEB lock, or futex.h's, which a pause needs. */
static bool may_block_waking(int id, const CONTEXT *context) {
    for (size_t index = 0; index < ARRAYSIZE(table_users); index++)
        if (context->Rip >= table_users[index].begin && context->Rip < table_users[index].end)
            return true;
    return weft__futex_is_locked_by((uint32_t)id);
}

void weft__os_suspend_lock(void) { EnterCriticalSection(weft__system_lock(WEFT__PEB_LOCK)); }
void weft__os_suspend_unlock(void) { LeaveCriticalSection(weft__system_lock(WEFT__PEB_LOCK)); }

/* SuspendThread only asks. It is GetThreadContext that waits until the thread has stopped. */
static bool try_to_suspend(HANDLE thread, int id, CONTEXT *context) {
    if (!TryEnterCriticalSection(weft__system_lock(WEFT__PEB_LOCK))) return false;
    bool is_suspended = !suspends_no_more && SuspendThread(thread) != (DWORD)-1;
    bool may_stay =
        is_suspended && GetThreadContext(thread, context) && !may_block_waking(id, context);
    if (is_suspended && !may_stay) ResumeThread(thread);
    weft__os_suspend_unlock();
    return may_stay;
}

HANDLE weft__os_thread_suspend(int id, CONTEXT *context) {
    enum { TRIES = 8 };
    HANDLE thread = OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT, false, (DWORD)id);
    if (!thread) return NULL;
    for (int tries = 0; tries < TRIES; tries++) {
        if (try_to_suspend(thread, id, context)) return thread;
        SwitchToThread();
    }
    CloseHandle(thread);
    return NULL;
}

void weft__os_thread_resume(HANDLE thread) {
    ResumeThread(thread);
    CloseHandle(thread);
}

void weft__os_thread_suspend_no_more(void) {
    weft__os_suspend_lock();
    suspends_no_more = true;
    weft__os_suspend_unlock();
}

bool weft__os_thread_is_in_kernel(const CONTEXT *context) {
    return weft__module_at((void *)context->Rip) == weft__module_at(ntdll) &&
           weft__interrupted_at_system_call(context);
}

bool weft__os_thread_prepare_to_inspect(void) { return true; }

/* A thread that has hardly run, and is found in the kernel, is taken to be waiting there. */
weft__os_thread_state weft__os_thread_state_of(int id) {
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    HANDLE thread = weft__os_thread_suspend(id, &context);
    if (!thread) return WEFT__THREAD_STATE_UNKNOWN;
    weft__os_thread_resume(thread);
    return weft__os_thread_is_in_kernel(&context) ? WEFT__THREAD_ASLEEP : WEFT__THREAD_RUNNABLE;
}
