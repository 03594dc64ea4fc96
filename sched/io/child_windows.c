/* child.h on Windows. A child's `handle` is that of its process.
 *
 * uv_spawn is not used. It kills every child when the parent exits, and lets a child inherit the
 * pipes that another thread is making for another. */
#include "base/os/folder.h"
#include "base/os/system.h"
#include "base/runtime/memory.h"
#include "sched/io/child.h"
#include "sched/io/command_line_windows.h"
#include "sched/io/descriptor_windows.h"
#include "sched/run/call.h"
#include "sched/sync/park.h"
#include <io.h>
#include <signal.h>
#include <stdio.h>
#include <weft/sync.h>

enum { STREAMS = 3, PIPE_SIZE = 64 << 10 };

/* A child that Weft has killed exits with this code plus the signal's number. */
static const DWORD KILLED = 0xe0570000;

/* ---- Finding the program. ---- */

static bool has_extension(const char *path, const char *extension) {
    size_t length = strlen(path), own = strlen(extension);
    return length > own && _stricmp(path + length - own, extension) == 0;
}

/* Tries folder/name with ".exe", and then as it is. A relative folder counts from the child's. */
static bool try_folder(char path[WEFT__PATH_SIZE], const weft_process_options *options,
                       const char *folder, int length) {
    const char *first = length > 0 ? folder : options->program;
    const char *base = options->folder && !weft__path_is_absolute(first) ? options->folder : "";
    for (int with_extension = 1; with_extension >= 0; with_extension--) {
        char given[WEFT__PATH_SIZE];
        snprintf(given, sizeof given, "%s%s%.*s%s%s%s", base, *base ? "/" : "", length, folder,
                 length > 0 ? "/" : "", options->program, with_extension ? ".exe" : "");
        if (weft__path_is_regular_file(given) && weft__path_resolve(path, given)) return true;
    }
    return false;
}

static const char *search_path_of(const char *const *environment) {
    for (; environment && *environment; environment++)
        if (_strnicmp(*environment, "PATH=", 5) == 0) return *environment + 5;
    return weft__environment("PATH");
}

static bool search(char path[WEFT__PATH_SIZE], const weft_process_options *options) {
    if (weft__path_file_name(options->program) != options->program)
        return try_folder(path, options, "", 0);
    const char *rest = search_path_of(options->environment), *folder;
    for (int length; weft__next_folder(&rest, &folder, &length);)
        if (length > 0 && try_folder(path, options, folder, length)) return true;
    return false;
}

/* The system would hand a batch file to cmd.exe, which reads arguments as commands. */
static int find_program(weft__wide_path found, const weft_process_options *options) {
    char path[WEFT__PATH_SIZE];
    if (!search(path, options)) return -ENOENT;
    if (has_extension(path, ".bat") || has_extension(path, ".cmd")) return -ENOEXEC;
    return weft__path_widen(found, path) ? 0 : -weft__last_errno();
}

static int check_folder(weft__wide_path wide, const char *folder) {
    DWORD attributes =
        weft__path_widen(wide, folder) ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
    if (attributes == INVALID_FILE_ATTRIBUTES) return -weft__last_errno();
    return attributes & FILE_ATTRIBUTE_DIRECTORY ? 0 : -ENOTDIR;
}

/* ---- Starting. ---- */

typedef struct plan {
    weft__wide_path program, folder;
    wchar_t *line, *environment;
    HANDLE streams[STREAMS]; /* the child's ends, which it inherits */
    int hosts[STREAMS];      /* the host's ends of pipes, or -1 */
} plan;

static int copy_for_child(HANDLE *copy, HANDLE source, DWORD options) {
    HANDLE process = GetCurrentProcess();
    return DuplicateHandle(process, source, process, copy, 0, true, DUPLICATE_SAME_ACCESS | options)
               ? 0
               : -weft__last_errno();
}

static int open_stream(plan *own, int index, const weft_stdio *stream) {
    HANDLE source = weft__handle_of(index), ends[2];
    if (stream->kind == WEFT_STDIO_DESCRIPTOR) source = weft__any_handle_of(*stream->descriptor);
    if (stream->kind == WEFT_STDIO_OUTPUT) source = own->streams[1];
    if (stream->kind == WEFT_STDIO_PIPE) {
        if (!CreatePipe(&ends[0], &ends[1], NULL, PIPE_SIZE)) return -weft__last_errno();
        own->hosts[index] = weft__handle_adopt(ends[index == 0], 0);
        int result = copy_for_child(&own->streams[index], ends[index != 0], DUPLICATE_CLOSE_SOURCE);
        return own->hosts[index] < 0 ? own->hosts[index] : result;
    }
    if (source && stream->kind != WEFT_STDIO_NULL)
        return copy_for_child(&own->streams[index], source, 0);
    source = weft__handle_open("NUL", GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING, 0);
    if (source == INVALID_HANDLE_VALUE) return -weft__last_errno();
    return copy_for_child(&own->streams[index], source, DUPLICATE_CLOSE_SOURCE);
}

/* The child is suspended until it is in its job, so that its own children are there too. */
static int start_in_job(weft__child *child, const PROCESS_INFORMATION *started) {
    HANDLE job = CreateJobObjectW(NULL, NULL);
    child->job = job;
    if (job && AssignProcessToJobObject(job, started->hProcess)) {
        ResumeThread(started->hThread);
        return 0;
    }
    int result = -weft__last_errno();
    TerminateProcess(started->hProcess, 1);
    weft__child_release(child);
    return result;
}

/* The list keeps the child from inheriting any other handle. */
static int create_process(plan *own, weft__launch *launch) {
    uint64_t room[16];
    STARTUPINFOEXW startup = {{sizeof startup, .dwFlags = STARTF_USESTDHANDLES,
                               .hStdInput = own->streams[0], .hStdOutput = own->streams[1],
                               .hStdError = own->streams[2]},
                              (LPPROC_THREAD_ATTRIBUTE_LIST)room};
    bool leads_group = launch->options.new_session;
    DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT |
                  (leads_group ? CREATE_NEW_PROCESS_GROUP | CREATE_SUSPENDED : 0);
    PROCESS_INFORMATION started;
    if (!InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &(SIZE_T){sizeof room}) ||
        !UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                   own->streams, sizeof own->streams, NULL, NULL) ||
        !CreateProcessW(own->program, own->line, NULL, NULL, true, flags, own->environment,
                        launch->options.folder ? own->folder : NULL, &startup.StartupInfo,
                        &started))
        return -weft__last_errno();
    *launch->child =
        (weft__child){started.dwProcessId, leads_group, HandleToLong(started.hProcess)};
    int result = leads_group ? start_in_job(launch->child, &started) : 0;
    CloseHandle(started.hThread);
    return result;
}

ptrdiff_t weft__child_start(void *arg) {
    weft__launch *launch = arg;
    const weft_process_options *options = &launch->options;
    const weft_stdio streams[STREAMS] = {options->input, options->output, options->errors};
    plan *own = weft__alloc_no_error(sizeof *own);
    if (!own) return -ENOMEM;
    memset(own->hosts, -1, sizeof own->hosts);
    int result = options->folder ? check_folder(own->folder, options->folder) : 0;
    launch->folder_failed = result < 0;
    if (result == 0) result = find_program(own->program, options);
    if (result == 0) result = weft__command_line(&own->line, launch->arguments);
    if (result == 0 && options->environment)
        result = weft__environment_block(&own->environment, options->environment);
    for (int index = 0; index < STREAMS && result == 0; index++)
        result = open_stream(own, index, &streams[index]);
    if (result == 0) result = create_process(own, launch);
    for (int index = 0; index < STREAMS; index++) {
        if (own->streams[index]) CloseHandle(own->streams[index]);
        if (own->hosts[index] >= 0 && result < 0) _close(own->hosts[index]);
        if (own->hosts[index] >= 0 && result == 0) *streams[index].descriptor = own->hosts[index];
    }
    weft__free(own->line);
    weft__free(own->environment);
    weft__free(own);
    return result;
}

/* ---- Waiting and killing. ---- */

void weft__child_release(weft__child *child) {
    if (child->handle >= 0) CloseHandle(LongToHandle(child->handle));
    if (child->job) CloseHandle(child->job);
    *child = (weft__child){child->id, child->leads_group, -1};
}

int weft__child_try_reap(const weft__child *child, weft_process_status *status) {
    HANDLE process = LongToHandle(child->handle);
    DWORD code;
    if (WaitForSingleObject(process, 0) == WAIT_TIMEOUT) return -EAGAIN;
    if (!GetExitCodeProcess(process, &code)) return -ECHILD;
    *status = code - KILLED <= NSIG ? (weft_process_status){-1, (int)(code - KILLED)}
                                    : (weft_process_status){(int)code, 0};
    return 0;
}

/* Nothing is left of a process once its handles are closed. */
bool weft__child_abandon(const weft__child *child) {
    (void)child;
    return true;
}

int weft__child_open_notifier(const weft__child *child) {
    HANDLE process = GetCurrentProcess(), copy;
    return DuplicateHandle(process, LongToHandle(child->handle), process, &copy, SYNCHRONIZE, false,
                           0)
               ? HandleToLong(copy)
               : -weft__last_errno();
}

void weft__child_close_notifier(int notifier) { CloseHandle(LongToHandle(notifier)); }

typedef struct ending {
    HANDLE registration;
    _Atomic uint32_t has_come;
} ending;

static void CALLBACK on_end(void *arg, BOOLEAN timed_out) {
    (void)timed_out;
    ending *own = arg;
    own->has_come = true;
    weft_unpark((const uint32_t *)&own->has_come, 1);
}

/* This waits for a callback that has begun. */
static void unregister(void *own) {
    UnregisterWaitEx(((ending *)own)->registration, INVALID_HANDLE_VALUE);
}

/* One of the system's threads waits for many handles. */
int weft__child_await(int notifier, uint64_t deadline) {
    ending own = {0};
    if (!RegisterWaitForSingleObject(&own.registration, LongToHandle(notifier), on_end, &own,
                                     INFINITE, WT_EXECUTEONLYONCE | WT_EXECUTEINWAITTHREAD))
        return weft_fail(WEFT_ENOMEM, "there is no memory for the wait");
    int error = weft__park(&own.has_come, false, "process", &deadline);
    weft__blocking(unregister, &own);
    return error;
}

/* A signal cannot be sent to one process, so each of these ends the child at once. */
int weft__child_signal(const weft__child *child, int number) {
    enum { SIGKILL = 9 };
    if (number == 0) return 0;
    if (number != SIGINT && number != SIGKILL && number != SIGTERM && number != SIGBREAK)
        return -EINVAL;
    HANDLE process = LongToHandle(child->handle);
    DWORD code = KILLED + (DWORD)number;
    if (child->leads_group ? TerminateJobObject(child->job, code) : TerminateProcess(process, code))
        return 0;
    return GetLastError() == ERROR_ACCESS_DENIED ? 0
                                                 : -weft__last_errno(); /* it is ending already */
}
