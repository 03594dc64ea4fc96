/* Sockets on Windows. They stay on the loopback interface. */
#include <winsock2.h>

#include "tests/support.h"

enum { CONNECTIONS = 300, ROUNDS = 10 };

static int listener;
static char port[8];

static void listen_on(int *descriptor, weft_network network, const char *host,
                      weft_address *address) {
    assert_ok(weft_listen(descriptor, network, host, NULL));
    assert_ok(weft_local_address(*descriptor, address));
    snprintf(port, sizeof port, "%u", weft_address_port(address));
}

static int echo(void *arg) {
    int connection = (int)(intptr_t)arg;
    char data[64];
    size_t count;
    while (weft_read(connection, data, sizeof data, &count) == 0 && count > 0)
        weft_write(connection, data, count, NULL);
    return weft_close(connection);
}

static int serve(void *group) {
    int connection, error = 0;
    for (int count = 0; count < CONNECTIONS && !error; count++) {
        error = weft_accept(&connection, listener);
        if (!error) error = weft_group_spawn(group, echo, as_pointer(connection));
    }
    return error;
}

static int converse(void *number) {
    int client, error = weft_dial(&client, WEFT_TCP, "localhost", port);
    for (intptr_t round = 0; round < ROUNDS && !error; round++) {
        char sent = (char)((intptr_t)number + round), found = 0;
        error = weft_write(client, &sent, 1, NULL);
        if (!error) error = weft_read(client, &found, 1, &(size_t){0});
        if (!error && found != sent) error = weft_fail(WEFT_EIO, "a wrong echo");
    }
    return error ? error : weft_close(client);
}

static void many_connections_echo_at_once(void **state) {
    (void)state;
    listen_on(&listener, WEFT_TCP, "127.0.0.1", &(weft_address){0});
    weft_group *group;
    assert_ok(weft_group_new(&group));
    assert_ok(weft_group_spawn(group, serve, group));
    for (int number = 0; number < CONNECTIONS; number++)
        assert_ok(weft_group_spawn(group, converse, as_pointer(number)));
    assert_ok(weft_group_wait(group));
    weft_group_free(group);
    assert_ok(weft_close(listener));
    assert_ok(weft_shutdown());
}

static void failures_have_their_errno(void **state) {
    (void)state;
    int other;
    listen_on(&listener, WEFT_TCP, "127.0.0.1", &(weft_address){0});
    assert_fails(weft_listen(&other, WEFT_TCP, "127.0.0.1", port), WEFT_ERRNO(EADDRINUSE),
                 "in use");
    assert_int_equal(weft_accept_until(&other, listener, weft_now() + MILLISECOND), WEFT_ETIMEDOUT);
    assert_ok(weft_close(listener));
    assert_fails(weft_dial(&other, WEFT_TCP, "127.0.0.1", port), WEFT_ERRNO(ECONNREFUSED),
                 "refused");
    assert_int_equal(weft_read(listener, &(char){0}, 1, &(size_t){0}), WEFT_ERRNO(EBADF));
    assert_int_equal(weft_local_address(STDERR_FILENO, &(weft_address){0}), WEFT_ERRNO(ENOTSOCK));
    assert_fails(weft_dial(&other, WEFT_TCP, "127.0.0.1", "no-such-service"), WEFT_ENONAME,
                 "no such");
}

static int ends[2];

static void *read_one(void *unused) {
    (void)unused;
    return as_pointer(weft_read(ends[0], &(char){0}, 1, &(size_t){0}));
}

static void *flood(void *unused) {
    static const char zeros[1 << 20];
    int error = 0;
    while (!error) error = weft_write(ends[0], zeros, sizeof zeros, NULL);
    return error == WEFT_ECLOSED || error == WEFT_ERRNO(EBADF) ? unused : "another error";
}

/* Each direction has a request of its own, and the answer to one must not end the other. */
static void a_reader_and_a_writer_wait_on_one_socket(void **state) {
    (void)state;
    assert_int_equal(socket_pair(ends), 0);
    weft_task *reader, *writer;
    void *result;
    assert_ok(weft_spawn(&reader, read_one, NULL));
    assert_ok(weft_spawn(&writer, flood, NULL));
    static char data[1 << 16];
    size_t count;
    for (size_t have = 0; have < 16 << 20; have += count)
        assert_ok(weft_read(ends[1], data, sizeof data, &count));
    assert_ok(weft_write(ends[1], "x", 1, NULL));
    assert_ok(weft_wait(reader, &result));
    assert_null(result);
    assert_ok(weft_close(ends[0]));
    assert_ok(weft_wait(writer, &result));
    assert_null(result);
    assert_ok(weft_close(ends[1]));
}

static void a_socket_of_the_hosts_has_a_descriptor(void **state) {
    (void)state;
    weft_address address;
    listen_on(&listener, WEFT_TCP, "127.0.0.1", &address);
    SOCKET own = socket(AF_INET, SOCK_STREAM, 0);
    int client = weft_descriptor_of_socket(own), connection;
    assert_true(weft_socket_of_descriptor(client) == own);
    assert_ok(weft_connect(client, address.sockaddr, address.size));
    assert_ok(weft_accept(&connection, listener));
    assert_int_equal(closesocket(own), 0);
    unsigned ready;
    assert_ok(weft_poll(connection, WEFT_READABLE, &ready));
    assert_true(ready & WEFT_READABLE);
    assert_ok(weft_close(connection));
    assert_ok(weft_close(listener));
}

static SOCKET copy_of(int descriptor) {
    HANDLE process = GetCurrentProcess(), copy;
    assert_true(DuplicateHandle(process, (HANDLE)weft_socket_of_descriptor(descriptor), process,
                                &copy, 0, false, DUPLICATE_SAME_ACCESS));
    return (SOCKET)copy;
}

static void *read_byte(void *descriptor) {
    return as_pointer(weft_read((int)(intptr_t)descriptor, &(char){0}, 1, &(size_t){0}));
}

/* A copy keeps the first socket open, as a child's would. The second gets the first one's handle.
 */
static void an_unanswered_wait_does_not_outlive_its_descriptor(void **state) {
    (void)state;
    int clients[2], connections[2];
    listen_on(&listener, WEFT_TCP, "127.0.0.1", &(weft_address){0});
    for (int index = 0; index < 2; index++) {
        assert_ok(weft_dial(&clients[index], WEFT_TCP, "127.0.0.1", port));
        assert_ok(weft_accept(&connections[index], listener));
    }
    assert_int_equal(
        weft_read_until(connections[0], &(char){0}, 1, &(size_t){0}, weft_now() + 20 * MILLISECOND),
        WEFT_ETIMEDOUT);
    SOCKET kept = copy_of(connections[0]);
    assert_ok(weft_close(connections[0]));
    int reused = weft_descriptor_of_socket(copy_of(connections[1]));
    weft_task *reader;
    void *result;
    assert_ok(weft_spawn(&reader, read_byte, as_pointer(reused)));
    assert_int_equal(weft_wait_until(reader, NULL, weft_now() + 20 * MILLISECOND), WEFT_ETIMEDOUT);
    assert_ok(weft_write(clients[1], "x", 1, NULL));
    assert_ok(weft_wait(reader, &result));
    assert_null(result);
    CloseHandle((HANDLE)kept);
    CloseHandle((HANDLE)weft_socket_of_descriptor(reused));
    const int rest[] = {connections[1], clients[0], clients[1], listener};
    for (size_t index = 0; index < ARRAYSIZE(rest); index++) assert_ok(weft_close(rest[index]));
}

static void datagrams_keep_their_bounds(void **state) {
    (void)state;
    int first, second;
    weft_address first_address, second_address, from;
    listen_on(&first, WEFT_UDP, "127.0.0.1", &first_address);
    listen_on(&second, WEFT_UDP, "127.0.0.1", &second_address);
    assert_ok(weft_send_to(first, "abcdef", 6, &second_address));
    assert_ok(weft_send_to(first, "", 0, &second_address));
    char data[4], text[WEFT_ADDRESS_TEXT_SIZE];
    size_t count;
    bool truncated;
    assert_ok(weft_receive_from(second, data, sizeof data, &count, &truncated, &from));
    assert_true(truncated && count == sizeof data);
    assert_memory_equal(&from, &first_address, sizeof from);
    assert_string_equal(weft_address_host(text, sizeof text, &from), "127.0.0.1");
    assert_ok(weft_receive_from(second, data, sizeof data, &count, &truncated, NULL));
    assert_true(!truncated && count == 0);
    assert_ok(weft_close(first));
    assert_ok(weft_close(second));
    assert_ok(weft_shutdown());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_connections_echo_at_once),
        cmocka_unit_test(failures_have_their_errno),
        cmocka_unit_test(a_reader_and_a_writer_wait_on_one_socket),
        cmocka_unit_test(a_socket_of_the_hosts_has_a_descriptor),
        cmocka_unit_test(an_unanswered_wait_does_not_outlive_its_descriptor),
        cmocka_unit_test(datagrams_keep_their_bounds),
    };
    return run_at_each_thread_count(tests);
}
