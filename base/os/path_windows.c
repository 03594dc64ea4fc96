/* Converts paths between UTF-8 and the system's UTF-16, and between handles and descriptors. */
#include "base/os/path_windows.h"
#include "base/os/error_windows.h"
#include <errno.h>
#include <fcntl.h>
#include <io.h>

/* "\\?\C:\x" stands for "C:\x", and "\\?\UNC\server\x" for "\\server\x". */
static const wchar_t LOCAL_PREFIX[] = L"\\\\?\\", NETWORK_PREFIX[] = L"\\\\?\\UNC\\";
enum { LOCAL_LENGTH = ARRAYSIZE(LOCAL_PREFIX) - 1, NETWORK_LENGTH = ARRAYSIZE(NETWORK_PREFIX) - 1 };

static bool is_separator(char letter) { return letter == '/' || letter == '\\'; }

bool weft__path_is_absolute(const char *path) {
    return is_separator(path[0]) || (path[0] && path[1] == ':');
}

const char *weft__path_file_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !is_separator(name[-1]) && name[-1] != ':') name--;
    return name;
}

bool weft__path_widen(weft__wide_path wide, const char *path) {
    enum { OLD_LIMIT = MAX_PATH - 12 }; /* a folder must leave room for a short file name */
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, WEFT__PATH_SIZE))
        return false;
    for (wchar_t *slash = wide; (slash = wcschr(slash, '/'));) *slash = '\\';
    weft__wide_path full;
    DWORD length = GetFullPathNameW(wide, WEFT__PATH_SIZE, full, NULL);
    if (length < OLD_LIMIT || wcsncmp(full, LOCAL_PREFIX, LOCAL_LENGTH) == 0) return true;
    SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (length + NETWORK_LENGTH >= WEFT__PATH_SIZE) return false;
    bool is_remote = full[0] == '\\';
    wcscat(wcscpy(wide, is_remote ? NETWORK_PREFIX : LOCAL_PREFIX), is_remote ? full + 2 : full);
    return true;
}

bool weft__path_narrow(char path[WEFT__PATH_SIZE], const wchar_t *wide) {
    char *to = path;
    if (wcsncmp(wide, NETWORK_PREFIX, NETWORK_LENGTH) == 0) {
        wide += NETWORK_LENGTH - 1;
        *to++ = '/';
    } else if (wcsncmp(wide, LOCAL_PREFIX, LOCAL_LENGTH) == 0) {
        wide += LOCAL_LENGTH;
    }
    if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, to, WEFT__PATH_SIZE - 1, NULL, NULL))
        return false;
    while ((to = strchr(to, '\\'))) *to = '/';
    return true;
}

bool weft__working_folder(char path[WEFT__PATH_SIZE]) {
    weft__wide_path wide;
    DWORD length = GetCurrentDirectoryW(WEFT__PATH_SIZE, wide);
    return length > 0 && length < WEFT__PATH_SIZE && weft__path_narrow(path, wide);
}

HANDLE weft__handle_open(const char *path, DWORD access, DWORD disposition, DWORD flags) {
    weft__wide_path wide;
    if (!weft__path_widen(wide, path)) return INVALID_HANDLE_VALUE;
    HANDLE file = CreateFileW(wide, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                              NULL, disposition, flags, NULL);
    if (file != INVALID_HANDLE_VALUE) return file;
    DWORD error = GetLastError(), attributes = GetFileAttributesW(wide);
    bool is_folder = attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
    SetLastError(error == ERROR_ACCESS_DENIED && is_folder ? ERROR_INVALID_FUNCTION : error);
    return file;
}

bool weft__handle_path(char path[WEFT__PATH_SIZE], HANDLE file) {
    weft__wide_path wide;
    DWORD length = GetFinalPathNameByHandleW(file, wide, WEFT__PATH_SIZE, 0);
    return length > 0 && length < WEFT__PATH_SIZE && weft__path_narrow(path, wide);
}

#ifdef _UCRT
/* MinGW-w64 10 does not declare it. */
_CRTIMP _invalid_parameter_handler
_set_thread_local_invalid_parameter_handler(_invalid_parameter_handler handler);

static void ignore_misuse(const wchar_t *expression, const wchar_t *function, const wchar_t *file,
                          unsigned line, uintptr_t reserved) {
    (void)expression, (void)function, (void)file, (void)line, (void)reserved;
}

/* By default, UCRT ends the process if the descriptor is not open. */
static intptr_t look_up_handle(int descriptor) {
    _invalid_parameter_handler hosts = _set_thread_local_invalid_parameter_handler(ignore_misuse);
    intptr_t handle = _get_osfhandle(descriptor);
    _set_thread_local_invalid_parameter_handler(hosts);
    return handle;
}
#else
#define look_up_handle _get_osfhandle
#endif

/* A standard stream that the process was started without gives -2. */
HANDLE weft__handle_of(int descriptor) {
    int saved = errno;
    intptr_t handle = descriptor < 0 ? -1 : look_up_handle(descriptor);
    errno = saved;
    return handle < 0 ? NULL : (HANDLE)handle;
}

/* Each folder may be in quotes. */
bool weft__next_folder(const char **list, const char **folder, int *length) {
    if (!*list) return false;
    const char *at = *list + strspn(*list, ";");
    int whole = (int)strcspn(at, ";"), quote = whole > 1 && *at == '"';
    *list = at + whole;
    *folder = at + quote;
    *length = whole - 2 * quote;
    return whole > 0;
}

int weft__handle_adopt(HANDLE file, int flags) {
    if (file == INVALID_HANDLE_VALUE) return -weft__last_errno();
    int descriptor = _open_osfhandle((intptr_t)file, (flags & O_APPEND) | O_NOINHERIT);
    if (descriptor < 0) CloseHandle(file);
    return descriptor < 0 ? -EMFILE : descriptor;
}
