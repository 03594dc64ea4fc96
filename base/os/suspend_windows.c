/* Suspending threads on Windows, without a deadlock. */
#include "base/os/suspend_windows.h"
#include "atomics/futex_windows.h"
#include "base/os/module.h"
#include "base/os/registers.h"
#include "base/os/thread.h"
#include "base/os/thread_windows.h"

static HMODULE ntdll;

/* A try-lock that each suspender takes, so that two cannot suspend each other. It stays CLOSED for
 * good after weft__os_thread_suspend_no_more. */
enum { FREE, TAKEN, CLOSED };
static atomic_int turn;

/* Wine builds critical sections on WaitOnAddress, whose hash table of waiters has spin locks. Only
 * these functions take those locks. (Waking over 256 waiters makes system calls under such a lock,
 * which goes undetected here.) Microsoft describes Windows' own table as lock-free. */
static struct {
    const char *name;
    DWORD64 begin, end;
} table_users[] = {{"RtlWaitOnAddress"}, {"RtlWakeAddressSingle"}, {"RtlWakeAddressAll"}};

/* This runs at load, because the lookups may need a lock that a suspended thread holds. */
__attribute__((constructor(101))) static void look_into_ntdll(void) {
    ntdll = GetModuleHandleW(L"ntdll.dll");
    for (size_t index = 0; index < ARRAYSIZE(table_users); index++) {
        DWORD64 address = (DWORD64)GetProcAddress(ntdll, table_users[index].name), base;
        const RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(address, &base, NULL);
        if (!function) continue; /* a leaf function needs no entry */
        table_users[index].begin = base + function->BeginAddress;
        table_users[index].end = base + function->EndAddress;
    }
}

/* Whether the thread may have locked a table of waiters: ntdll's, which the suspender needs to
 * release a critical section, or futex.h's, which a pause needs. */
static bool may_block_waking(int id, const CONTEXT *context) {
    for (size_t index = 0; index < ARRAYSIZE(table_users); index++)
        if (context->Rip >= table_users[index].begin && context->Rip < table_users[index].end)
            return true;
    return weft__futex_is_locked_by((uint32_t)id);
}

/* A thread in ExitProcess kills all others, so if it were suspended then, none would resume it.
 * ExitProcess needs both the PEB lock and the loader lock, so holding either one delays the exit.
 * Returns the lock that was taken, or NULL if both are busy. Waiting for a lock could deadlock,
 * since its holder may need another that a stopped thread has. */
static CRITICAL_SECTION *hold_off_exit(void) {
    CRITICAL_SECTION *peb = weft__system_lock(WEFT__PEB_LOCK),
                     *loader = weft__system_lock(WEFT__LOADER_LOCK);
    if (TryEnterCriticalSection(peb)) return peb;
    return TryEnterCriticalSection(loader) ? loader : NULL;
}

/* SuspendThread only asks. It is GetThreadContext that waits until the thread has stopped. */
static bool suspend_in_turn(HANDLE thread, int id, CONTEXT *context) {
    if (!atomic_compare_exchange_strong(&turn, &(int){FREE}, TAKEN)) return false;
    bool is_suspended = SuspendThread(thread) != (DWORD)-1;
    bool may_stay =
        is_suspended && GetThreadContext(thread, context) && !may_block_waking(id, context);
    if (is_suspended && !may_stay) ResumeThread(thread);
    turn = FREE;
    return may_stay;
}

HANDLE weft__os_thread_suspend(int id, CONTEXT *context) {
    enum { TRIES = 8 };
    HANDLE thread = OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT, false, (DWORD)id);
    if (!thread) return NULL;
    for (int tries = 0; tries < TRIES; tries++) {
        CRITICAL_SECTION *held = hold_off_exit();
        bool is_suspended = held && suspend_in_turn(thread, id, context);
        if (held) LeaveCriticalSection(held);
        if (is_suspended) return thread;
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
    while (turn != CLOSED && !atomic_compare_exchange_strong(&turn, &(int){FREE}, CLOSED))
        SwitchToThread();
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
