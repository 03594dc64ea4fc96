/* Threads on Windows, which have no signal mask and cannot be canceled. */
#include "base/os/thread_windows.h"
#include "atomics/futex_windows.h"
#include "base/os/chaos.h"
#include "base/os/module.h"
#include "base/os/registers.h"
#include "base/os/thread.h"
#include <errno.h>
#include <process.h>
#include <stdlib.h>
#include <tlhelp32.h>

/* MinGW-w64 10 does not declare these. The second is what timeBeginPeriod calls. */
typedef HRESULT WINAPI thread_namer(HANDLE thread, const wchar_t *name);
LONG WINAPI NtSetTimerResolution(ULONG in_100_ns, BOOLEAN is_wanted, ULONG *present);
char *WINAPI RtlGetCurrentPeb(void);

/* ---- Weft's own threads. ---- */

static _Atomic long running; /* threads that have been started, and have not returned */

typedef struct start_call {
    void (*fn)(void *arg);
    void *arg;
    const char *name;
} start_call;

/* SetThreadDescription is only in Windows 10 from 1607 on. */
static void name_thread(const char *name) {
    thread_namer *set = (thread_namer *)(void *)GetProcAddress(GetModuleHandleW(L"kernel32.dll"),
                                                               "SetThreadDescription");
    wchar_t wide[16];
    if (set && name && MultiByteToWideChar(CP_UTF8, 0, name, -1, wide, ARRAYSIZE(wide)))
        set(GetCurrentThread(), wide);
}

static unsigned WINAPI run_thread(void *allocated) {
    start_call call = *(start_call *)allocated;
    free(allocated);
    name_thread(call.name);
    call.fn(call.arg);
    running--;
    return 0;
}

/* Two of the system's locks, by their offsets in the process environment block. */
enum { PEB_LOCK = 0x38, LOADER_LOCK = 0x110 };

static CRITICAL_SECTION *system_lock(size_t offset) {
    return *(CRITICAL_SECTION **)(RtlGetCurrentPeb() + offset);
}

bool weft__os_threads_are_held_up(void) {
    return HandleToULong(system_lock(LOADER_LOCK)->OwningThread) == GetCurrentThreadId();
}

int weft__os_thread_start(weft__os_thread *thread, void (*fn)(void *arg), void *arg,
                          weft__os_thread_options options) {
    enum { DEFAULT_STACK = 8 << 20 };
    if (!options.is_unawaited && weft__os_threads_are_held_up()) return EDEADLK;
    start_call *call = weft__chaos_fails() ? NULL : malloc(sizeof *call);
    if (!call) return EAGAIN;
    *call = (start_call){fn, arg, options.name};
    running++;
    *thread = _beginthreadex(NULL, options.stack_size ? options.stack_size : DEFAULT_STACK,
                             run_thread, call, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (*thread) return 0;
    running--;
    free(call);
    return EAGAIN;
}

void weft__os_thread_join(weft__os_thread thread) {
    WaitForSingleObject((HANDLE)thread, INFINITE);
    CloseHandle((HANDLE)thread);
}

void weft__os_thread_detach(weft__os_thread thread) { CloseHandle((HANDLE)thread); }

/* Calls `visit` with the id of each thread of the process, the oldest first. */
static void visit_threads(void (*visit)(DWORD id, void *arg), void *arg) {
    HANDLE list = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 each = {sizeof each};
    for (bool has_one = Thread32First(list, &each); has_one; has_one = Thread32Next(list, &each))
        if (each.th32OwnerProcessID == GetCurrentProcessId()) visit(each.th32ThreadID, arg);
    CloseHandle(list);
}

static void count_one(DWORD id, void *count) {
    (void)id;
    ++*(long *)count;
}

/* The list is that of the whole system and is slow to get, so it is read only when it may matter.
 */
weft__host_threads weft__os_host_threads(void) {
    long before = running, all = 0;
    if (weft__os_main_has_exited) visit_threads(count_one, &all);
    return all == before && running == before ? WEFT__HOST_THREADS_ENDED
                                              : WEFT__HOST_THREADS_REMAIN;
}

weft__os_thread_traits weft__os_thread_get_traits(void) { return (weft__os_thread_traits){0}; }
void weft__os_thread_set_traits(const weft__os_thread_traits *traits) { (void)traits; }

/* By default a timed wait ends on a tick that comes every 15.6 ms. This asks for one each
 * millisecond, for the whole process. */
void weft__os_thread_wake_promptly(void) { NtSetTimerResolution(10000, true, &(ULONG){0}); }

/* ---- Any thread. ---- */

int weft__os_call_with_stack(void (*fn)(void *arg), void *arg, size_t stack_size) {
    weft__os_thread thread;
    int error =
        weft__os_thread_start(&thread, fn, arg, (weft__os_thread_options){NULL, stack_size});
    if (!error) weft__os_thread_join(thread);
    return error;
}

int weft__os_thread_id(void) { return (int)GetCurrentThreadId(); }

/* The system has no notion of a main thread, so it is the one that loaded Weft. */
static DWORD main_thread;
bool weft__os_thread_is_main(void) { return GetCurrentThreadId() == main_thread; }

int weft__os_cpu_clock(void) { return weft__os_thread_id(); }

static uint64_t nanoseconds_of(FILETIME time) {
    return ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) * 100;
}

/* The system adds to these times only at its ticks, so they may be 0 for a thread that lives. */
uint64_t weft__os_cpu_time(int clock) {
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, false, (DWORD)clock);
    if (!thread) return 0;
    FILETIME created, ended, in_kernel, in_user;
    bool is_known = GetThreadTimes(thread, &created, &ended, &in_kernel, &in_user);
    CloseHandle(thread);
    return is_known ? nanoseconds_of(in_kernel) + nanoseconds_of(in_user) + 1 : 0;
}

int weft__pthread_cancel_defer(void) { return 0; }
void weft__pthread_cancel_restore(const int *state) { (void)state; }

/* ---- Suspending. ---- */

static HMODULE ntdll;
static bool suspends_no_more; /* under the PEB lock */

static bool is_in_ntdll(const CONTEXT *context) {
    return weft__module_at((void *)context->Rip) == weft__module_at(ntdll);
}

bool weft__os_thread_is_in_kernel(const CONTEXT *context) {
    return is_in_ntdll(context) && weft__interrupted_at_system_call(context);
}

/* Whether the thread may have locked a table of waiters: futex.h's, or the one that ntdll keeps for
 * critical sections. The suspender needs ntdll's table to release a contended PEB lock. */
static bool may_block_waking(int id, const CONTEXT *context) {
    return weft__futex_is_locked_by((uint32_t)id) ||
           (is_in_ntdll(context) && !weft__interrupted_at_system_call(context));
}

/* SuspendThread only asks. It is GetThreadContext that waits until the thread has stopped.
 *
 * A thread in ExitProcess kills all others, so if it were suspended then, none would resume it. It
 * holds the PEB lock meanwhile, which is therefore taken here. */
static bool try_to_suspend(HANDLE thread, int id, CONTEXT *context) {
    if (!TryEnterCriticalSection(system_lock(PEB_LOCK))) return false;
    bool is_suspended = !suspends_no_more && SuspendThread(thread) != (DWORD)-1;
    bool may_stay =
        is_suspended && GetThreadContext(thread, context) && !may_block_waking(id, context);
    if (is_suspended && !may_stay) ResumeThread(thread);
    LeaveCriticalSection(system_lock(PEB_LOCK));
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
    EnterCriticalSection(system_lock(PEB_LOCK));
    suspends_no_more = true;
    LeaveCriticalSection(system_lock(PEB_LOCK));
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

__attribute__((constructor(101))) static void note_main_thread(void) {
    main_thread = GetCurrentThreadId();
    ntdll = GetModuleHandleW(L"ntdll.dll");
}
