/* Sockets by name, addresses and datagrams. Nothing here leaves the loopback interface: getaddrinfo
 * is replaced by one that asks no resolver, and bind by one that narrows a wildcard address. */
#include "tests/support.h"
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>

/* ---- The resolver's stand-in. A host is a list of numeric addresses, joined by "+". Each may have
 * a port of its own after a "/". ---- */

static atomic_int questions;     /* those that might have blocked */
static sem_t slow_answers;       /* "slow" waits for this */
static atomic_int unfreed_lists; /* from getaddrinfo */

typedef struct entry {
    struct addrinfo info;
    union {
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    };
} entry;

static struct addrinfo *new_entry(char *host, long port) {
    char *own_port = strchr(host, '/');
    if (own_port) *own_port = '\0';
    uint16_t number = htons((uint16_t)(own_port ? strtol(own_port + 1, NULL, 10) : port));
    entry *made = calloc(1, sizeof *made);
    made->info.ai_addr = (struct sockaddr *)&made->ipv6;
    if (strchr(host, ':')) {
        made->ipv6 = (struct sockaddr_in6){AF_INET6, number};
        made->info.ai_addrlen = sizeof made->ipv6;
        if (inet_pton(AF_INET6, host, &made->ipv6.sin6_addr) == 1) return &made->info;
    } else {
        made->ipv4 = (struct sockaddr_in){AF_INET, number};
        made->info.ai_addrlen = sizeof made->ipv4;
        if (inet_pton(AF_INET, host, &made->ipv4.sin_addr) == 1) return &made->info;
    }
    free(made);
    return NULL;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility push(default)
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **list) {
    char *end, hosts[256];
    long port = strtol(service, &end, 10);
    if (hints->ai_flags & AI_NUMERICHOST) {
        if (*end || strpbrk(host, "+/")) return EAI_NONAME;
    } else {
        questions++;
        if (strcmp(service, "http") == 0) port = 80;
        if (*end && port != 80) return EAI_SERVICE;
        if (strcmp(host, "unanswered") == 0) return EAI_AGAIN;
        if (strcmp(host, "slow") == 0)
            while (sem_wait(&slow_answers) != 0) continue;
        if (strcmp(host, "slow") == 0 || strcmp(host, "quick") == 0) host = "127.0.0.1";
    }
    snprintf(hosts, sizeof hosts, "%s", host);
    *list = NULL;
    for (char *rest = hosts, *each; (each = strsep(&rest, "+")); list = &(*list)->ai_next)
        if (!(*list = new_entry(each, port))) return EAI_NONAME;
    unfreed_lists++;
    return 0;
}

void freeaddrinfo(struct addrinfo *list) {
    for (struct addrinfo *next; list; list = next) {
        next = list->ai_next;
        free(list);
    }
    unfreed_lists--;
}

static int wildcard_family; /* of the latest wildcard address that was bound */
static bool lacks_ipv6;

#ifdef __GLIBC__
#define any_sockaddr __CONST_SOCKADDR_ARG /* a union of pointers */
#else
#define any_sockaddr const struct sockaddr *
#endif

/* ::ffff:127.0.0.1 can be bound only by a socket that takes both IPv4 and IPv6. */
int bind(int descriptor, any_sockaddr given, socklen_t size) {
    struct sockaddr_storage address = {0};
    memcpy(&address, *(const void *const *)&given, size);
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    memcpy(&ipv4, &address, sizeof ipv4);
    memcpy(&ipv6, &address, sizeof ipv6);
    if (address.ss_family == AF_INET6 && lacks_ipv6) return errno = EADDRNOTAVAIL, -1;
    if (address.ss_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&ipv6.sin6_addr)) {
        wildcard_family = AF_INET6;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &ipv6.sin6_addr);
        memcpy(&address, &ipv6, sizeof ipv6);
    } else if (address.ss_family == AF_INET && ipv4.sin_addr.s_addr == INADDR_ANY) {
        wildcard_family = AF_INET;
        ipv4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        memcpy(&address, &ipv4, sizeof ipv4);
    }
    return (int)syscall(SYS_bind, descriptor, &address, size);
}

static pthread_barrier_t *_Atomic finish_line; /* if set, two attempts succeed together */

static void await_other(void *barrier) { pthread_barrier_wait(barrier); }

/* An attempt's last step is to read SO_ERROR. */
int getsockopt(int descriptor, int level, int option, void *value, socklen_t *size) {
    if (level == SOL_SOCKET && option == SO_ERROR && finish_line)
        weft_blocking(await_other, finish_line);
    return (int)syscall(SYS_getsockopt, descriptor, level, option, value, size);
}
#pragma GCC visibility pop
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* ---- Helpers. ---- */

typedef struct server {
    int descriptor;
    weft_address address;
    char port[8];
} server;

static server describe(int descriptor) {
    server made = {descriptor};
    assert_ok(weft_local_address(descriptor, &made.address));
    snprintf(made.port, sizeof made.port, "%u", weft_address_port(&made.address));
    return made;
}

static server listen_on(weft_network network, const char *host) {
    int descriptor;
    assert_ok(weft_listen(&descriptor, network, host, NULL));
    return describe(descriptor);
}

/* A port that is taken, but on which nothing listens. */
static server refusing(void) {
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(bind(descriptor, (struct sockaddr *)&address, sizeof address), 0);
    return describe(descriptor);
}

/* A listener whose queue is full, so that the kernel drops further attempts without an answer. */
static server silent(void) {
    server made = listen_on(WEFT_TCP, "127.0.0.1");
    int filler;
    assert_int_equal(listen(made.descriptor, 0), 0);
    assert_ok(weft_dial(&filler, WEFT_TCP, "127.0.0.1", made.port));
    assert_ok(weft_poll(made.descriptor, WEFT_READABLE, NULL));
    assert_ok(weft_close(filler));
    return made;
}

static const char *both(const server *first, const server *second) {
    static char hosts[64];
    snprintf(hosts, sizeof hosts, "127.0.0.1/%s+127.0.0.1/%s", first->port, second->port);
    return hosts;
}

static int count_sockets(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){4}) == 0;
    return count;
}

static bool has_ipv6(void) {
    int descriptor;
    return weft_listen(&descriptor, WEFT_TCP, "::1", NULL) == 0 && weft_close(descriptor) == 0;
}

static void assert_text(const weft_address *address, const char *start, const char *port) {
    char text[WEFT_ADDRESS_TEXT_SIZE], expected[WEFT_ADDRESS_TEXT_SIZE];
    snprintf(expected, sizeof expected, "%s%s", start, port);
    assert_non_null(weft_address_text(text, sizeof text, address));
    assert_string_equal(text, expected);
}

/* Accepts the client's connection, checks both ends, and closes them with the server's first. */
static void assert_connected(const server *listener, int client) {
    int connection;
    weft_address ends[2];
    assert_ok(weft_accept(&connection, listener->descriptor));
    assert_ok(weft_peer_address(client, &ends[0]));
    assert_memory_equal(&ends[0], &listener->address, sizeof *ends);
    assert_ok(weft_local_address(client, &ends[0]));
    assert_ok(weft_peer_address(connection, &ends[1]));
    assert_memory_equal(&ends[0], &ends[1], sizeof *ends);
    for (int end = 0; end < 2; end++) {
        int descriptor = end ? client : connection, no_delay = 1;
        assert_int_equal(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
        assert_false(fcntl(descriptor, F_GETFL) & O_NONBLOCK);
        if (weft_address_port(&ends[0]))
            getsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &no_delay, &(socklen_t){4});
        assert_true(no_delay);
        assert_ok(weft_close(descriptor));
    }
}

static intptr_t finish(weft_task *task) {
    void *result;
    assert_ok(weft_wait(task, &result));
    return (intptr_t)result;
}

/* ---- Streams. ---- */

static void numbers_need_no_resolver(void **state) {
    (void)state;
    static const char *const hosts[][3] = {{"127.0.0.1", "127.0.0.1", "127.0.0.1:"},
                                           {"::1", "[::1]", "[::1]:"}};
    int asked = questions, client, second;
    for (int index = 0; index < 1 + has_ipv6(); index++) {
        server own = listen_on(WEFT_TCP, hosts[index][0]);
        char text[WEFT_ADDRESS_TEXT_SIZE];
        assert_text(&own.address, hosts[index][2], own.port);
        assert_string_equal(weft_address_host(text, sizeof text, &own.address), hosts[index][0]);
        assert_int_equal(fcntl(own.descriptor, F_GETFD), FD_CLOEXEC);
        assert_fails(weft_accept_until(&client, own.descriptor, 0), WEFT_ETIMEDOUT, "deadline");
        assert_ok(weft_dial(&client, WEFT_TCP, hosts[index][1], own.port));
        assert_connected(&own, client);

        assert_fails(weft_listen(&second, WEFT_TCP, hosts[index][0], own.port),
                     WEFT_ERRNO(EADDRINUSE), weft_address_text(text, sizeof text, &own.address));
        assert_int_equal(second, -1);
        assert_ok(weft_close(own.descriptor));
        /* The closed connection still lingers on the port. */
        assert_ok(weft_listen(&second, WEFT_TCP, hosts[index][0], own.port));
        assert_ok(weft_close(second));
    }
    assert_int_equal(questions, asked);
}

static void no_host_means_every_interface(void **state) {
    (void)state;
    for (int round = !has_ipv6(); round < 2; round++) {
        lacks_ipv6 = round;
        server own = listen_on(WEFT_TCP, round ? "" : NULL);
        lacks_ipv6 = false;
        assert_int_equal(wildcard_family, round ? AF_INET : AF_INET6);
        int client;
        assert_ok(weft_dial(&client, WEFT_TCP, "127.0.0.1", own.port));
        assert_connected(&own, client);
        assert_ok(weft_close(own.descriptor));
    }
}

static void a_second_server_does_not_move_to_another_address(void **state) {
    (void)state;
    server own = listen_on(WEFT_TCP, "::1+127.0.0.1");
    int second;
    assert_text(&own.address, "127.0.0.1:", own.port);
    assert_fails(weft_listen(&second, WEFT_TCP, "::1+127.0.0.1", own.port), WEFT_ERRNO(EADDRINUSE),
                 "cannot listen on");
    assert_ok(weft_close(own.descriptor));
}

static void *dial_host(void *host) {
    int descriptor;
    return as_pointer(weft_dial(&descriptor, WEFT_TCP, host, NULL));
}

static void dialing_passes_addresses_that_refuse_or_are_silent(void **state) {
    (void)state;
    server good = listen_on(WEFT_TCP, "127.0.0.1"), closed = refusing(), full = silent();
    server also_closed = refusing(), also_full = silent();
    int sockets = count_sockets(), client;
    weft_fail(WEFT_EIO, "earlier");
    assert_ok(weft_dial(&client, WEFT_TCP, both(&closed, &good), NULL));
    assert_connected(&good, client);
    assert_ok(weft_dial(&client, WEFT_TCP, both(&full, &good), NULL));
    assert_connected(&good, client);
    assert_string_equal(weft_last_error(), "earlier");

    assert_fails(weft_dial(&client, WEFT_TCP, both(&closed, &also_closed), NULL),
                 WEFT_ERRNO(ECONNREFUSED), "cannot connect to \"127.0.0.1/");
    assert_int_equal(client, -1);
    assert_fails(weft_dial(&client, WEFT_TCP, "127.0.0.1", closed.port), WEFT_ERRNO(ECONNREFUSED),
                 closed.port);
    assert_fails(weft_dial_until(&client, WEFT_TCP, both(&full, &also_full), NULL,
                                 weft_now() + 10 * MILLISECOND),
                 WEFT_ETIMEDOUT, "deadline");
    assert_fails(
        weft_dial_until(&client, WEFT_TCP, "127.0.0.1", full.port, weft_now() + MILLISECOND),
        WEFT_ETIMEDOUT, "deadline");

    weft_task *task;
    assert_ok(weft_spawn(&task, dial_host, (void *)both(&full, &also_full)));
    while (count_sockets() == sockets) weft_yield();
    weft_cancel(task);
    assert_int_equal(finish(task), WEFT_ECANCELED);
    assert_int_equal(count_sockets(), sockets);
    const server *all[] = {&good, &closed, &full, &also_closed, &also_full};
    for (int index = 0; index < 5; index++) assert_ok(weft_close(all[index]->descriptor));
}

/* A near deadline shortens the head start, so both attempts may connect, or one as time runs out.
 */
static void a_race_leaves_only_its_winner(void **state) {
    (void)state;
    server first = listen_on(WEFT_TCP, "127.0.0.1"), second = listen_on(WEFT_TCP, "127.0.0.1");
    int sockets = count_sockets();
    for (uint64_t patience = 10000, wins = 0; wins < 30;) {
        int client, error = weft_dial_until(&client, WEFT_TCP, both(&first, &second), NULL,
                                            weft_now() + patience);
        assert_int_equal(error, client < 0 ? WEFT_ETIMEDOUT : 0);
        assert_int_equal(count_sockets(), sockets + !error);
        if (!error) assert_ok(weft_close(client));
        wins += !error;
        patience = error ? patience * 5 / 4 : patience * 3 / 4 + 100;
    }
    assert_false(weft_close(first.descriptor) || weft_close(second.descriptor));
}

static void a_second_connection_is_closed(void **state) {
    (void)state;
    server first = listen_on(WEFT_TCP, "127.0.0.1"), second = listen_on(WEFT_TCP, "127.0.0.1");
    int sockets = count_sockets(), client;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    finish_line = &barrier;
    assert_ok(weft_dial(&client, WEFT_TCP, both(&first, &second), NULL));
    finish_line = NULL;
    assert_int_equal(count_sockets(), sockets + 1);
    assert_false(weft_close(client) || weft_close(first.descriptor) ||
                 weft_close(second.descriptor));
}

static void paths_are_addresses_too(void **state) {
    (void)state;
    char path[200];
    int client;
    for (int is_abstract = 0; is_abstract < 2; is_abstract++) {
        snprintf(path, sizeof path, "%s/tmp/weft-socket-%d", is_abstract ? "@" : "", getpid());
        server own = listen_on(WEFT_UNIX, path);
        assert_text(&own.address, path, "");
        assert_ok(weft_dial(&client, WEFT_UNIX, path, NULL));
        weft_address unnamed;
        assert_ok(weft_local_address(client, &unnamed));
        assert_text(&unnamed, "", "");
        assert_connected(&own, client);
        assert_ok(weft_close(own.descriptor));
        if (!is_abstract) assert_int_equal(unlink(path), 0);
    }
    assert_fails(weft_dial(&client, WEFT_UNIX, path + 1, NULL), WEFT_ERRNO(ENOENT), path + 1);
    memset(path, 'x', sizeof path - 1);
    path[sizeof path - 1] = '\0';
    assert_fails(weft_listen(&client, WEFT_UNIX, path, NULL), WEFT_ERRNO(ENAMETOOLONG), "too long");
}

/* ---- Names. ---- */

static void names_give_each_address_once(void **state) {
    (void)state;
    weft_address found[3];
    size_t count;
    assert_ok(weft_resolve("::1+127.0.0.1+::1+127.0.0.1", "http", found, 3, &count));
    assert_int_equal(count, 2);
    assert_text(&found[0], "[::1]:", "80");
    assert_text(&found[1], "127.0.0.1:", "80");
    assert_ok(weft_resolve("127.0.0.2+127.0.0.3", "65535", found, 1, &count));
    assert_int_equal(count, 1);
    assert_text(&found[0], "127.0.0.2:", "65535");

    assert_fails(weft_resolve("missing", "80", found, 3, &count), WEFT_ENONAME, "\"missing:80\"");
    assert_int_equal(count, 0);
    assert_fails(weft_resolve("quick", "none", found, 3, &count), WEFT_ENONAME, "no such service");
    assert_fails(weft_resolve("unanswered", NULL, found, 3, &count), WEFT_EIO,
                 gai_strerror(EAI_AGAIN));
}

static void *resolve(void *host) {
    return as_pointer(weft_resolve(host, NULL, &(weft_address){0}, 1, &(size_t){0}));
}

/* More look-ups are slow than there are threads for them. */
static void slow_look_ups_can_be_left(void **state) {
    (void)state;
    enum { THREADS = 256, TASKS = THREADS + 8 };
    weft_task *tasks[TASKS];
    int asked = questions;
    for (int index = 0; index < TASKS; index++) {
        assert_ok(weft_spawn(&tasks[index], resolve, "slow"));
        if (index != 8) continue;
        while (questions < asked + 9) weft_yield();
        assert_null(resolve("quick"));
        asked++;
    }
    while (questions < asked + THREADS) weft_yield();
    assert_fails(weft_dial_until(&(int){0}, WEFT_TCP, "slow", "80", weft_now() + MILLISECOND),
                 WEFT_ETIMEDOUT, "\"slow:80\": the deadline");
    for (int index = 0; index < TASKS; index++) weft_cancel(tasks[index]);
    for (int index = 0; index < TASKS; index++)
        assert_int_equal(finish(tasks[index]), WEFT_ECANCELED);
    assert_int_equal(questions, asked + THREADS);
    assert_ok(weft_shutdown());

    assert_ok(weft_spawn(&tasks[0], resolve, "quick"));
    for (int index = 0; index < THREADS; index++) sem_post(&slow_answers);
    assert_int_equal(finish(tasks[0]), 0);
    for (int left = 1; left || unfreed_lists; weft_yield()) sem_getvalue(&slow_answers, &left);
}

/* AddressSanitizer sees a record that is freed twice or never. */
static void an_answer_may_come_at_the_deadline(void **state) {
    (void)state;
    for (uint64_t patience = 1000, answers = 0; answers < 50;) {
        weft_address found = {0};
        int error =
            weft_resolve_until("quick", "1", &found, 1, &(size_t){0}, weft_now() + patience);
        if (error) assert_int_equal(error, WEFT_ETIMEDOUT);
        assert_int_equal(weft_address_port(&found), !error);
        answers += !error;
        patience = error ? patience * 5 / 4 : patience * 3 / 4 + 100;
    }
}

/* ---- Datagrams. ---- */

static void *reply(void *descriptor) {
    char data[8];
    size_t count;
    weft_address from;
    int own = (int)(intptr_t)descriptor;
    int error = weft_receive_from(own, data, sizeof data, &count, NULL, &from);
    return as_pointer(error ? error : weft_send_to(own, data, count, &from));
}

static void datagrams_keep_their_bounds(void **state) {
    (void)state;
    static const char *const hosts[][2] = {
        {"127.0.0.1", "127.0.0.1"}, {NULL, "127.0.0.1"}, {"::1", "::1"}};
    for (int index = 0; index < 2 + has_ipv6(); index++) {
        server own = listen_on(WEFT_UDP, hosts[index][0]),
               peer = listen_on(WEFT_UDP, hosts[index][1]);
        static char data[1 << 16];
        static const size_t sizes[] = {0, 4, 5, 1};
        size_t count;
        bool truncated;
        weft_address from;
        for (int each = 0; each < 4; each++) {
            assert_ok(weft_send_to(peer.descriptor, "abcde", sizes[each], &own.address));
            assert_ok(weft_receive_from(own.descriptor, data, 4, &count, &truncated, &from));
            assert_int_equal(count, sizes[each] < 4 ? sizes[each] : 4);
            assert_int_equal(truncated, sizes[each] > 4);
            assert_memory_equal(&from, &peer.address, sizeof from);
        }
        assert_fails(weft_receive_from_until(own.descriptor, data, 4, &count, NULL, NULL, 0),
                     WEFT_ETIMEDOUT, "deadline");
        assert_fails(weft_send_to(peer.descriptor, data, sizeof data, &own.address),
                     WEFT_ERRNO(EMSGSIZE), strerror(EMSGSIZE));
        int client;
        assert_fails(weft_listen(&client, WEFT_UDP, hosts[index][1], peer.port),
                     WEFT_ERRNO(EADDRINUSE), "in use");

        weft_task *task;
        assert_ok(weft_spawn(&task, reply, as_pointer(own.descriptor)));
        assert_ok(weft_dial(&client, WEFT_UDP, hosts[index][1], own.port));
        assert_ok(weft_write(client, "ping", 4, NULL));
        assert_ok(weft_read(client, data, sizeof data, &count));
        assert_int_equal(count, 4);
        assert_memory_equal(data, "ping", 4);
        assert_int_equal(finish(task), 0);
        assert_ok(weft_spawn(&task, reply, as_pointer(own.descriptor)));
        weft_cancel(task);
        assert_int_equal(finish(task), WEFT_ECANCELED);
        assert_false(weft_close(client) || weft_close(own.descriptor) ||
                     weft_close(peer.descriptor));
    }
}

static void *receive_one(void *descriptor) {
    return as_pointer(weft_receive_from(*(int *)descriptor, NULL, 0, &(size_t){0}, NULL, NULL));
}

static void sending_waits_for_room_in_a_local_queue(void **state) {
    (void)state;
    int sender = socket(AF_UNIX, SOCK_DGRAM, 0), receiver = socket(AF_UNIX, SOCK_DGRAM, 0), error;
    struct sockaddr any_name = {AF_UNIX};
    assert_int_equal(bind(receiver, &any_name, sizeof any_name.sa_family), 0);
    server own = describe(receiver);
    do error = weft_send_to_until(sender, "x", 1, &own.address, 0);
    while (!error);
    assert_int_equal(error, WEFT_ETIMEDOUT);
    weft_task *task;
    assert_ok(weft_spawn(&task, receive_one, &receiver));
    assert_ok(weft_send_to(sender, "x", 1, &own.address));
    assert_int_equal(finish(task), 0);
    assert_false(weft_close(sender) || weft_close(receiver));
}

static void mistakes_are_named(void **state) {
    (void)state;
    int descriptor;
    char text[300] = "";
    assert_fails(weft_dial(&descriptor, WEFT_TCP, "::1", "65536"), WEFT_EINVAL, "0 to 65535");
    assert_fails(weft_listen(&descriptor, WEFT_TCP, "::1", "-1"), WEFT_EINVAL, "0 to 65535");
    assert_fails(weft_dial(&descriptor, WEFT_TCP, NULL, "80"), WEFT_EINVAL, "no host");
    assert_fails(weft_dial(&descriptor, 0, "::1", "80"), WEFT_EINVAL, "WEFT_TCP");
    assert_fails(weft_dial(NULL, WEFT_TCP, "::1", "80"), WEFT_EINVAL, "no place");
    assert_fails(weft_listen(&descriptor, WEFT_UNIX, NULL, NULL), WEFT_EINVAL, "takes a path");
    assert_fails(weft_dial(&descriptor, WEFT_TCP, memset(text, 'x', 299), "80"), WEFT_EINVAL,
                 "too long");
    assert_fails(weft_resolve("::1", NULL, NULL, 0, &(size_t){0}), WEFT_EINVAL, "needs a place");
    assert_fails(weft_send_to(0, "", 0, NULL), WEFT_EINVAL, "no address");

    server own = listen_on(WEFT_TCP, "127.0.0.1");
    assert_null(weft_address_host(text, strlen("127.0.0.1"), &own.address));
    assert_non_null(strstr(weft_last_error(), "needs 10 bytes"));
    assert_null(weft_address_text(text, sizeof text, &(weft_address){.size = 1000}));
    assert_fails(weft_peer_address(own.descriptor, &own.address), WEFT_ERRNO(ENOTCONN), "peer");
    assert_ok(weft_close(own.descriptor));

    int idle = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_fails(weft_accept(&descriptor, idle), WEFT_EINVAL, "not listening");
    assert_ok(weft_close(idle));
}

int main(void) {
    sem_init(&slow_answers, false, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_need_no_resolver),
        cmocka_unit_test(no_host_means_every_interface),
        cmocka_unit_test(a_second_server_does_not_move_to_another_address),
        cmocka_unit_test(dialing_passes_addresses_that_refuse_or_are_silent),
        cmocka_unit_test(a_race_leaves_only_its_winner),
        cmocka_unit_test(paths_are_addresses_too),
        cmocka_unit_test(names_give_each_address_once),
        cmocka_unit_test(an_answer_may_come_at_the_deadline),
        cmocka_unit_test(datagrams_keep_their_bounds),
        cmocka_unit_test(sending_waits_for_room_in_a_local_queue),
        cmocka_unit_test(mistakes_are_named),
    };
    const struct CMUnitTest first[] = {cmocka_unit_test(a_second_connection_is_closed),
                                       cmocka_unit_test(slow_look_ups_can_be_left)};
    return cmocka_run_group_tests(first, NULL, NULL) || run_at_each_thread_count(tests);
}
