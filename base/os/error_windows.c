/* Translates Windows's error codes to errno values, and describes those. The C library's strerror
 * knows none of the values for sockets. */
#include "base/os/error_windows.h"
#include "base/os/system.h"
#include <errno.h>
#include <winsock2.h>

/* MinGW-w64 10 lacks these two. */
enum { ELEVATION_REQUIRED = 740, DYNAMIC_CODE_BLOCKED = 1655 };

static const struct {
    int number;
    const char *text;
    DWORD codes[6]; /* ends with 0, unless it is full */
} errors[] = {
    {EACCES,
     "Permission denied",
     {ERROR_ACCESS_DENIED, ERROR_CANNOT_MAKE, ELEVATION_REQUIRED, DYNAMIC_CODE_BLOCKED, WSAEACCES}},
    {EADDRINUSE, "Address already in use", {WSAEADDRINUSE}},
    {EADDRNOTAVAIL, "Cannot assign requested address", {WSAEADDRNOTAVAIL}},
    {EAFNOSUPPORT, "Address family not supported by protocol", {WSAEAFNOSUPPORT}},
    {EAGAIN, "Resource temporarily unavailable", {WSAEWOULDBLOCK, ERROR_MAX_THRDS_REACHED}},
    {EALREADY, "Operation already in progress", {WSAEALREADY}},
    {EBADF, "Bad file descriptor", {ERROR_INVALID_HANDLE, WSAEBADF}},
    {EBUSY,
     "Device or resource busy",
     {ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION, ERROR_PIPE_BUSY}},
    {ECANCELED, "Operation canceled", {ERROR_OPERATION_ABORTED}},
    {ECONNABORTED, "Software caused connection abort", {WSAECONNABORTED}},
    {ECONNREFUSED, "Connection refused", {WSAECONNREFUSED}},
    {ECONNRESET, "Connection reset by peer", {WSAECONNRESET, WSAENETRESET}},
    {EDESTADDRREQ, "Destination address required", {WSAEDESTADDRREQ}},
    {EEXIST, "File exists", {ERROR_FILE_EXISTS, ERROR_ALREADY_EXISTS}},
    {EFAULT, "Bad address", {ERROR_NOACCESS, ERROR_INVALID_USER_BUFFER, WSAEFAULT}},
    {EFBIG, "File too large", {ERROR_FILE_TOO_LARGE}},
    {EHOSTUNREACH, "No route to host", {WSAEHOSTUNREACH, WSAEHOSTDOWN}},
    {EILSEQ, "A name or an argument is not valid UTF-8", {ERROR_NO_UNICODE_TRANSLATION}},
    {EINPROGRESS, "Operation now in progress", {WSAEINPROGRESS}},
    {EINTR, "Interrupted system call", {WSAEINTR}},
    {EINVAL, "Invalid argument", {ERROR_INVALID_PARAMETER, ERROR_NEGATIVE_SEEK, WSAEINVAL}},
    {EIO, "Input/output error"},
    {EISCONN, "Transport endpoint is already connected", {WSAEISCONN}},
    {EISDIR, "Is a directory", {ERROR_INVALID_FUNCTION}},
    {ELOOP, "Too many levels of symbolic links", {ERROR_CANT_RESOLVE_FILENAME}},
    {EMFILE, "Too many open files", {ERROR_TOO_MANY_OPEN_FILES, WSAEMFILE}},
    {EMSGSIZE, "Message too long", {WSAEMSGSIZE}},
    {ENAMETOOLONG, "File name too long", {ERROR_FILENAME_EXCED_RANGE, ERROR_INSUFFICIENT_BUFFER}},
    {ENETDOWN, "Network is down", {WSAENETDOWN}},
    {ENETUNREACH, "Network is unreachable", {WSAENETUNREACH}},
    {ENOBUFS, "No buffer space available", {WSAENOBUFS}},
    {ENOENT,
     "No such file or directory",
     {ERROR_FILE_NOT_FOUND, ERROR_PATH_NOT_FOUND, ERROR_INVALID_NAME, ERROR_INVALID_DRIVE,
      ERROR_BAD_PATHNAME, ERROR_BAD_NETPATH}},
    {ENOEXEC,
     "Exec format error",
     {ERROR_BAD_EXE_FORMAT, ERROR_BAD_FORMAT, ERROR_EXE_MACHINE_TYPE_MISMATCH}},
    {ENOMEM,
     "Cannot allocate memory",
     {ERROR_NOT_ENOUGH_MEMORY, ERROR_OUTOFMEMORY, ERROR_COMMITMENT_LIMIT,
      ERROR_NO_SYSTEM_RESOURCES}},
    {ENOSPC, "No space left on device", {ERROR_DISK_FULL, ERROR_HANDLE_DISK_FULL}},
    {ENOTCONN, "Transport endpoint is not connected", {WSAENOTCONN}},
    {ENOTDIR, "Not a directory", {ERROR_DIRECTORY}},
    {ENOTSOCK, "Socket operation on non-socket", {WSAENOTSOCK}},
    {EOPNOTSUPP, "Operation not supported", {ERROR_NOT_SUPPORTED, WSAEOPNOTSUPP}},
    {EPIPE,
     "Broken pipe",
     {ERROR_BROKEN_PIPE, ERROR_NO_DATA, ERROR_PIPE_NOT_CONNECTED, WSAESHUTDOWN}},
    {EROFS, "Read-only file system", {ERROR_WRITE_PROTECT}},
    {ESPIPE, "Illegal seek", {ERROR_SEEK_ON_DEVICE}},
    {ETIMEDOUT, "Connection timed out", {WSAETIMEDOUT}},
};

enum { ERRORS = sizeof errors / sizeof *errors };

int weft__errno_from_windows(unsigned long code) {
    for (size_t row = 0; row < ERRORS && code; row++)
        for (size_t column = 0; column < ARRAYSIZE(errors->codes); column++)
            if (errors[row].codes[column] == code) return errors[row].number;
    return EIO;
}

int weft__last_errno(void) { return weft__errno_from_windows(GetLastError()); }

const char *weft__errno_text(int number) {
    for (size_t row = 0; row < ERRORS; row++)
        if (errors[row].number == number) return errors[row].text;
    return number <= EILSEQ ? strerror(number) : NULL;
}
