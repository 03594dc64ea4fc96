/* Pipes, sockets and terminals, and waiting for them. */
#include "tests/dump/text.h"
#include "tests/support.h"
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <termios.h>

enum { PIPE, SOCKETS, NAMED_PIPE, TERMINAL, KINDS, CROWD = 12, LARGE = 1 << 20 };

/* ends[0] is read and ends[1] is written. Both block. */
static void make_ends(int kind, int ends[2]) {
    if (kind == PIPE) assert_int_equal(pipe(ends), 0);
    if (kind == SOCKETS) assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    if (kind == NAMED_PIPE) {
        char path[64];
        snprintf(path, sizeof path, "/tmp/weft-pipe-%d", getpid());
        assert_int_equal(mkfifo(path, 0600), 0);
        assert_ok(weft_open(&ends[0], path, O_RDONLY | O_NONBLOCK, 0));
        assert_ok(weft_open(&ends[1], path, O_WRONLY, 0));
        fcntl(ends[0], F_SETFL, 0);
        unlink(path);
    }
    if (kind == TERMINAL) {
        ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
        assert_int_equal(unlockpt(ends[0]), 0);
        assert_ok(weft_open(&ends[1], ptsname(ends[0]), O_RDWR | O_NOCTTY, 0));
        struct termios mode;
        tcgetattr(ends[1], &mode);
        cfmakeraw(&mode);
        tcsetattr(ends[1], TCSANOW, &mode);
    }
}

static void close_ends(const int ends[2]) {
    for (int end = 0; end < 2; end++) {
        assert_false(fcntl(ends[end], F_GETFL) & O_NONBLOCK);
        assert_ok(weft_close(ends[end]));
    }
}

static weft_task *start(void *(*fn)(void *), int descriptor) {
    weft_task *task;
    assert_ok(weft_spawn(&task, fn, as_pointer(descriptor)));
    return task;
}

static intptr_t finish(weft_task *task) {
    void *result;
    assert_ok(weft_wait(task, &result));
    return (intptr_t)result;
}

/* Returns once that many tasks are suspended on descriptors. */
static void await_waiters(int wanted) {
    for (int found = 0; found < wanted; weft_yield()) {
        found = 0;
        for (char *rest = dump_text(), *line; (line = strsep(&rest, "\n"));)
            if (strstr(line, ": waiting for") && strstr(line, "descriptor"))
                found += strncmp(line, "and ", 4) == 0 ? (int)strtol(line + 4, NULL, 10) : 1;
    }
}

static char sent[LARGE], received[LARGE];

static void *write_large(void *descriptor) {
    return as_pointer(weft_write((int)(intptr_t)descriptor, sent, LARGE, NULL));
}

static void *read_large(void *descriptor) {
    int error = 0;
    for (size_t have = 0, count; !error && have < LARGE; have += count)
        error = weft_read((int)(intptr_t)descriptor, received + have, LARGE - have, &count);
    return as_pointer(error);
}

static void *read_byte(void *descriptor) {
    char byte;
    size_t count;
    int error = weft_read((int)(intptr_t)descriptor, &byte, 1, &count);
    return as_pointer(error ? error : count ? byte : 0);
}

static void *poll_for(void *descriptor, unsigned events) {
    unsigned ready;
    int error = weft_poll((int)(intptr_t)descriptor, events, &ready);
    return as_pointer(error ? error : (int)ready);
}

static void *poll_readable(void *descriptor) { return poll_for(descriptor, WEFT_READABLE); }
static void *poll_writable(void *descriptor) { return poll_for(descriptor, WEFT_WRITABLE); }

static size_t fill(int descriptor) {
    size_t count;
    assert_fails(weft_write_until(descriptor, sent, LARGE, &count, 0), WEFT_ETIMEDOUT, "deadline");
    assert_in_range(count, 1, LARGE - 1);
    return count;
}

static void drain(int descriptor, size_t size) {
    for (size_t count; size > 0; size -= count)
        assert_ok(weft_read(descriptor, received, size, &count));
}

static void more_than_fits_arrives_in_order(void **state) {
    (void)state;
    for (int at = 0; at < LARGE; at++) sent[at] = (char)(at % 251);
    for (int kind = 0, ends[2]; kind < KINDS; kind++) {
        make_ends(kind, ends);
        memset(received, 0, LARGE);
        weft_task *reader = start(read_large, ends[0]), *writer = start(write_large, ends[1]);
        assert_int_equal(finish(writer), 0);
        assert_int_equal(finish(reader), 0);
        assert_memory_equal(sent, received, LARGE);
        close_ends(ends);
    }
}

enum { PIECES = 5000 };
static weft_piece pieces[PIECES];

/* Cuts `sent` into small pieces, a few large ones, and more empty ones in a row than a system call
 * takes. The last piece is empty too. */
static void cut_into_pieces(void) {
    for (int at = 0; at < LARGE; at++) sent[at] = (char)(at % 251);
    size_t at = 0;
    for (size_t index = 0; index < PIECES - 1; index++) {
        size_t size = index % 1000 == 999 ? 100000 : index % 37;
        if (index >= 2000 && index < 3100) size = 0;
        if (index == PIECES - 2) size = LARGE - at;
        pieces[index] = (weft_piece){size ? sent + at : NULL, size};
        at += size;
    }
}

static void *write_pieces(void *descriptor) {
    size_t count;
    int error = weft_writev((int)(intptr_t)descriptor, pieces, PIECES, &count);
    return as_pointer(error ? error : count != LARGE);
}

static void pieces_arrive_in_order(void **state) {
    (void)state;
    cut_into_pieces();
    for (int kind = 0, ends[2]; kind < KINDS; kind++) {
        make_ends(kind, ends);
        memset(received, 0, LARGE);
        weft_task *reader = start(read_large, ends[0]), *writer = start(write_pieces, ends[1]);
        assert_int_equal(finish(writer), 0);
        assert_int_equal(finish(reader), 0);
        assert_memory_equal(sent, received, LARGE);

        size_t count, got;
        assert_fails(weft_writev_until(ends[1], pieces, PIECES, &count, 0), WEFT_ETIMEDOUT,
                     "deadline");
        assert_in_range(count, 1, LARGE - 1);
        for (size_t have = 0; have < count; have += got)
            assert_ok(weft_read(ends[0], received + have, LARGE, &got));
        assert_memory_equal(sent, received, count);
        assert_int_equal(weft_read_until(ends[0], received, 1, &got, 0), WEFT_ETIMEDOUT);

        assert_ok(weft_close(ends[0]));
        assert_int_equal(weft_writev(ends[1], pieces, PIECES, NULL),
                         WEFT_ERRNO(kind == TERMINAL ? EIO : EPIPE));
        assert_ok(weft_close(ends[1]));
    }
    FILE *file = tmpfile();
    assert_null(write_pieces(as_pointer(fileno(file))));
    memset(received, 0, LARGE);
    assert_int_equal(pread(fileno(file), received, LARGE, 0), LARGE);
    assert_memory_equal(sent, received, LARGE);
    fclose(file);
}

static void pieces_make_one_datagram(void **state) {
    (void)state;
    int ends[2];
    size_t count;
    cut_into_pieces();
    assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends), 0);
    assert_fails(weft_writev(ends[1], pieces, PIECES, &count), WEFT_ERRNO(EMSGSIZE),
                 strerror(EMSGSIZE));
    assert_int_equal(count, 0);
    assert_ok(weft_writev(ends[1], (weft_piece[]){{"ab", 2}, {NULL, 0}, {"c", 1}}, 3, NULL));
    assert_ok(weft_writev(ends[1], NULL, 0, NULL));
    assert_int_equal(recv(ends[0], received, LARGE, MSG_DONTWAIT), 3);
    assert_memory_equal(received, "abc", 3);
    assert_int_equal(recv(ends[0], received, LARGE, MSG_DONTWAIT), 0);

    assert_fails(weft_writev(ends[1], NULL, 1, NULL), WEFT_EINVAL, "pieces are NULL");
    assert_fails(weft_writev(ends[1], (weft_piece[]){{"a", 1}, {NULL, 1}}, 2, NULL), WEFT_EINVAL,
                 "piece 1");
    assert_fails(weft_writev(ends[1], (weft_piece[]){{"a", 1}, {"b", SIZE_MAX}}, 2, NULL),
                 WEFT_EINVAL, "too large");
    close_ends(ends);
}

static void readers_share_the_bytes_and_the_rest_can_be_canceled(void **state) {
    (void)state;
    for (int kind = 0, ends[2]; kind < KINDS; kind++) {
        make_ends(kind, ends);
        weft_task *readers[CROWD];
        for (int index = 0; index < CROWD; index++) readers[index] = start(read_byte, ends[0]);
        await_waiters(CROWD);
        for (int index = 0; index < CROWD; index += 2) weft_cancel(readers[index]);
        for (int index = 0; index < CROWD; index += 2)
            assert_int_equal(finish(readers[index]), WEFT_ECANCELED);
        for (int index = 1; index < CROWD; index += 2) assert_ok(weft_write(ends[1], "x", 1, NULL));
        for (int index = 1; index < CROWD; index += 2)
            assert_int_equal(finish(readers[index]), 'x');
        size_t count;
        uint64_t deadline = weft_now() + MILLISECOND;
        assert_fails(weft_read_until(ends[0], received, 1, &count, deadline), WEFT_ETIMEDOUT,
                     "deadline");
        assert_true(weft_now() >= deadline);
        close_ends(ends);
    }
}

static void readers_and_writers_wait_on_one_socket(void **state) {
    (void)state;
    int ends[2];
    make_ends(SOCKETS, ends);
    size_t filled = fill(ends[0]);
    weft_task *tasks[CROWD];
    for (int index = 0; index < CROWD; index++)
        tasks[index] = start(index % 2 ? poll_writable : poll_readable, ends[0]);
    await_waiters(CROWD);
    assert_ok(weft_write(ends[1], "x", 1, NULL));
    for (int index = 0; index < CROWD; index += 2)
        assert_int_equal(finish(tasks[index]), WEFT_READABLE);
    assert_int_equal(weft_wait_until(tasks[1], NULL, 0), WEFT_ETIMEDOUT);
    drain(ends[1], filled);
    for (int index = 1; index < CROWD; index += 2)
        assert_int_equal(finish(tasks[index]), WEFT_WRITABLE);
    close_ends(ends);
}

static void a_hang_up_ends_waits_and_raises_no_signal(void **state) {
    (void)state;
    for (int kind = 0, ends[2]; kind < TERMINAL; kind++) {
        make_ends(kind, ends);
        weft_task *reader = start(read_byte, ends[0]), *poller = start(poll_readable, ends[0]);
        await_waiters(2);
        assert_ok(weft_close(ends[1]));
        assert_int_equal(finish(reader), 0);
        intptr_t ready = finish(poller);
        assert_true(ready > 0 && ready & WEFT_HUNG_UP);
        assert_ok(weft_close(ends[0]));

        make_ends(kind, ends);
        weft_task *writer = start(write_large, ends[1]);
        await_waiters(1);
        assert_ok(weft_close(ends[0]));
        assert_int_equal(finish(writer), WEFT_ERRNO(EPIPE));
        assert_fails(weft_print(ends[1], "x"), WEFT_ERRNO(EPIPE), "Broken pipe");
        assert_ok(weft_close(ends[1]));
    }
}

static void a_closed_descriptor_is_an_error(void **state) {
    (void)state;
    int ends[2], connection;
    size_t count;
    make_ends(PIPE, ends);
    assert_fails(weft_poll(ends[0], 0, NULL), WEFT_EINVAL, "events");
    assert_fails(weft_accept(&connection, ends[0]), WEFT_ERRNO(ENOTSOCK), "pipe:");
    assert_fails(weft_read(ends[1], received, 1, &count), WEFT_ERRNO(EBADF), "cannot read");
    weft_task *reader = start(read_byte, ends[0]), *poller = start(poll_readable, ends[0]);
    await_waiters(2);
    close_ends(ends);
    assert_int_equal(finish(reader), WEFT_ECLOSED);
    assert_int_equal(finish(poller), WEFT_ECLOSED);
    const int bad[] = {ends[0], -1, AT_FDCWD, INT32_MAX};
    for (int index = 0; index < 4; index++) {
        assert_fails(weft_poll(bad[index], WEFT_READABLE, NULL), WEFT_ERRNO(EBADF), "Bad file");
        assert_fails(weft_print(bad[index], "x"), WEFT_ERRNO(EBADF), "Bad file");
    }
}

static void a_number_can_be_reused_after_a_plain_close(void **state) {
    (void)state;
    int old[2], new[2];
    make_ends(PIPE, old);
    int copy = dup(old[0]);
    assert_int_equal(weft_poll_until(old[0], WEFT_READABLE, NULL, weft_now() + MILLISECOND),
                     WEFT_ETIMEDOUT);
    close(old[0]);
    make_ends(PIPE, new);
    assert_int_equal(new[0], old[0]);
    weft_task *poller = start(poll_readable, new[0]);
    await_waiters(1);
    assert_ok(weft_write(old[1], "x", 1, NULL));
    assert_int_equal(weft_wait_until(poller, NULL, weft_now() + 5 * MILLISECOND), WEFT_ETIMEDOUT);
    assert_ok(weft_write(new[1], "x", 1, NULL));
    assert_int_equal(finish(poller), WEFT_READABLE);
    close_ends(new);
    close_ends((int[]){copy, old[1]});
}

static void *print_large(void *descriptor) {
    return as_pointer(weft_print((int)(intptr_t)descriptor, "%*s", LARGE - 1, "end"));
}

static void a_line_that_has_begun_is_finished(void **state) {
    (void)state;
    int ends[2];
    make_ends(PIPE, ends);
    int copy = dup(ends[1]);
    weft_task *printer = start(print_large, ends[1]);
    await_waiters(1);
    weft_cancel(printer);
    assert_int_equal(weft_print_until(copy, weft_now() + MILLISECOND, "x"), WEFT_ETIMEDOUT);
    assert_null(read_large(as_pointer(ends[0])));
    assert_memory_equal(received + LARGE - 5, " end\n", 5);
    assert_int_equal(finish(printer), 0);
    close(copy);
    close_ends(ends);
}

/* Every master is the same file, /dev/ptmx. */
static void a_full_terminal_holds_up_no_other(void **state) {
    (void)state;
    int full[2], idle[2];
    make_ends(TERMINAL, full);
    make_ends(TERMINAL, idle);
    assert_int_equal(fcntl(full[0], F_SETFL, O_NONBLOCK), 0);
    weft_task *printer = start(print_large, full[0]);
    await_waiters(1);
    assert_ok(weft_print_until(idle[0], weft_now() + 20000 * MILLISECOND, "x"));
    assert_null(read_large(as_pointer(full[1])));
    assert_int_equal(finish(printer), 0);
    assert_int_equal(fcntl(full[0], F_SETFL, 0), 0);
    close_ends(full);
    close_ends(idle);
}

/* Odd sizes leave the terminal with some room, but less than the next write needs. */
static void a_write_to_a_full_terminal_keeps_its_deadline(void **state) {
    (void)state;
    for (size_t size = 3001; size < 4096; size += 211) {
        int ends[2], error;
        make_ends(TERMINAL, ends);
        do error = weft_write_until(ends[1], sent, size, NULL, weft_now() + 5 * MILLISECOND);
        while (!error);
        assert_int_equal(error, WEFT_ETIMEDOUT);
        close_ends(ends);
    }
}

static void *accept_one(void *listener) {
    int connection, error = weft_accept(&connection, (int)(intptr_t)listener);
    return as_pointer(error ? error : connection);
}

static void sockets_connect_and_accept(void **state) {
    (void)state;
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0), none;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    assert_fails(weft_connect(client, &address, size), WEFT_ERRNO(ECONNREFUSED), "refused");
    assert_fails(weft_accept(&none, listener), WEFT_EINVAL, "not listening");
    assert_ok(weft_close(client));

    assert_int_equal(listen(listener, 8), 0);
    assert_int_equal(weft_accept_until(&none, listener, 0), WEFT_ETIMEDOUT);
    weft_task *acceptor = start(accept_one, listener);
    await_waiters(1);
    client = socket(AF_INET, SOCK_STREAM, 0);
    assert_ok(weft_connect(client, &address, size));
    int server = (int)finish(acceptor);
    assert_ok(weft_write(client, "x", 1, NULL));
    assert_int_equal(read_byte(as_pointer(server)), 'x');
    close_ends((int[]){client, server});
    assert_ok(weft_close(listener));
}

static atomic_bool is_draining;

static void *drain_to_the_end(void *descriptor) {
    is_draining = true;
    int error = 0;
    for (size_t count = 1; !error && count > 0;)
        error = weft_read((int)(intptr_t)descriptor, received, sizeof received, &count);
    return as_pointer(error);
}

/* The close waits for the drainer, which with one core can run only if the close gives that up. */
static void *close_beside_a_drainer(void *arg) {
    const int *ends = arg;
    weft_task *drainer;
    if (weft_spawn(&drainer, drain_to_the_end, as_pointer(ends[0]))) return NULL;
    bool has_waited = weft_close(ends[1]) == 0 && is_draining;
    return as_pointer(weft_wait(drainer, NULL) == 0 && has_waited);
}

static void a_lingering_close_holds_up_no_other_task(void **state) {
    (void)state;
    int listener, ends[2];
    weft_address address;
    assert_ok(weft_listen(&listener, WEFT_TCP, "127.0.0.1", NULL));
    assert_ok(weft_local_address(listener, &address));
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    assert_ok(weft_connect(ends[1], address.sockaddr, address.size));
    assert_ok(weft_accept(&ends[0], listener));
    struct linger linger = {true, 10};
    assert_int_equal(setsockopt(ends[1], SOL_SOCKET, SO_LINGER, &linger, sizeof linger), 0);
    while (weft_write_until(ends[1], sent, LARGE, NULL, 0) == 0) continue;
    is_draining = false;
    lend_cores(false);
    weft_task *closer;
    assert_ok(weft_spawn(&closer, close_beside_a_drainer, ends));
    assert_true(finish(closer));
    lend_cores(true);
    assert_ok(weft_close(ends[0]));
    assert_ok(weft_close(listener));
}

static void connecting_waits_for_room_in_a_local_queue(void **state) {
    (void)state;
    struct sockaddr_un address = {AF_UNIX};
    socklen_t size = sizeof address;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), server;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address.sun_family), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(listen(listener, 0), 0);
    int clients[] = {socket(AF_UNIX, SOCK_STREAM, 0), socket(AF_UNIX, SOCK_STREAM, 0)};
    assert_ok(weft_connect(clients[0], &address, size));
    assert_int_equal(weft_connect_until(clients[1], &address, size, weft_now() + MILLISECOND),
                     WEFT_ETIMEDOUT);
    assert_ok(weft_accept(&server, listener));
    assert_ok(weft_connect(clients[1], &address, size));
    close_ends(clients);
    close_ends((int[]){listener, server});
}

static void a_plain_thread_that_waits_prevents_a_shutdown(void **state) {
    (void)state;
    int ends[2];
    make_ends(PIPE, ends);
    assert_ok(weft_shutdown());
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, read_byte, as_pointer(ends[0])), 0);
    await_waiters(1);
    assert_fails(weft_shutdown(), WEFT_EBUSY, "input or output");
    assert_ok(weft_write(ends[1], "x", 1, NULL));
    void *byte;
    pthread_join(thread, &byte);
    assert_int_equal(byte, 'x');
    assert_ok(weft_shutdown());
    close_ends(ends);
}

static atomic_int chatterers;

/* It never has to wait, and ends only once more tasks have started than there are cores. */
static void *chatter(void *cores) {
    int ends[2], error = socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    uint64_t deadline = weft_now() + 20000 * MILLISECOND;
    char byte = 0;
    size_t count;
    for (chatterers++; !error && chatterers <= (intptr_t)cores;)
        error = weft_write(ends[1], &byte, 1, NULL) || weft_read(ends[0], &byte, 1, &count) ||
                weft_now() > deadline;
    close(ends[0]);
    close(ends[1]);
    return as_pointer(error);
}

static void a_descriptor_that_is_always_ready_starves_nobody(void **state) {
    (void)state;
    intptr_t cores = stat_of("sched.threads");
    weft_task *tasks[CROWD];
    chatterers = 0;
    for (int index = 0; index < CROWD; index++)
        assert_ok(weft_spawn(&tasks[index], chatter, as_pointer(cores)));
    for (int index = 0; index < CROWD; index++) assert_int_equal(finish(tasks[index]), 0);
}

int main(void) {
    signal(SIGPIPE, SIG_DFL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_than_fits_arrives_in_order),
        cmocka_unit_test(pieces_arrive_in_order),
        cmocka_unit_test(pieces_make_one_datagram),
        cmocka_unit_test(readers_share_the_bytes_and_the_rest_can_be_canceled),
        cmocka_unit_test(readers_and_writers_wait_on_one_socket),
        cmocka_unit_test(a_hang_up_ends_waits_and_raises_no_signal),
        cmocka_unit_test(a_closed_descriptor_is_an_error),
        cmocka_unit_test(a_number_can_be_reused_after_a_plain_close),
        cmocka_unit_test(a_line_that_has_begun_is_finished),
        cmocka_unit_test(a_full_terminal_holds_up_no_other),
        cmocka_unit_test(a_write_to_a_full_terminal_keeps_its_deadline),
        cmocka_unit_test(sockets_connect_and_accept),
        cmocka_unit_test(a_lingering_close_holds_up_no_other_task),
        cmocka_unit_test(connecting_waits_for_room_in_a_local_queue),
        cmocka_unit_test(a_plain_thread_that_waits_prevents_a_shutdown),
        cmocka_unit_test(a_descriptor_that_is_always_ready_starves_nobody),
    };
    return run_at_each_thread_count(tests);
}
