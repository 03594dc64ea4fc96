/* Starting other programs on Windows, without Weft's help. */
#include "stress_tests/harness/harness.h"
#include <stdio.h>
#include <windows.h>

const char *stress_own_program(void) { return _pgmptr; }

/* It is in the job of the scenario's process already. */
void stress_end_with_parent(void) {}

/* No argument of a scenario's has a quote in it. */
stress_ending stress_program(const char *path, char *const *arguments) {
    char line[2 * PATH_MAX] = "";
    for (; *arguments; arguments++)
        snprintf(line + strlen(line), sizeof line - strlen(line), "\"%s\" ", *arguments);
    HANDLE reader;
    STARTUPINFOA startup = {sizeof startup, .dwFlags = STARTF_USESTDHANDLES,
                            .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE)};
    PROCESS_INFORMATION started;
    stress_check(
        CreatePipe(&reader, &startup.hStdError, NULL, 0) &&
            SetHandleInformation(startup.hStdError, HANDLE_FLAG_INHERIT, true) &&
            CreateProcessA(path, line, NULL, NULL, true, 0, NULL, NULL, &startup, &started),
        "cannot start a process: error %lu", GetLastError());
    CloseHandle(startup.hStdError);

    stress_ending ending = {0};
    char part[512];
    for (DWORD count; ReadFile(reader, part, sizeof part, &count, NULL);) {
        size_t used = strlen(ending.errors);
        snprintf(ending.errors + used, sizeof ending.errors - used, "%.*s", (int)count, part);
    }
    DWORD status;
    WaitForSingleObject(started.hProcess, INFINITE);
    GetExitCodeProcess(started.hProcess, &status);
    CloseHandle(reader);
    CloseHandle(started.hThread);
    CloseHandle(started.hProcess);
    ending.status = status_as_on_linux(status);
    return ending;
}
