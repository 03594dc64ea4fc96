/* Threads on Windows, which have no signal mask and cannot be canceled. */
#include "base/os/thread_windows.h"
#include "base/os/chaos.h"
#include "base/os/thread.h"
#include <errno.h>
#include <process.h>
#include <stdlib.h>
#include <tlhelp32.h>

/* MinGW-w64 10 does not declare these. The second is what timeBeginPeriod calls. */
typedef HRESULT WINAPI thread_namer(HANDLE thread, const wchar_t *name);
LONG WINAPI NtSetTimerResolution(ULONG in_100_ns, BOOLEAN is_wanted, ULONG *present);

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

bool weft__os_threads_are_held_up(void) {
    return HandleToULong(weft__system_lock(WEFT__LOADER_LOCK)->OwningThread) ==
           GetCurrentThreadId();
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

__attribute__((constructor(101))) static void note_main_thread(void) {
    main_thread = GetCurrentThreadId();
}
