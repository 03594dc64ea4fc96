/* What include/ declares. */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <windows.h>

char *program_invocation_name;

/* The programs' manifest makes UTF-8 their code page, and this makes it the console's too. The
 * console outlasts the program, so it gets its own back. */
static UINT consoles_code_page;

static void restore_console(void) { SetConsoleOutputCP(consoles_code_page); }

__attribute__((constructor(101))) static void prepare_program(void) {
    program_invocation_name = __argv ? __argv[0] : "";
    consoles_code_page = GetConsoleOutputCP();
    if (__argv && consoles_code_page && SetConsoleOutputCP(CP_UTF8)) atexit(restore_console);
}

/* ---- The environment, of which the C library and the system each have a copy. ---- */

int setenv(const char *name, const char *value, int replaces) {
    if (!replaces && getenv(name)) return 0;
    return _putenv_s(name, value) == 0 && SetEnvironmentVariableA(name, value) ? 0 : -1;
}

int unsetenv(const char *name) {
    SetEnvironmentVariableA(name, NULL);
    return _putenv_s(name, "") == 0 ? 0 : -1;
}

int pipe(int ends[2]) { return _pipe(ends, 64 << 10, O_BINARY | O_NOINHERIT); }

/* ---- Strings. ---- */

char *stpcpy(char *to, const char *from) { return (char *)mempcpy(to, from, strlen(from) + 1) - 1; }

char *strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    char *copy = malloc(length + 1);
    if (copy) *(char *)mempcpy(copy, text, length) = '\0';
    return copy;
}

char *strcasestr(const char *text, const char *wanted) {
    for (; _strnicmp(text, wanted, strlen(wanted)) != 0; text++)
        if (!*text) return NULL;
    return (char *)text;
}

/* ---- err.h. ---- */

__attribute__((noreturn, format(__MINGW_PRINTF_FORMAT, 3, 0))) static void
report(int status, const char *reason, const char *format, va_list args) {
    fprintf(stderr, "%s: ", program_invocation_name);
    vfprintf(stderr, format, args);
    fprintf(stderr, "%s%s\n", *reason ? ": " : "", reason);
    exit(status);
}

void err(int status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(status, strerror(errno), format, args);
}

void errx(int status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(status, "", format, args);
}

/* ---- dlfcn.h. ---- */

static char load_error[PATH_MAX];

/* Setting a folder for DLLs, even an empty one, takes the working folder out of the search. */
void *dlopen(const char *name, int flags) {
    HMODULE library = NULL;
    SetDllDirectoryA("");
    if (flags & RTLD_NOLOAD)
        GetModuleHandleExA(0, name, &library);
    else
        library = LoadLibraryA(name);
    if (!library)
        snprintf(load_error, sizeof load_error,
                 "%s, or a library that it needs, is not on PATH or does not load (error %lu)",
                 name, GetLastError());
    return library;
}

void *dlsym(void *library, const char *name) { return (void *)GetProcAddress(library, name); }
int dlclose(void *library) { return FreeLibrary(library) ? 0 : -1; }
char *dlerror(void) { return load_error; }

/* ---- sys/mman.h. ---- */

static DWORD translate(int protection) {
    if (protection & PROT_EXEC)
        return protection & PROT_WRITE ? PAGE_EXECUTE_READWRITE : PAGE_EXECUTE_READ;
    return protection & PROT_WRITE ? PAGE_READWRITE : protection ? PAGE_READONLY : PAGE_NOACCESS;
}

void *mmap(void *wanted, size_t size, int protection, int flags, int descriptor, long offset) {
    (void)flags, (void)descriptor, (void)offset;
    return VirtualAlloc(wanted, size, MEM_RESERVE | MEM_COMMIT, translate(protection));
}

int mprotect(void *begin, size_t size, int protection) {
    return VirtualProtect(begin, size, translate(protection), &(DWORD){0}) ? 0 : -1;
}

int munmap(void *begin, size_t size) {
    (void)size;
    return VirtualFree(begin, 0, MEM_RELEASE) ? 0 : -1;
}
