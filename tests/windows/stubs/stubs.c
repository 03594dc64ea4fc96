/* What include/stubs.h declares. */
#include <winsock2.h>

#include "tools/child.h"
#include <psapi.h>
#include <stdio.h>
#include <weft.h>

unsigned long windows_thread_id(void) { return GetCurrentThreadId(); }

int next_random(unsigned *state) {
    *state = *state * 1664525 + 1013904223;
    return (int)((*state ^ *state >> 16) >> 1);
}

char *mkdtemp(char *pattern) {
    static unsigned count;
    char *letters = pattern + strlen(pattern) - 6;
    for (int tries = 0; tries < 1000; tries++) {
        snprintf(letters, 7, "%06lx",
                 (GetCurrentProcessId() * 4099 + GetTickCount() + count++) & 0xffffff);
        if (CreateDirectoryA(pattern, NULL)) return pattern;
    }
    return NULL;
}

char *strsep(char **rest, const char *separators) {
    char *first = *rest, *end = first ? strpbrk(first, separators) : NULL;
    if (end) *end++ = '\0';
    *rest = end;
    return first;
}

int bind_to_one_processor(void) { return SetProcessAffinityMask(GetCurrentProcess(), 1); }

int64_t sysconf(int name) {
    MEMORYSTATUSEX status = {sizeof status};
    GlobalMemoryStatusEx(&status);
    return name == _SC_PHYS_PAGES ? (int64_t)status.ullTotalPhys / getpagesize() : getpagesize();
}

int pause(void) {
    Sleep(INFINITE);
    return -1;
}

ssize_t pread(int descriptor, void *data, size_t size, long long offset) {
    size_t count;
    return weft_read_at(descriptor, data, size, &count, offset) == 0 ? (ssize_t)count : -1;
}

int socket_pair(int ends[2]) {
    WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
    struct sockaddr_in own = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&own;
    SOCKET listener = socket(AF_INET, SOCK_STREAM, 0), pair[2] = {socket(AF_INET, SOCK_STREAM, 0)};
    bool is_connected = !bind(listener, address, sizeof own) && !listen(listener, 1) &&
                        !getsockname(listener, address, &(int){sizeof own}) &&
                        !connect(pair[0], address, sizeof own);
    pair[1] = is_connected ? accept(listener, NULL, NULL) : INVALID_SOCKET;
    closesocket(listener);
    for (int end = 0; end < 2; end++) {
        setsockopt(pair[end], IPPROTO_TCP, TCP_NODELAY, (char *)&(int){1}, sizeof(int));
        ends[end] = weft_descriptor_of_socket(pair[end]);
    }
    return is_connected ? 0 : -1;
}

/* The linker sends the tests' calls of these four here. The first three also take a socket, as on
 * Linux. */
/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __wrap_read(int descriptor, void *data, unsigned size);
int __wrap_write(int descriptor, const void *data, unsigned size);
int __wrap_close(int descriptor);
void *__wrap_dlopen(const char *name, int flags), *__real_dlopen(const char *name, int flags);
/* NOLINTEND(bugprone-reserved-identifier) */

int __wrap_read(int descriptor, void *data, unsigned size) {
    WSAPOLLFD entry = {weft_socket_of_descriptor(descriptor), POLLRDNORM};
    if (entry.fd == INVALID_SOCKET) return _read(descriptor, data, size);
    WSAPoll(&entry, 1, -1);
    return recv(entry.fd, data, (int)size, 0);
}

int __wrap_write(int descriptor, const void *data, unsigned size) {
    SOCKET socket = weft_socket_of_descriptor(descriptor);
    return socket == INVALID_SOCKET ? _write(descriptor, data, size)
                                    : send(socket, data, (int)size, 0);
}

int __wrap_close(int descriptor) {
    SOCKET socket = weft_socket_of_descriptor(descriptor);
    return socket == INVALID_SOCKET ? _close(descriptor) : closesocket(socket);
}

void *__wrap_dlopen(const char *name, int flags) {
    static const char *const names[][2] = {{"libcuda.so.1", "nvcuda.dll"},
                                           {"libcublas.so.13", "cublas64_13.dll"},
                                           {"libnvrtc.so.13", "nvrtc64_130_0.dll"}};
    for (size_t index = 0; index < ARRAYSIZE(names); index++)
        if (strcmp(name, names[index][0]) == 0) name = names[index][1];
    return __real_dlopen(name, flags);
}

int poll_one_pipe(struct pipe_poll *entry, int count, int milliseconds) {
    if (count == 0) return (int)SleepEx((DWORD)milliseconds, false);
    HANDLE file = (HANDLE)_get_osfhandle(entry->fd);
    DWORD available = 0;
    for (ULONGLONG start = GetTickCount64();
         PeekNamedPipe(file, NULL, 0, NULL, &available, NULL) && available == 0; Sleep(1))
        if (milliseconds >= 0 && GetTickCount64() - start >= (ULONGLONG)milliseconds) return 0;
    entry->revents = entry->events;
    return 1;
}

int glob(const char *pattern, int flags, void *on_error, glob_t *found) {
    (void)flags, (void)on_error;
    *found = (glob_t){0};
    const char *slash = strrchr(pattern, '/');
    WIN32_FIND_DATAA each;
    HANDLE search = FindFirstFileA(pattern, &each);
    for (bool has_one = search != INVALID_HANDLE_VALUE; has_one;
         has_one = FindNextFileA(search, &each)) {
        if (each.cFileName[0] == '.') continue;
        found->gl_pathv = realloc(found->gl_pathv, (found->gl_pathc + 1) * sizeof(char *));
        if (asprintf(&found->gl_pathv[found->gl_pathc++], "%.*s%s",
                     slash ? (int)(slash + 1 - pattern) : 0, pattern, each.cFileName) < 0)
            abort();
    }
    FindClose(search);
    return found->gl_pathc == 0;
}

void globfree(glob_t *found) {
    while (found->gl_pathc > 0) free(found->gl_pathv[--found->gl_pathc]);
    free(found->gl_pathv);
}

int64_t windows_process_bytes(const char *field) {
    PROCESS_MEMORY_COUNTERS counters;
    if (!K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters)) abort();
    if (strcmp(field, "VmHWM:") == 0) return (int64_t)counters.PeakWorkingSetSize;
    return strcmp(field, "VmRSS:") == 0 ? (int64_t)counters.WorkingSetSize : linux_only(field);
}

/* Wine leaks a handle to Linux's shell each time that the stand-in starts it, to compile. */
static bool is_shell(HANDLE file) {
    char path[MAX_PATH] = "";
    GetFinalPathNameByHandleA(file, path, sizeof path, 0);
    return strstr(path, "\\bin\\") && !strcmp(path + strlen(path) - 2, "sh");
}

/* Wine does not count handles, so this tries the lowest. */
int windows_descriptors(void) {
    int count = 0;
    for (uintptr_t handle = 4; handle < 1024; handle += 4)
        count += GetFileType((HANDLE)handle) != FILE_TYPE_UNKNOWN && !is_shell((HANDLE)handle);
    return count;
}

/* ---- Other processes. ---- */

enum { ABORTED = 3, KILLED = 128 + SIGKILL };

int end_as_if_killed(void) { return TerminateProcess(GetCurrentProcess(), KILLED); }

int status_as_on_linux(unsigned long exit_code) {
    if (exit_code == KILLED) return SIGKILL;
    return exit_code >> 31 ? SIGSEGV : exit_code == ABORTED ? SIGABRT : (int)exit_code << 8;
}

/* Wine gives no handle for a Linux program, so the script leaves its status in a file. */
int run_linux_shell(const char *command) {
    char folder[] = "/tmp/weft-shell-XXXXXX", script[64], status[64], line[80];
    if (!mkdtemp(folder)) abort();
    snprintf(script, sizeof script, "%s/script", folder);
    snprintf(status, sizeof status, "%s/status", folder);
    snprintf(line, sizeof line, "sh %s", script);
    FILE *file = fopen(script, "wb");
    if (!file) abort();
    fprintf(file, "PATH=" COMMANDS ":$PATH; (%s\n); echo $? >%s.new; mv %s.new %s\n", command,
            status, status, status);
    fclose(file);
    if (!CreateProcessA("Z:/bin/sh", line, NULL, NULL, false, 0, NULL, NULL,
                        &(STARTUPINFOA){sizeof(STARTUPINFOA)}, &(PROCESS_INFORMATION){0}))
        abort();
    while (!(file = fopen(status, "rb"))) Sleep(5);
    int code = fgets(line, sizeof line, file) ? atoi(line) : 127;
    fclose(file);
    remove(status);
    remove(script);
    rmdir(folder);
    return code << 8;
}

static char shell_folder[32], shell_output[48];
static int shell_status;

FILE *open_linux_shell(const char *command, const char *mode) {
    char *whole;
    snprintf(shell_output, sizeof shell_output, "%s/output",
             mkdtemp(strcpy(shell_folder, "/tmp/weft-shell-XXXXXX")));
    if (asprintf(&whole, "(%s) >%s", command, shell_output) < 0) abort();
    shell_status = run_linux_shell(whole);
    free(whole);
    return fopen(shell_output, mode);
}

int close_linux_shell(FILE *output) {
    fclose(output);
    remove(shell_output);
    rmdir(shell_folder);
    return shell_status;
}

int run_other_program(const char *path, const char *argument, int input, int output) {
    weft_process_options options = {sizeof options, .input = {WEFT_STDIO_DESCRIPTOR, &input},
                                    .output = {WEFT_STDIO_DESCRIPTOR, &output},
                                    .errors = {WEFT_STDIO_OUTPUT}};
    weft_process *process;
    weft_process_status status;
    if (weft_process_start_with(&process, (const char *[]){path, argument, NULL}, &options) != 0 ||
        weft_process_wait(process, &status) != 0)
        abort();
    weft_process_free(process);
    return status_as_on_linux((DWORD)status.code);
}

/* The linker puts the test's own variables between its marks and this file's. Under Wine a program
 * always has the same address, so a child can take a copy of them, as it would in a fork(). */
extern char __data_start__[], __bss_start__[]; /* NOLINT(bugprone-reserved-identifier) */
static char data_end = 1, bss_end;

typedef struct call_apart {
    int (*fn)(void);
    char variables[];
} call_apart;

static size_t data_size(void) { return (uintptr_t)&data_end - (uintptr_t)__data_start__; }
static size_t bss_size(void) { return (uintptr_t)&bss_end - (uintptr_t)__bss_start__; }

static void call_and_exit(void *shared) {
    const call_apart *call = shared;
    memcpy(__data_start__, call->variables, data_size());
    memcpy(__bss_start__, call->variables + data_size(), bss_size());
    _exit(call->fn());
}

int run_in_new_process(int (*fn)(void), int errors) {
    child runner;
    if (!child_prepare(&runner, sizeof(call_apart) + data_size() + bss_size())) abort();
    call_apart *call = runner.shared;
    call->fn = fn;
    memcpy(mempcpy(call->variables, __data_start__, data_size()), __bss_start__, bss_size());
    int own_errors = dup(STDERR_FILENO);
    dup2(errors, STDERR_FILENO);
    setenv("RUNS_APART", "1", true);
    if (!child_start(&runner, call_and_exit)) abort();
    unsetenv("RUNS_APART");
    dup2(own_errors, STDERR_FILENO);
    close(own_errors);
    child_await(&runner, -1);
    child_free(&runner);
    return status_as_on_linux((DWORD)runner.status);
}

__attribute__((constructor)) static void run_if_apart(void) {
    _fmode = O_BINARY;
    if (!getenv("RUNS_APART")) return;
    unsetenv("RUNS_APART");
    child_resume();
}

int linux_only(const char *name, ...) {
    fprintf(stderr, "Windows has no %s: list the case in tests/windows/left_out.txt\n", name);
    abort();
}
