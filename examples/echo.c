/* An echo server on the loopback address, with a task for each connection. Ctrl-C ends it.
 * Usage: example-echo [PORT] */
#include <err.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weft.h>

static weft_task *_Atomic acceptor;

static void interrupt(int number) {
    (void)number;
    weft_cancel(acceptor); /* NOLINT(bugprone-signal-handler): it is made for this */
}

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

static void serve(int listener, weft_group *connections) {
    while (!weft_canceled()) {
        int connection, error = weft_accept(&connection, listener);
        if (!error) error = weft_group_spawn(connections, echo, (void *)(intptr_t)connection);
        if (!error) continue;
        /* If descriptors or stacks run out, new connections queue in the kernel until others have
         * closed. */
        weft_print(STDERR_FILENO, "%s", weft_last_error());
        if (connection >= 0) weft_close(connection);
        weft_sleep(100000000);
    }
}

static int listen_on(const char *port_text) {
    char *end;
    long port = strtol(port_text, &end, 10);
    if (end == port_text || *end || port < 0 || port > UINT16_MAX)
        errx(2, "\"%s\" is not a port from 0 to 65535", port_text);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(listener, (struct sockaddr *)&address, size) || listen(listener, SOMAXCONN) ||
        getsockname(listener, (struct sockaddr *)&address, &size))
        err(1, "cannot listen on port %ld", port);
    weft_print(STDOUT_FILENO, "listening on 127.0.0.1:%d", ntohs(address.sin_port));
    return listener;
}

int main(int count, char **arguments) {
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);

    weft_group *connections;
    if (weft_init() || weft_group_new(&connections)) errx(1, "%s", weft_last_error());
    acceptor = weft_self();
    signal(SIGINT, interrupt);
    serve(listen_on(count > 1 ? arguments[1] : "0"), connections);
    weft_group_free(connections);
    return 0;
}
