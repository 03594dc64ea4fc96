/* The example echo server, in a process of its own. Its clients use plain sockets. */
#include "tests/support.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/resource.h>

typedef struct server {
    pid_t process;
    FILE *output;
    struct sockaddr_in address;
} server;

static int clients[CONNECTIONS];

static server start_server(rlim_t descriptors) {
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t process = fork();
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors, descriptors});
        execl(ECHO, ECHO, NULL);
        _exit(127);
    }
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    char line[256];
    assert_non_null(fgets(line, sizeof line, output));
    if (!strstr(line, "listening on 127.0.0.1:")) fail_msg("%s", line);
    uint16_t port = (uint16_t)strtol(strchr(line, ':') + 1, NULL, 10);
    return (server){process, output, {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}};
}

static void stop_server(const server *echo) {
    int status;
    kill(echo->process, SIGINT);
    for (char line[256]; fgets(line, sizeof line, echo->output);)
        if (!strstr(line, "cannot accept")) fputs(line, stderr);
    assert_int_equal(waitpid(echo->process, &status, 0), echo->process);
    assert_int_equal(status, 0);
    fclose(echo->output);
}

static int count_threads(const server *echo) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", echo->process);
    DIR *folder = opendir(path);
    int count = -2;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static void connect_all(const server *echo, int count) {
    for (int index = 0; index < count; index++) {
        clients[index] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        const struct sockaddr *address = (const struct sockaddr *)&echo->address;
        assert_int_equal(connect(clients[index], address, sizeof echo->address), 0);
    }
}

static void say(int index, int word) {
    assert_int_equal(send(clients[index], &word, sizeof word, 0), sizeof word);
}

static void park(int index, int word) {
    int reasons;
    assert_int_equal(recv(clients[index], &reasons, sizeof reasons, MSG_WAITALL), sizeof reasons);
    assert_int_equal(reasons, word);
}

static void it_holds_many_connections_at_once(void **state) {
    (void)state;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < CONNECTIONS + 64) skip();
    limit.rlim_cur = limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);

    server echo = start_server(limit.rlim_max);
    connect_all(&echo, CONNECTIONS);
    for (int round = 1; round <= 2; round++) {
        for (int index = 0; index < CONNECTIONS; index++) say(index, index * round);
        for (int index = CONNECTIONS - 1; index >= 0; index--) park(index, index * round);
    }
    assert_in_range(count_threads(&echo), 2, 16);
    stop_server(&echo);
    for (int index = 0; index < CONNECTIONS; index++) {
        assert_int_equal(recv(clients[index], &(char){0}, 1, 0), 0);
        close(clients[index]);
    }
}

static void it_recovers_from_running_out_of_descriptors(void **state) {
    (void)state;
    enum { LIMIT = 40, CALLERS = 60 };
    server echo = start_server(LIMIT);
    connect_all(&echo, CALLERS);
    char line[256];
    assert_non_null(fgets(line, sizeof line, echo.output));
    assert_non_null(strstr(line, strerror(EMFILE)));
    for (int index = 0; index < CALLERS; index++) {
        say(index, index);
        park(index, index);
        close(clients[index]);
    }
    stop_server(&echo);
}

int main(void) {
    setenv("WEFT_THREADS", "2", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_holds_many_connections_at_once),
        cmocka_unit_test(it_recovers_from_running_out_of_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
