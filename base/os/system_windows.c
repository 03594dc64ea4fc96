/* The machine and the process on Windows. A container's limits are those of its job object. */
#include "atomics/futex_windows.h"
#include "atomics/platform.h"
#include "base/os/once.h"
#include "base/os/path_windows.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft/runtime.h>

#ifdef _UCRT
static const char LIBC[] = "ucrtbase.dll", AT_EXIT[] = "_crt_atexit";
#else
static const char LIBC[] = "msvcrt.dll", AT_EXIT[] = "atexit";
#endif

LONG WINAPI RtlGetVersion(OSVERSIONINFOW *version); /* GetVersionEx gives an old one */

uint64_t weft_now(void) { return weft__performance_clock(); }

int weft__processors_online(void) { return (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS); }

/* A thread stays within one group, which has at most 64 processors. */
int weft__processors_allowed(void) {
    GROUP_AFFINITY allowed;
    return GetThreadGroupAffinity(GetCurrentThread(), &allowed) ? __builtin_popcountll(allowed.Mask)
                                                                : weft__processors_online();
}

unsigned weft__processor_in_use(void) {
    PROCESSOR_NUMBER own;
    GetCurrentProcessorNumberEx(&own);
    return own.Group * 64U + own.Number;
}

size_t weft__physical_memory(void) {
    MEMORYSTATUSEX status = {sizeof status};
    return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : 0;
}

size_t weft__address_space(void) { return SIZE_MAX; }

/* The rate is in hundredths of a percent of the whole machine. */
uint64_t weft__cgroup_cpus(void) {
    enum { IS_CAPPED = 5 }; /* JOB_OBJECT_CPU_RATE_CONTROL_ENABLE and _HARD_CAP */
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate;
    if (!QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate,
                                   NULL) ||
        (rate.ControlFlags & IS_CAPPED) != IS_CAPPED)
        return UINT64_MAX;
    return ((uint64_t)rate.CpuRate * weft__processors_online() + 9999) / 10000;
}

uint64_t weft__cgroup_memory(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {0};
    QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL);
    DWORD set = job.BasicLimitInformation.LimitFlags;
    uint64_t of_job = set & JOB_OBJECT_LIMIT_JOB_MEMORY ? job.JobMemoryLimit : UINT64_MAX;
    uint64_t own = set & JOB_OBJECT_LIMIT_PROCESS_MEMORY ? job.ProcessMemoryLimit : UINT64_MAX;
    return own < of_job ? own : of_job;
}

/* ---- Names. ---- */

weft__system_names weft__system_get_names(void) {
    OSVERSIONINFOW version = {sizeof version};
    RtlGetVersion(&version);
    weft__system_names names = {"Windows", "", "x86_64"};
    snprintf(names.kernel_version, sizeof names.kernel_version, "%lu.%lu.%lu",
             version.dwMajorVersion, version.dwMinorVersion, version.dwBuildNumber);
    names.libc_version = LIBC;
    return names;
}

int weft__process_id(void) { return (int)GetCurrentProcessId(); }

static char program_path[WEFT__PATH_SIZE];

static void find_program(void) {
    weft__wide_path wide;
    if (GetModuleFileNameW(NULL, wide, WEFT__PATH_SIZE)) weft__path_narrow(program_path, wide);
}

const char *weft__program_path(void) {
    static weft__once once;
    weft__once_run(&once, find_program);
    return program_path;
}

const char *weft__program_name(void) { return weft__path_file_name(weft__program_path()); }

/* ---- The environment. getenv would give it in the user's code page, and not in UTF-8. ---- */

typedef struct kept_text {
    struct kept_text *next;
    char text[];
} kept_text;

/* Callers may use a value for as long as they like, so each distinct one is kept for good. */
static const char *keep(const char *text) {
    static kept_text *_Atomic all;
    for (const kept_text *each = all; each; each = each->next)
        if (strcmp(each->text, text) == 0) return each->text;
    size_t size = strlen(text) + 1;
    kept_text *added = malloc(sizeof *added + size);
    if (!added) return NULL;
    memcpy(added->text, text, size);
    added->next = all;
    while (!atomic_compare_exchange_weak(&all, &added->next, added)) continue;
    return added->text;
}

const char *weft__environment(const char *name) {
    enum { LONGEST_NAME = 128, LONGEST_VALUE = 32768, MOST_BYTES_EACH = 3 };
    wchar_t wide_name[LONGEST_NAME];
    if (!MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, LONGEST_NAME) ||
        !GetEnvironmentVariableW(wide_name, NULL, 0))
        return NULL;
    struct {
        wchar_t wide[LONGEST_VALUE];
        char text[MOST_BYTES_EACH * LONGEST_VALUE];
    } *value = calloc(1, sizeof *value);
    if (!value) return NULL;
    GetEnvironmentVariableW(wide_name, value->wide, LONGEST_VALUE);
    WideCharToMultiByte(CP_UTF8, 0, value->wide, -1, value->text, sizeof value->text, NULL, NULL);
    const char *kept = keep(value->text);
    free(value);
    return kept;
}

/* ---- exit() and fork(). ---- */

/* In a DLL, atexit adds to a list of the DLL's own, which runs after the other threads have been
 * killed. This is the C library's function, for the program's list. */
void weft__libc_atexit(void (*fn)(void)) {
    typedef int adder(void (*fn)(void));
    ((adder *)(void *)GetProcAddress(GetModuleHandleA(LIBC), AT_EXIT))(fn);
}

void weft__process_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void)) {
    (void)prepare, (void)parent, (void)child;
}
