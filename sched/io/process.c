/* <weft/process.h>: starting child processes, and waiting for them.
 *
 * No signal and no thread watches a child. A task that waits opens a notifier: on Linux, a
 * descriptor that becomes readable when the child ends. Whichever task first finds
 * that the child has ended reaps it, and keeps the status in the handle.
 *
 * Reaping frees the child's id for reuse. So reaping, killing and opening a notifier all happen
 * under one lock, and only while the handle has no status.
 *
 * A child whose handle is freed while it runs is an orphan. */
#include "base/os/chaos.h"
#include "base/runtime/check.h"
#include "base/runtime/error.h"
#include "base/runtime/memory.h"
#include "base/runtime/options.h"
#include "base/runtime/subsystem.h"
#include "sched/io/child.h"
#include "sched/io/file.h"
#include "sched/thread/hidden.h"
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <weft/cancel.h>
#include <weft/runtime.h>
#include <weft/task.h>

struct weft_process {
    weft__child child;
    unsigned process_generation; /* the child of a fork() is not this child's parent */
    int result;                  /* that of weft__child_try_reap: -EAGAIN until the child ends */
    weft_process_status status;
    weft_process *next_orphan;
};

static weft__lock lock;       /* guards every handle, and `orphans` */
static weft_process *orphans; /* those for which no thread could be started yet */

WEFT__ATFORK(.lock = &lock)

static bool is_our_child(const weft_process *process) {
    return process->process_generation == weft__process_generation;
}

/* Under the lock: reaps the child if it has ended. */
static bool is_running(weft_process *process) {
    if (process->result != -EAGAIN) return false;
    process->result =
        is_our_child(process) ? weft__child_try_reap(&process->child, &process->status) : -ECHILD;
    if (process->result != -EAGAIN) weft__child_release(&process->child);
    return process->result == -EAGAIN;
}

/* ---- Starting. ---- */

static int check_stream(const weft_stdio *stream, const char *name, weft_stdio_kind last_kind) {
    if ((unsigned)stream->kind > last_kind)
        return weft_fail(WEFT_EINVAL, "the child's %s cannot be of kind %d", name, stream->kind);
    if (stream->kind != WEFT_STDIO_PIPE && stream->kind != WEFT_STDIO_DESCRIPTOR) return 0;
    if (!stream->descriptor)
        return weft_fail(WEFT_EINVAL, "the child's %s needs a pointer to a descriptor", name);
    if (stream->kind == WEFT_STDIO_PIPE) return 0;
    /* If the descriptor were closed, the pipe of another stream might take its number. */
    weft__identity unused;
    int error = weft__error_of(weft__descriptor_identify(*stream->descriptor, &unused));
    return weft__descriptor_fail(error, "give a child", *stream->descriptor);
}

static int read_options(weft__launch *launch, const weft_process_options *given) {
    weft_process_options *options = &launch->options;
    if (!launch->arguments || !launch->arguments[0])
        return weft_fail(WEFT_EINVAL, "a process needs at least one argument, its program's name");
    int error = weft__options_read(options, sizeof *options, given, "weft_process_options");
    if (!error) error = check_stream(&options->input, "input", WEFT_STDIO_DESCRIPTOR);
    if (!error) error = check_stream(&options->output, "output", WEFT_STDIO_DESCRIPTOR);
    if (!error) error = check_stream(&options->errors, "errors", WEFT_STDIO_OUTPUT);
    if (!options->program) options->program = launch->arguments[0];
    if (!error && !*options->program) error = weft_fail(WEFT_EINVAL, "the program's name is empty");
    return error;
}

static void begin_using_pipes(const weft_process_options *options) {
    const weft_stdio streams[] = {options->input, options->output, options->errors};
    for (size_t index = 0; index < sizeof streams / sizeof *streams; index++)
        if (streams[index].kind == WEFT_STDIO_PIPE) weft__begin_using(*streams[index].descriptor);
}

int weft_process_start_with(weft_process **process, const char *const *arguments,
                            const weft_process_options *options) {
    if (!process) return weft_fail(WEFT_EINVAL, "there is no place for the process");
    *process = NULL;
    weft__launch launch = {arguments};
    int error = read_options(&launch, options);
    if (error) return error;
    weft_process *made = weft__alloc(sizeof *made);
    if (!made) return WEFT_ENOMEM;
    *made = (weft_process){.process_generation = weft__process_generation, .result = -EAGAIN};
    launch.child = &made->child;
    error = weft__file_run(weft__child_start, &launch, &(ptrdiff_t){0}, WEFT_FOREVER);
    if (!error) {
        begin_using_pipes(&launch.options);
        *process = made;
        return 0;
    }
    weft__free(made);
    if (launch.folder_failed)
        return weft__path_fail(error, "enter the folder", launch.options.folder);
    if (error == WEFT_ERRNO(ENOMEM))
        return weft_fail(WEFT_ENOMEM, "there is no memory to run \"%s\"", launch.options.program);
    return weft__path_fail(error, "run", launch.options.program);
}

int weft_process_start(weft_process **process, const char *const *arguments) {
    return weft_process_start_with(process, arguments, NULL);
}

int64_t weft_process_id(const weft_process *process) { return process ? process->child.id : 0; }

/* ---- Waiting and killing. ---- */

/* Returns 0 if the caller should look at the child again, and closes the notifier. A daemon may
 * close the notifier meanwhile, which no event reports. So one wait lasts at most LONGEST_WAIT_NS.
 * That timeout is not the caller's failure, so the task's weft_last_error is preserved. */
static int await_notifier(int notifier, uint64_t deadline) {
    enum { LONGEST_WAIT_NS = 1000000000 };
    uint64_t limit = weft_now() + LONGEST_WAIT_NS;
    weft__cause earlier = {0};
    weft__cause_swap(&earlier);
    int error = weft__child_await(notifier, limit < deadline ? limit : deadline);
    if (error == WEFT_ETIMEDOUT || error == WEFT_ECLOSED || error == WEFT_ERRNO(EBADF)) error = 0;
    if (!error) weft__cause_swap(&earlier);
    weft__cause_clear(&earlier);
    weft__lock_acquire(&lock);
    weft__child_close_notifier(notifier);
    weft__lock_release(&lock);
    return error;
}

/* With no notifier, as when descriptors have run out, the task looks again after each nap. */
static int await_end(weft_process *process, uint64_t deadline) {
    enum { FIRST_NAP_NS = 200000, LONGEST_NAP_NS = 20000000 };
    int error = weft_canceled() ? WEFT_ECANCELED : 0;
    for (uint64_t nap = FIRST_NAP_NS; !error; nap = nap < LONGEST_NAP_NS ? 2 * nap : nap) {
        uint64_t now = weft_now();
        weft__lock_acquire(&lock);
        bool runs = is_running(process);
        int notifier = runs && now < deadline ? weft__child_open_notifier(&process->child) : -1;
        weft__lock_release(&lock);
        if (!runs) return 0;
        if (now >= deadline) return WEFT_ETIMEDOUT;
        weft__chaos();
        error = notifier >= 0 ? await_notifier(notifier, deadline)
                              : weft_sleep(deadline - now < nap ? deadline - now : nap);
    }
    return error;
}

static int process_fail(int error, const char *verb, const weft_process *process) {
    if (!error) return 0;
    const char *reason = weft__reason(error);
    if (error == WEFT_ERRNO(ECHILD))
        reason = is_our_child(process) ? "the program has reaped it, or ignores SIGCHLD"
                                       : "it was started before this process's fork()";
    return weft_fail(error, "cannot %s process %" PRId64 ": %s", verb, process->child.id, reason);
}

int weft_process_wait_until(weft_process *process, weft_process_status *status, uint64_t deadline) {
    if (weft__may_hide_frames())
        return weft__call_hidden(weft_process_wait_until, process, status, deadline);
    if (!process) return weft_fail(WEFT_EINVAL, "there is no process to wait for");
    int error = await_end(process, deadline);
    weft__check(error || process->result != -EAGAIN);
    if (!error) error = weft__error_of(process->result);
    if (!error && status) *status = process->status;
    return process_fail(error, "wait for", process);
}

int weft_process_wait(weft_process *process, weft_process_status *status) {
    return weft_process_wait_until(process, status, WEFT_FOREVER);
}

/* It does not reap, so the group of a leader that has ended can still be signaled. */
int weft_process_kill(weft_process *process, int number) {
    if (!process) return weft_fail(WEFT_EINVAL, "there is no process to kill");
    if (!is_our_child(process)) return process_fail(WEFT_ERRNO(ECHILD), "signal", process);
    weft__lock_acquire(&lock);
    int result = process->result == -EAGAIN ? weft__child_signal(&process->child, number) : 0;
    weft__lock_release(&lock);
    if (result == -EINVAL) return weft_fail(WEFT_EINVAL, "there is no signal %d", number);
    return process_fail(weft__error_of(result), "signal", process);
}

/* ---- Freeing. ---- */

/* An orphan that gets no thread stays listed, and each later call tries again. */
void weft_process_free(weft_process *process) {
    if (!process) return;
    weft__lock_acquire(&lock);
    process->next_orphan = orphans;
    orphans = process;
    for (weft_process **link = &orphans, *each; (each = *link);) {
        if (is_running(each) && !weft__child_abandon(&each->child)) {
            link = &each->next_orphan;
            continue;
        }
        *link = each->next_orphan;
        weft__child_release(&each->child);
        weft__free(each);
    }
    weft__lock_release(&lock);
}
