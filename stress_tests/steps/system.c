/* Steps with sockets, child processes and signals. They stay on the loopback interface. */
#include "stress_tests/steps/steps.h"
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <uv.h> /* for the system's own headers of sockets */

/* The C library's resolver may be locked for ever in the child of a fork(). */
static bool may_look_up = true;

static void stop_looking_up(void) { may_look_up = false; }

void system_steps_prepare(void) {
    static atomic_bool is_prepared;
    if (!atomic_exchange(&is_prepared, true)) pthread_atfork(NULL, NULL, stop_looking_up);
}

static void expect_word(int descriptor, uint64_t expected) {
    uint64_t found;
    for (size_t have = 0, count; have < sizeof found; have += count) {
        if (!granted(weft_read(descriptor, (char *)&found + have, sizeof found - have, &count)))
            return;
        stress_check(count > 0, "a stream ended early");
    }
    stress_check(found == expected, "a word has changed");
}

static void look_up_and_connect(uint64_t seed) {
    int listener, client, connection;
    weft_address address;
    char port[8];
    if (!granted(weft_listen(&listener, WEFT_TCP, "127.0.0.1", NULL))) return;
    stress_ok(weft_local_address(listener, &address));
    snprintf(port, sizeof port, "%u", weft_address_port(&address));
    weft_address found;
    if (may_look_up && granted(weft_resolve("localhost", port, &found, 1, &(size_t){0})))
        stress_check(weft_address_port(&found) == weft_address_port(&address),
                     "a port has changed");
    if (granted(weft_dial(&client, WEFT_TCP, "127.0.0.1", port))) {
        size_t cut = seed % sizeof seed;
        weft_piece halves[] = {{&seed, cut}, {(char *)&seed + cut, sizeof seed - cut}};
        if (granted(weft_accept(&connection, listener))) {
            if (granted(weft_writev(client, halves, 2, NULL))) expect_word(connection, seed);
            /* A reset leaves nothing on the port, of which a long run would use up every one. */
            setsockopt((int)weft_socket_of_descriptor(connection), SOL_SOCKET, SO_LINGER,
                       (const char *)&(struct linger){true, 0}, sizeof(struct linger));
            stress_ok(weft_close(connection));
        }
        stress_ok(weft_close(client));
    }
    stress_ok(weft_close(listener));
}

static void run_child(uint64_t seed) {
    if (EMULATED) return; /* qemu copies the whole process for each child, which takes seconds */
    int reader, code = (int)(seed % 100);
    char script[64];
    snprintf(script, sizeof script, "printf %08d; exit %d", code, code);
    weft_process *process;
    weft_process_options options = {sizeof options, .output = {WEFT_STDIO_PIPE, &reader}};
    if (!granted(weft_process_start_with(&process, (const char *[]){"sh", "-c", script, NULL},
                                         &options)))
        return;
    weft_process_status status;
    while (!granted(weft_process_wait(process, &status))) continue;
    stress_check(status.code == code, "a child gave %d, and not %d", status.code, code);
    weft_process_free(process);
    uint64_t printed;
    memcpy(&printed, script + strlen("printf "), sizeof printed);
    expect_word(reader, printed);
    stress_ok(weft_close(reader));
}

/* The signal goes to this thread, so that it interrupts no system call of a scenario's. The worker
 * may have it blocked. */
static void *raise_signal(void *unused) {
    sigset_t set, before;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    pthread_sigmask(SIG_UNBLOCK, &set, &before);
    raise(SIGWINCH);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return unused;
}

static void await_signal(uint64_t unused) {
    (void)unused;
    weft_signals *signals;
    int number;
    if (!granted(weft_signals_new(&signals, (int[]){SIGWINCH}, 1))) return;
    weft_task *sender;
    if (granted(weft_spawn(&sender, raise_signal, NULL))) {
        if (granted(weft_signals_wait(signals, &number)))
            stress_check(number == SIGWINCH, "signal %d came instead", number);
        stress_ok(weft_wait(sender, NULL));
    }
    weft_signals_free(signals);
}

step *const system_steps[] = {look_up_and_connect, run_child, ON_WINDOWS ? NULL : await_signal,
                              NULL};
