/* An echo server on the loopback address, with a task for each connection. Ctrl-C or SIGTERM ends
 * it.
 * Usage: example-echo [PORT] */
#include <err.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weft.h>

static weft_group *tasks;

/* A connection that fails is no reason to cancel the others, so this always gives 0. */
static int echo(void *arg) {
    int connection = (int)(intptr_t)arg;
    char data[2048];
    size_t count;
    while (weft_read(connection, data, sizeof data, &count) == 0 && count > 0)
        if (weft_write(connection, data, count, NULL) != 0) break;
    weft_close(connection);
    return 0;
}

static int serve(void *listener) {
    while (!weft_canceled()) {
        int connection, error = weft_accept(&connection, *(int *)listener);
        if (!error) error = weft_group_spawn(tasks, echo, (void *)(intptr_t)connection);
        if (!error || error == WEFT_ECANCELED) continue;
        /* If descriptors or stacks run out, new connections queue in the kernel until others have
         * closed. */
        weft_print(STDERR_FILENO, "%s", weft_last_error());
        if (connection >= 0) weft_close(connection);
        weft_sleep(100000000);
    }
    return 0;
}

int main(int count, char **arguments) {
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);

    weft_signals *stop;
    int listener;
    weft_address address;
    char text[WEFT_ADDRESS_TEXT_SIZE];
    if (weft_signals_new(&stop, (int[]){SIGINT, SIGTERM}, 2) ||
        weft_listen(&listener, WEFT_TCP, "127.0.0.1", count > 1 ? arguments[1] : "0") ||
        weft_local_address(listener, &address) ||
        weft_print(STDOUT_FILENO, "listening on %s",
                   weft_address_text(text, sizeof text, &address)) ||
        weft_group_new(&tasks) || weft_group_spawn(tasks, serve, &listener) ||
        weft_signals_wait(stop, NULL))
        errx(1, "%s", weft_last_error());
    weft_signals_free(stop); /* a second Ctrl-C now ends the process at once */
    weft_group_free(tasks);
    return 0;
}
