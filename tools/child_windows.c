/* child.h on Windows. The child inherits the shared mapping, and a variable tells it the handle. A
 * job object ends the child when the parent's handle to the job is closed. */
#include "tools/child.h"
#include <errno.h>
#include <stdio.h>
#include <windows.h>

static const char VARIABLE[] = "SHARED_WITH_PARENT";
static const DWORD ALARM_STATUS = 0xe0000a1a;

/* It comes before the shared memory. The program may lie at another address in the child. */
typedef struct header {
    ptrdiff_t fn; /* from the program's base */
    const char *childs_base;
    char padding[48];
} header;

static const char *base(void) { return (const char *)GetModuleHandleW(NULL); }
static header *header_of(const child *self) { return (header *)self->shared - 1; }

bool child_prepare(child *self, size_t size) {
    HANDLE mapping = CreateFileMappingW(
        INVALID_HANDLE_VALUE, &(SECURITY_ATTRIBUTES){sizeof(SECURITY_ATTRIBUTES), NULL, true},
        PAGE_READWRITE, 0, (DWORD)(sizeof(header) + size), NULL);
    header *view = mapping ? MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, 0) : NULL;
    *self = (child){view ? view + 1 : NULL, size, .mapping = (intptr_t)mapping};
    errno = ENOMEM;
    return view;
}

bool child_start(child *self, child_function *fn) {
    header_of(self)->fn = (const char *)fn - base();
    HANDLE job = CreateJobObjectW(NULL, NULL);
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    self->job = (intptr_t)job;

    char handle[24];
    snprintf(handle, sizeof handle, "%td", self->mapping);
    wchar_t program[PATH_MAX], *line = _wcsdup(GetCommandLineW());
    GetModuleFileNameW(NULL, program, PATH_MAX);
    STARTUPINFOW startup = {
        sizeof startup, .dwFlags = STARTF_USESTDHANDLES, .hStdInput = (HANDLE)_get_osfhandle(0),
        .hStdOutput = (HANDLE)_get_osfhandle(1), .hStdError = (HANDLE)_get_osfhandle(2)};
    PROCESS_INFORMATION started;
    fflush(stdout);
    SetEnvironmentVariableA(VARIABLE, handle);
    bool has_started = line && CreateProcessW(program, line, NULL, NULL, true, CREATE_SUSPENDED,
                                              NULL, NULL, &startup, &started);
    SetEnvironmentVariableA(VARIABLE, NULL);
    free(line);
    errno = EAGAIN;
    if (!has_started) return false;
    AssignProcessToJobObject(job, started.hProcess);
    ResumeThread(started.hThread);
    CloseHandle(started.hThread);
    self->process = (intptr_t)started.hProcess;
    return true;
}

/* That error mode keeps a crash from waiting in a dialog box. */
void child_resume(void) {
    const char *handle = getenv(VARIABLE);
    header *view = handle ? MapViewOfFile((HANDLE)atoll(handle), FILE_MAP_WRITE, 0, 0, 0) : NULL;
    if (!view) return;
    unsetenv(VARIABLE);
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    view->childs_base = base();
    ((child_function *)(base() + view->fn))(view + 1);
    exit(0);
}

const void *child_translate(const child *self, const void *pointer) {
    return pointer ? base() + ((const char *)pointer - header_of(self)->childs_base) : NULL;
}

/* The status after an unhandled exception is its code, whose top bit is set. */
bool child_await(child *self, int seconds) {
    HANDLE process = (HANDLE)self->process;
    DWORD status;
    if (WaitForSingleObject(process, seconds < 0 ? INFINITE : 1000U * seconds) != WAIT_OBJECT_0 ||
        !GetExitCodeProcess(process, &status))
        return false;
    if (status == ALARM_STATUS)
        snprintf(self->crash, sizeof self->crash, CHILD_HUNG);
    else if (status >> 31)
        snprintf(self->crash, sizeof self->crash, "exception %#lx", status);
    self->status = (int)status;
    return true;
}

void child_kill(child *self) { TerminateProcess((HANDLE)self->process, 1); }

void child_free(child *self) {
    if (self->shared) UnmapViewOfFile(header_of(self));
    const intptr_t handles[] = {self->process, self->mapping, self->job};
    for (size_t index = 0; index < ARRAYSIZE(handles); index++)
        if (handles[index]) CloseHandle((HANDLE)handles[index]);
}

void child_forgo_core_file(void) {}

static void CALLBACK on_alarm(void *unused, BOOLEAN has_fired) {
    (void)unused, (void)has_fired;
    TerminateProcess(GetCurrentProcess(), ALARM_STATUS);
}

void child_set_alarm(unsigned seconds) {
    static HANDLE timer;
    if (timer)
        ChangeTimerQueueTimer(NULL, timer, 1000 * seconds, 0);
    else
        CreateTimerQueueTimer(&timer, NULL, on_alarm, NULL, 1000 * seconds, 0,
                              WT_EXECUTEINTIMERTHREAD);
}
