/* socket.h on Linux.
 *
 * libuv's sockets are not used. A uv_tcp_t or uv_udp_t owns its descriptor and belongs to the
 * loop's thread, so each call would cost two thread switches.
 *
 * As in descriptor_linux.c, the functions that read errno are out of line. */
#include "base/os/thread.h"
#include "base/runtime/memory.h"
#include "sched/io/socket.h"
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

/* ---- Addresses. ---- */

typedef union any_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_un local;
    struct sockaddr_storage storage;
} any_address;

static_assert(sizeof(any_address) == sizeof((weft_address){0}.sockaddr), "any address fits");

enum { PATH_OFFSET = offsetof(struct sockaddr_un, sun_path) };

static any_address unpack(const weft_address *address) {
    any_address result = {.storage = {0}};
    if (address->size <= sizeof result) memcpy(&result, address->sockaddr, address->size);
    return result;
}

/* An IPv6 socket sees an IPv4 peer as ::ffff:a.b.c.d. That becomes a plain IPv4 address, to which
 * Linux lets the same socket send. */
static weft_address pack(const void *sockaddr, size_t size) {
    weft_address result = {.size = size};
    memcpy(result.sockaddr, sockaddr, size);
    any_address given = unpack(&result);
    if (given.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&given.ipv6.sin6_addr))
        return result;
    struct sockaddr_in ipv4 = {AF_INET, given.ipv6.sin6_port, {given.ipv6.sin6_addr.s6_addr32[3]}};
    result = (weft_address){.size = sizeof ipv4};
    memcpy(result.sockaddr, &ipv4, sizeof ipv4);
    return result;
}

weft__family weft__address_family(const weft_address *address) {
    switch (unpack(address).any.sa_family) {
    case AF_INET: return WEFT__IPV4;
    case AF_INET6: return WEFT__IPV6;
    case AF_UNIX: return WEFT__LOCAL;
    default: return WEFT__OTHER_FAMILY;
    }
}

uint16_t weft__address_port(const weft_address *address) {
    any_address given = unpack(address);
    if (given.any.sa_family == AF_INET) return ntohs(given.ipv4.sin_port);
    return given.any.sa_family == AF_INET6 ? ntohs(given.ipv6.sin6_port) : 0;
}

bool weft__address_host(char text[WEFT_ADDRESS_TEXT_SIZE], const weft_address *address) {
    WEFT__DEFER_PTHREAD_CANCEL;
    any_address given = unpack(address);
    if (given.any.sa_family != AF_UNIX)
        return getnameinfo(&given.any, (socklen_t)address->size, text, WEFT_ADDRESS_TEXT_SIZE, NULL,
                           0, NI_NUMERICHOST) == 0;
    char *path = given.local.sun_path;
    if (address->size > PATH_OFFSET && !path[0]) path[0] = '@';
    snprintf(text, WEFT_ADDRESS_TEXT_SIZE, "%.*s", (int)sizeof given.local.sun_path, path);
    return true;
}

/* An abstract name starts with a zero byte, and unlike a path does not end with one. */
int weft__address_of_path(weft_address *address, const char *path) {
    struct sockaddr_un local = {AF_UNIX};
    bool is_abstract = path[0] == '@';
    size_t size = strlen(path) + !is_abstract;
    if (size > sizeof local.sun_path) return -ENAMETOOLONG;
    memcpy(local.sun_path, path, size);
    if (is_abstract) local.sun_path[0] = '\0';
    *address = pack(&local, PATH_OFFSET + size);
    return 0;
}

__attribute__((noinline)) int weft__socket_address(int descriptor, bool of_peer,
                                                   weft_address *address) {
    any_address found;
    socklen_t size = sizeof found;
    if (of_peer ? getpeername(descriptor, &found.any, &size)
                : getsockname(descriptor, &found.any, &size))
        return -errno;
    *address = pack(&found, size);
    return 0;
}

/* ---- Names. ---- */

static int type_of(weft_network network) { return network == WEFT_UDP ? SOCK_DGRAM : SOCK_STREAM; }

/* The list repeats an address for each protocol, and for each line of /etc/hosts that has it. */
static bool copy_addresses(const struct addrinfo *list, weft__addresses *found) {
    size_t most = 1;
    for (const struct addrinfo *entry = list->ai_next; entry; entry = entry->ai_next) most++;
    *found = (weft__addresses){weft__alloc_no_error(most * sizeof(weft_address))};
    for (const struct addrinfo *entry = list; entry && found->each; entry = entry->ai_next) {
        weft_address address = pack(entry->ai_addr, entry->ai_addrlen);
        size_t at = 0;
        while (at < found->count && memcmp(&found->each[at], &address, sizeof address) != 0) at++;
        if (at == found->count) found->each[found->count++] = address;
    }
    return found->each;
}

/* A numeric question names one protocol, so that it has one answer. glibc sorts several answers,
 * which takes locks and opens sockets. */
__attribute__((noinline)) int weft__name_look_up(const weft__name *name, bool only_numeric,
                                                 weft__addresses *found, const char **reason) {
    WEFT__DEFER_PTHREAD_CANCEL;
    struct addrinfo hints = {only_numeric ? AI_NUMERICHOST | AI_NUMERICSERV : 0}, *list;
    if (name->network || only_numeric) hints.ai_socktype = type_of(name->network);
    errno = 0;
    int status = getaddrinfo(name->host, name->service, &hints, &list), number = errno;
    if (status == 0) {
        if (!copy_addresses(list, found)) status = EAI_MEMORY;
        freeaddrinfo(list);
    }
    /* glibc reports a file of its own that it could not open as an unknown name. */
    if (status != 0 && (number == EMFILE || number == ENFILE)) status = EAI_SYSTEM;
    *reason = status == EAI_SERVICE ? "there is no such service" : gai_strerror(status);
    switch (status) {
    case 0: return 0;
    case EAI_NONAME:
    case EAI_NODATA:
    case EAI_ADDRFAMILY:
    case EAI_SERVICE: return WEFT_ENONAME;
    case EAI_MEMORY: return WEFT_ENOMEM;
    case EAI_SYSTEM: return number ? WEFT_ERRNO(number) : WEFT_EIO;
    default: return WEFT_EIO;
    }
}

/* ---- Opening. ---- */

static void set_option(int descriptor, int level, int option, int value) {
    setsockopt(descriptor, level, option, &value, sizeof value);
}

/* Nagle's algorithm is turned off, as Go does, since it holds a second small write until the peer's
 * delayed acknowledgement of the first. An accepted connection inherits that from its listener. */
static int open_socket(weft_network network, const weft_address *address, int flags) {
    int family = unpack(address).any.sa_family;
    int descriptor = socket(family, type_of(network) | SOCK_CLOEXEC | flags, 0);
    if (descriptor < 0) return -errno;
    if (family == AF_INET6) set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, false);
    if (network == WEFT_TCP) set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, true);
    return descriptor;
}

__attribute__((noinline)) int weft__socket_open(weft_network network, const weft_address *address) {
    return open_socket(network, address, 0);
}

/* SO_REUSEADDR lets a server restart while its old connections linger. For UDP it would let two
 * servers share a port unawares. The kernel lowers the backlog to net.core.somaxconn. */
__attribute__((noinline)) int weft__socket_open_bound(weft_network network,
                                                      const weft_address *address) {
    WEFT__DEFER_PTHREAD_CANCEL;
    bool is_stream = network != WEFT_UDP;
    int descriptor = open_socket(network, address, is_stream ? SOCK_NONBLOCK : 0);
    if (descriptor < 0) return descriptor;
    if (network == WEFT_TCP) set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, true);
    any_address own = unpack(address);
    if (bind(descriptor, &own.any, (socklen_t)address->size) == 0 &&
        (!is_stream || listen(descriptor, INT_MAX) == 0))
        return descriptor;
    int result = -errno;
    close(descriptor);
    return result;
}

/* ---- Datagrams. ---- */

__attribute__((noinline)) ptrdiff_t weft__socket_try_send(const weft__datagram *datagram) {
    WEFT__DEFER_PTHREAD_CANCEL;
    const weft__transfer *transfer = &datagram->transfer;
    any_address to = unpack(datagram->to);
    ptrdiff_t result = sendto(transfer->descriptor, transfer->data, transfer->size,
                              MSG_DONTWAIT | MSG_NOSIGNAL, &to.any, (socklen_t)datagram->to->size);
    return result < 0 ? -errno : result;
}

__attribute__((noinline)) ptrdiff_t weft__socket_try_receive(weft__datagram *datagram) {
    WEFT__DEFER_PTHREAD_CANCEL;
    any_address from;
    struct iovec bytes = {datagram->transfer.data, datagram->transfer.size};
    struct msghdr message = {&from, sizeof from, &bytes, 1};
    ptrdiff_t result = recvmsg(datagram->transfer.descriptor, &message, MSG_DONTWAIT);
    if (result < 0) return -errno;
    datagram->truncated = message.msg_flags & MSG_TRUNC;
    if (datagram->from) *datagram->from = pack(&from, message.msg_namelen);
    return result;
}
