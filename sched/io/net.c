/* <weft/net.h>: listening and connecting by name, addresses, and datagrams.
 *
 * resolver.c turns a name into a list of addresses. Listening, and connecting a datagram socket,
 * succeed or fail at once, so they go through the list in order. A TCP connection may take minutes
 * to fail, so the addresses race as in RFC 8305, "Happy Eyeballs": each attempt is a task, and the
 * next starts when an earlier one fails or has had its head start. */
#include "base/os/chaos.h"
#include "base/runtime/error.h"
#include "base/runtime/memory.h"
#include "sched/io/file.h"
#include "sched/io/resolver.h"
#include "sched/io/stream.h"
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <weft/group.h>
#include <weft/runtime.h>
#include <weft/sync.h>

/* ---- Names. ---- */

/* Returns the error. Unless it is 0, weft_last_error becomes "cannot <verb> <name>: <reason>". */
static int name_fail(int error, const char *verb, const weft__name *name) {
    if (!error) return 0;
    const char *host = name->host ? name->host : "", *service = name->service ? name->service : "";
    bool needs_brackets = *service && strchr(host, ':') && *host != '[';
    char text[400];
    snprintf(text, sizeof text, "%s%.300s%s%s%.80s", needs_brackets ? "[" : "", host,
             needs_brackets ? "]" : "", *service ? ":" : "", service);
    return weft__path_fail(error, verb, text);
}

int weft_resolve_until(const char *host, const char *service, weft_address *addresses,
                       size_t capacity, size_t *count, uint64_t deadline) {
    if (count) *count = 0;
    if (!addresses || !capacity || !count)
        return weft_fail(WEFT_EINVAL, "weft_resolve needs a place for an address and the count");
    weft__name name = {0, host, service};
    weft__addresses found;
    int error = weft__resolve(name, &found, deadline);
    for (; *count < found.count && *count < capacity; ++*count)
        addresses[*count] = found.each[*count];
    weft__free(found.each);
    return name_fail(error, "look up", &name);
}

int weft_resolve(const char *host, const char *service, weft_address *addresses, size_t capacity,
                 size_t *count) {
    return weft_resolve_until(host, service, addresses, capacity, count, WEFT_FOREVER);
}

/* ---- Opening a socket on one address. These leave *descriptor alone if they fail. ---- */

typedef int opener(int *descriptor, weft_network network, const weft_address *address,
                   uint64_t deadline);

static ptrdiff_t bind_to_path(void *address) { return weft__socket_open_bound(WEFT_UNIX, address); }

static int listen_on(int *descriptor, weft_network network, const weft_address *address,
                     uint64_t deadline) {
    ptrdiff_t result = 0;
    int error = network == WEFT_UNIX
                    ? weft__file_run(bind_to_path, (void *)address, &result, deadline)
                    : weft__error_of(result = weft__socket_open_bound(network, address));
    if (!error) *descriptor = weft__begin_using(result);
    return error;
}

static int connect_to(int *descriptor, weft_network network, const weft_address *address,
                      uint64_t deadline) {
    int made = weft__socket_open(network, address);
    if (made < 0) return weft__error_of(made);
    int error = weft__connect(weft__begin_using(made), address->sockaddr, address->size, deadline);
    if (error)
        weft_close(made);
    else
        *descriptor = made;
    return error;
}

/* ---- Choosing among several addresses. ---- */

/* Whether the error only says that this machine cannot use the address, as when it has no IPv6. */
static bool is_unusable(int error) {
    return error == WEFT_ERRNO(EAFNOSUPPORT) || error == WEFT_ERRNO(EADDRNOTAVAIL) ||
           error == WEFT_ERRNO(ENETUNREACH);
}

/* IPv4 comes first, since a client of "localhost" may know only 127.0.0.1. Other errors end the
 * search: a second server must not start on ::1 because the first has 127.0.0.1. */
static int open_first_usable(int *descriptor, opener *open, weft_network network,
                             const weft__addresses *found, uint64_t deadline) {
    int error = WEFT_ERRNO(EAFNOSUPPORT);
    for (weft__family family = WEFT__IPV4; family <= WEFT__IPV6; family++)
        for (size_t index = 0; index < found->count && is_unusable(error); index++)
            if (weft__address_family(&found->each[index]) == family)
                error = open(descriptor, network, &found->each[index], deadline);
    return error;
}

/* Reorders the addresses so that IPv4 and IPv6 alternate, each in its own order. A family that does
 * not work then costs one head start, and not one for each of its addresses. */
static void alternate_families(weft__addresses *found) {
    weft_address *each = found->each;
    for (size_t place = 1; place < found->count; place++) {
        weft__family previous = weft__address_family(&each[place - 1]);
        size_t other = place;
        while (other < found->count && weft__address_family(&each[other]) == previous) other++;
        if (other == found->count) return;
        weft_address moved = each[other];
        memmove(&each[place + 1], &each[place], (other - place) * sizeof *each);
        each[place] = moved;
    }
}

typedef struct race {
    weft_semaphore ended; /* a permit for each attempt that has ended */
    atomic_int winner;    /* the first socket to connect, or -1 */
    size_t count;
    struct attempt {
        struct race *race;
        const weft_address *address;
        int error;
    } attempts[];
} race;

static int run_attempt(void *arg) {
    struct attempt *own = arg;
    int descriptor = -1;
    own->error = connect_to(&descriptor, WEFT_TCP, own->address, WEFT_FOREVER);
    weft__chaos();
    if (!own->error && !atomic_compare_exchange_strong(&own->race->winner, &(int){-1}, descriptor))
        weft_close(descriptor);
    weft_semaphore_release(&own->race->ended, 1);
    return 0;
}

/* When the attempt after the first `started` starts. The head start is RFC 8305's, or less if some
 * address would otherwise get no turn before the deadline. */
static uint64_t next_start(const race *all, size_t started, uint64_t deadline) {
    enum { HEAD_START_NS = 250000000 };
    uint64_t now = weft_now(), turns = all->count - started + 1;
    if (turns < 2 || now >= deadline) return deadline;
    uint64_t share = (deadline - now) / turns;
    return now + (share < HEAD_START_NS ? share : HEAD_START_NS);
}

/* Returns 0 once an attempt has won or all have failed. No attempt is running after it returns. */
static int run_race(race *all, uint64_t deadline) {
    static const weft_task_options options = {sizeof options, .name = "weft_dial"};
    weft_group *group = NULL;
    int error = weft_group_new(&group);
    for (size_t started = 0, ended = 0; !error && all->winner < 0 && ended < all->count;) {
        if (started < all->count)
            error = weft_group_spawn_with(group, run_attempt, &all->attempts[started++], &options);
        if (error) break;
        uint64_t until = next_start(all, started, deadline);
        error = weft_semaphore_acquire_until(&all->ended, until);
        if (!error) ended++;
        if (error == WEFT_ETIMEDOUT && until < deadline) error = 0;
    }
    weft_group_free(group);
    return error;
}

/* If every attempt fails, the error is that of the first address that this machine could use. */
static int connect_to_any(int *descriptor, weft__addresses *found, uint64_t deadline) {
    race *all = weft__alloc(sizeof *all + found->count * sizeof *all->attempts);
    if (!all) return WEFT_ENOMEM;
    alternate_families(found);
    all->winner = -1;
    all->count = found->count;
    for (size_t index = 0; index < found->count; index++)
        all->attempts[index] = (struct attempt){all, &found->each[index]};
    int error = run_race(all, deadline);
    for (size_t index = 0; index < found->count && (!error || is_unusable(error)); index++)
        error = all->attempts[index].error;
    *descriptor = all->winner;
    weft__free(all);
    /* An attempt's own message ended with its task. */
    if (error == WEFT_ENOMEM) weft__fail_literal(error, "there is no memory for an attempt");
    return *descriptor >= 0 ? 0 : error;
}

/* ---- Listening and dialing. ---- */

static int open_path(int *descriptor, opener *open, const weft__name *name, uint64_t deadline) {
    if (!name->host || !*name->host || (name->service && *name->service))
        return weft__fail_literal(WEFT_EINVAL, "WEFT_UNIX takes a path, and no service");
    weft_address address;
    int error = weft__error_of(weft__address_of_path(&address, name->host));
    return error ? error : open(descriptor, WEFT_UNIX, &address, deadline);
}

static int open_name(int *descriptor, opener *open, weft__name name, uint64_t deadline) {
    if (!descriptor) return weft__fail_literal(WEFT_EINVAL, "there is no place for the descriptor");
    *descriptor = -1;
    if (name.network == WEFT_UNIX) return open_path(descriptor, open, &name, deadline);
    if (name.network != WEFT_TCP && name.network != WEFT_UDP)
        return weft__fail_literal(WEFT_EINVAL,
                                  "the network must be WEFT_TCP, WEFT_UDP or WEFT_UNIX");
    weft__addresses found;
    int error = weft__resolve(name, &found, deadline);
    if (error) return error;
    if (open == connect_to && name.network == WEFT_TCP && found.count > 1)
        error = connect_to_any(descriptor, &found, deadline);
    else
        error = open_first_usable(descriptor, open, name.network, &found, deadline);
    weft__free(found.each);
    return error;
}

/* IPv6's wildcard address also takes IPv4, but the machine may have no IPv6. */
int weft_listen_until(int *descriptor, weft_network network, const char *host, const char *service,
                      uint64_t deadline) {
    bool is_everywhere = network != WEFT_UNIX && (!host || !*host);
    weft__name name = {network, is_everywhere ? "::" : host, service};
    int error = open_name(descriptor, listen_on, name, deadline);
    if (is_everywhere && is_unusable(error)) {
        name.host = "0.0.0.0";
        error = open_name(descriptor, listen_on, name, deadline);
    }
    return name_fail(error, "listen on", &name);
}

int weft_listen(int *descriptor, weft_network network, const char *host, const char *service) {
    return weft_listen_until(descriptor, network, host, service, WEFT_FOREVER);
}

/* The end of a head start is a timeout, but not the caller's failure. So a dial that succeeds puts
 * back the task's earlier weft_last_error. */
int weft_dial_until(int *descriptor, weft_network network, const char *host, const char *service,
                    uint64_t deadline) {
    weft__name name = {network, host, service};
    weft__cause earlier = {0};
    weft__cause_swap(&earlier);
    int error = name_fail(open_name(descriptor, connect_to, name, deadline), "connect to", &name);
    if (!error) weft__cause_swap(&earlier);
    weft__cause_clear(&earlier);
    return error;
}

int weft_dial(int *descriptor, weft_network network, const char *host, const char *service) {
    return weft_dial_until(descriptor, network, host, service, WEFT_FOREVER);
}

/* ---- Addresses. ---- */

static int address_of(int descriptor, bool of_peer, weft_address *address) {
    if (!address) return weft_fail(WEFT_EINVAL, "there is no place for the address");
    *address = (weft_address){0};
    int error = weft__error_of(weft__socket_address(descriptor, of_peer, address));
    return weft__descriptor_fail(error, of_peer ? "find the peer of" : "find the address of",
                                 descriptor);
}

int weft_local_address(int descriptor, weft_address *address) {
    return address_of(descriptor, false, address);
}

int weft_peer_address(int descriptor, weft_address *address) {
    return address_of(descriptor, true, address);
}

uint16_t weft_address_port(const weft_address *address) {
    return address ? weft__address_port(address) : 0;
}

/* An address of size 0 is that of a sender with no name, such as an unbound Unix-domain socket. */
static char *write_address(char *text, size_t size, const weft_address *address, bool with_port) {
    char host[WEFT_ADDRESS_TEXT_SIZE] = "";
    if (!text || !address || (address->size > 0 && !weft__address_host(host, address))) {
        weft_fail(WEFT_EINVAL, "this needs an IP or Unix-domain address, and a place for its text");
        return NULL;
    }
    weft__family family = weft__address_family(address);
    unsigned port = weft__address_port(address);
    int length = with_port && family == WEFT__IPV4   ? snprintf(text, size, "%s:%u", host, port)
                 : with_port && family == WEFT__IPV6 ? snprintf(text, size, "[%s]:%u", host, port)
                                                     : snprintf(text, size, "%s", host);
    if ((size_t)length < size) return text;
    weft_fail(WEFT_EINVAL, "the address's text needs %d bytes, and has %zu", length + 1, size);
    return NULL;
}

char *weft_address_text(char *text, size_t size, const weft_address *address) {
    return write_address(text, size, address, true);
}

char *weft_address_host(char *text, size_t size, const weft_address *address) {
    return write_address(text, size, address, false);
}

/* ---- Datagrams. Each attempt's transfer is the first field of a weft__datagram. ---- */

static int try_send(weft__transfer *transfer, ptrdiff_t *sent, uint64_t deadline) {
    const weft__datagram *datagram = (weft__datagram *)transfer;
    while ((*sent = weft__socket_try_send(datagram)) == -EAGAIN &&
           weft__address_family(datagram->to) == WEFT__LOCAL) {
        int error = weft__wait_for_local_room(deadline);
        if (error) return error;
    }
    return weft__error_of(*sent);
}

int weft_send_to_until(int descriptor, const void *data, size_t size, const weft_address *to,
                       uint64_t deadline) {
    if (!to || to->size == 0 || to->size > sizeof to->sockaddr)
        return weft_fail(WEFT_EINVAL, "there is no address to send to");
    weft__datagram datagram = {{descriptor, WEFT_WRITABLE, (char *)data, size, -1}, .to = to};
    ptrdiff_t sent = 0;
    int error = weft__transfer_check(&datagram.transfer, NULL);
    if (!error) error = weft__keep_trying(try_send, &datagram.transfer, &sent, deadline);
    if (!error && (size_t)sent < size)
        error = weft_fail(WEFT_EINVAL, "it is a stream, and took only part of the data");
    return weft__descriptor_fail(error, "send on", descriptor);
}

int weft_send_to(int descriptor, const void *data, size_t size, const weft_address *to) {
    return weft_send_to_until(descriptor, data, size, to, WEFT_FOREVER);
}

static int try_receive(weft__transfer *transfer, ptrdiff_t *received, uint64_t deadline) {
    (void)deadline;
    *received = weft__socket_try_receive((weft__datagram *)transfer);
    return weft__error_of(*received);
}

int weft_receive_from_until(int descriptor, void *data, size_t size, size_t *count, bool *truncated,
                            weft_address *from, uint64_t deadline) {
    weft__datagram datagram = {{descriptor, WEFT_READABLE, data, size, -1}, .from = from};
    ptrdiff_t received = 0;
    int error = weft__transfer_check(&datagram.transfer, count);
    if (!error) error = weft__keep_trying(try_receive, &datagram.transfer, &received, deadline);
    if (!error) *count = (size_t)received;
    if (truncated) *truncated = datagram.truncated;
    return weft__descriptor_fail(error, "receive on", descriptor);
}

int weft_receive_from(int descriptor, void *data, size_t size, size_t *count, bool *truncated,
                      weft_address *from) {
    return weft_receive_from_until(descriptor, data, size, count, truncated, from, WEFT_FOREVER);
}
