/* The dump has a thread of its own, which never attaches and so never stops. In a stop of the world
 * it may also be the only one that does not block the signal. */
#include "base/os/thread.h"
#include "base/runtime/log.h"
#include "sched/debug/dump_signal.h"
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

static void *listen_for_good(void *unused) {
    pthread_setname_np(pthread_self(), "weft dump");
    weft__signal_unblock((int)weft__dump_signal.value);
    for (;;) {
        if (sem_wait(&wanted) != 0) continue;
        while (sem_trywait(&wanted) == 0) continue; /* one dump answers them all */
        if (weft_dump_tasks(STDERR_FILENO) != 0)
            weft__log(WEFT__LOG_WARNING, "%s", weft_last_error());
    }
    return unused;
}

int weft__dump_signal_listen(void) {
    int number = (int)weft__dump_signal.value;
    if (!number || listening) return 0;
    if (number == (int)weft__stop_signal.value)
        return weft_fail(WEFT_EINVAL, "dump_signal and stop_signal must not be the same signal");

    sem_init(&wanted, false, 0);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK}, host;
    sigaction(number, &action, &host);
    pthread_t thread;
    int error = weft__hidden_thread_start(&thread, listen_for_good, NULL);
    if (error) {
        sigaction(number, &host, NULL);
        return weft_fail(WEFT_ENOMEM, "cannot start a thread for dump_signal: %s", strerror(error));
    }
    pthread_detach(thread);
    listening = true;
    return 0;
}

static void forget_thread(void) { listening = false; }

WEFT__ATFORK(.child = forget_thread)
