/* The dump has a thread of its own, which never attaches and so never stops. In a stop of the world
 * it may also be the only one that does not block the signal. */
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
/* As numbers it takes the real-time signals. */
weft__setting weft__dump_signal = {"dump_signal", WEFT__SETTING_COUNT, 34, 64, names};

static sem_t wanted;
static bool listening;

static void on_signal(int number) {
    (void)number;
    sem_post(&wanted);
}

static void listen_for_good(void *unused) {
    (void)unused;
    weft__signal_unblock((int)weft__dump_signal.value);
    for (;;) {
        if (sem_wait(&wanted) != 0) continue;
        while (sem_trywait(&wanted) == 0) continue; /* one dump answers them all */
        if (weft_dump_tasks(STDERR_FILENO) != 0)
            weft__log(WEFT__LOG_WARNING, "%s", weft_last_error());
    }
}

int weft__dump_signal_listen(void) {
    int number = (int)weft__dump_signal.value;
    if (!number || listening) return 0;
    if (number == (int)weft__stop_signal.value)
        return weft_fail(WEFT_EINVAL, "dump_signal and stop_signal must not be the same signal");

    sem_init(&wanted, false, 0);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK}, host;
    sigaction(number, &action, &host);
    weft__os_thread thread;
    int error = weft__os_thread_start(&thread, listen_for_good, NULL,
                                      (weft__os_thread_options){"weft dump"});
    if (error) {
        sigaction(number, &host, NULL);
        return weft_fail(WEFT_ENOMEM, "cannot start a thread for dump_signal: %s", strerror(error));
    }
    weft__os_thread_detach(thread);
    listening = true;
    return 0;
}

static void forget_thread(void) { listening = false; }

WEFT__ATFORK(.child = forget_thread)

/* A child of fork() gets its thread back when it starts the scheduler. */
WEFT__REGISTER static void register_subsystem(void) {
    static weft__subsystem listener = {"dump signal", .precedes = &weft__scheduler,
                                       .start = weft__dump_signal_listen};
    weft__subsystem_register(&listener);
}
