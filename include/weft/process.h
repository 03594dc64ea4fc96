/* Child processes. Weft installs no SIGCHLD handler and waits only for the children that it
 * started, so the host's own handler, waitpid and system go on working. */
#pragma once
#include <weft/io.h>

typedef struct weft_process weft_process;

/* Starts the program arguments[0], with the host's environment, folder and standard streams.
 * `arguments` ends with NULL. A name with no slash is searched for in PATH. A program that cannot
 * be run is an error of this call, such as WEFT_ERRNO(ENOENT). The caller owns the handle until
 * weft_process_free.
 * Any thread; may wait. */
WEFT_API int weft_process_start(weft_process **process, const char *const *arguments);

typedef enum weft_stdio_kind {
    WEFT_STDIO_INHERIT = 0, /* the host's own stream */
    WEFT_STDIO_NULL = 1,    /* /dev/null */
    WEFT_STDIO_PIPE = 2,    /* a new pipe; *descriptor gets the other end, for the caller to own */
    WEFT_STDIO_DESCRIPTOR = 3, /* a copy of *descriptor, which the caller keeps */
    WEFT_STDIO_OUTPUT = 4,     /* only for `errors`: wherever `output` goes, as with 2>&1 */
} weft_stdio_kind;

/* One of the child's standard streams, such as {WEFT_STDIO_PIPE, &reader}. */
typedef struct weft_stdio {
    weft_stdio_kind kind;
    int *descriptor;
} weft_stdio;

typedef struct weft_process_options {
    size_t size;         /* sizeof(weft_process_options); a field left zero takes its default */
    const char *program; /* what to run, if that is not arguments[0] */
    /* The whole environment, as "NAME=value" strings that end with NULL. If it has a PATH, the
     * program is searched for there. */
    const char *const *environment;
    const char *folder; /* the working folder, from which a relative program is found too */
    weft_stdio input, output, errors;
    /* The child leads a new session and process group, so the terminal's Ctrl-C does not reach it,
     * and weft_process_kill also reaches the processes that it starts. */
    bool new_session;
} weft_process_options;

/* weft_process_start with options. After a failure no pipe is open. Any thread; may wait. */
WEFT_API int weft_process_start_with(weft_process **process, const char *const *arguments,
                                     const weft_process_options *options);

typedef struct weft_process_status {
    int code;   /* what the child passed to exit, or -1 if a signal ended it */
    int signal; /* that signal, or 0 */
} weft_process_status;

/* Waits for the child to end. The result is 0 however it ended, and `status` may be NULL. Any
 * number of tasks may wait, any number of times. Cancellation and the deadline leave the child
 * running.
 * Any thread; may wait. */
WEFT_API int weft_process_wait(weft_process *process, weft_process_status *status);
WEFT_API int weft_process_wait_until(weft_process *process, weft_process_status *status,
                                     uint64_t deadline);

/* Sends the child a signal, such as SIGTERM or SIGKILL, also from a canceled task. Once a wait has
 * seen the child end, this does nothing, so it cannot hit a process that has reused the id.
 * Any thread; never waits or collects. */
WEFT_API int weft_process_kill(weft_process *process, int number);

/* The system's id for the child, or 0 for NULL. Any thread; never waits or collects. */
WEFT_API int64_t weft_process_id(const weft_process *process);

/* Frees the handle, which no other call may be using. A child that is running goes on, and leaves
 * no zombie when it ends. NULL is ignored.
 * Any thread; never waits or collects. */
WEFT_API void weft_process_free(weft_process *process);
