/* The dump signal. Its handler only posts a semaphore, and a dedicated thread writes the dump.
 *
 * That thread never attaches, so a stop of the world does not stop it, and a dump works even while
 * a collection hangs. It also leaves the signal unblocked, since during a stop every other thread
 * may be blocking it. */
#include "base/os/signal_linux.h"
#include "base/os/thread.h"
#include "base/runtime/log.h"
#include "sched/debug/dump_signal.h"
#include "sched/run/scheduler.h"
#include "sched/thread/interrupt.h"
#include <semaphore.h>
#include <string.h>
#include <unistd.h>
#include <weft/error.h>
#include <weft/task.h>

static const weft__setting_word names[] = {{"SIGQUIT", SIGQUIT}, {"SIGUSR1", SIGUSR1},
                                           {"SIGUSR2", SIGUSR2}, {"SIGPWR", SIGPWR},
                                           {"off", 0},           {0}};
/* Besides those names, the setting takes the number of a real-time signal. */
weft__setting weft__dump_signal = {"dump_signal", WEFT__SETTING_COUNT, 34, 64, names};

static sem_t requests;
static bool listening;

static void on_signal(int number) {
    (void)number;
    sem_post(&requests);
}

static void run_dump_thread(void *unused) {
    (void)unused;
    weft__signal_unblock((int)weft__dump_signal.value);
    for (;;) {
        if (sem_wait(&requests) != 0) continue;
        while (sem_trywait(&requests) == 0) continue; /* one dump serves all pending signals */
        if (weft_dump_tasks(STDERR_FILENO) != 0)
            weft__log(WEFT__LOG_WARNING, "%s", weft_last_error());
    }
}

int weft__dump_signal_listen(void) {
    int number = (int)weft__dump_signal.value;
    if (!number || listening) return 0;
    if (number == (int)weft__stop_signal.value)
        return weft_fail(WEFT_EINVAL, "dump_signal and stop_signal must not be the same signal");

    sem_init(&requests, false, 0);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK},
                     previous;
    sigaction(number, &action, &previous);
    weft__os_thread thread;
    int error = weft__os_thread_start(&thread, run_dump_thread, NULL,
                                      (weft__os_thread_options){"weft dump"});
    if (error) {
        sigaction(number, &previous, NULL);
        return weft_fail(WEFT_ENOMEM, "cannot start a thread for dump_signal: %s", strerror(error));
    }
    weft__os_thread_detach(thread);
    listening = true;
    return 0;
}

static void forget_thread(void) { listening = false; }

WEFT__ATFORK(.child = forget_thread)

/* The child of a fork() starts a new dump thread when it starts the scheduler. */
WEFT__REGISTER static void register_subsystem(void) {
    static weft__subsystem listener = {"dump signal", .precedes = &weft__scheduler,
                                       .start = weft__dump_signal_listen};
    weft__subsystem_register(&listener);
}
