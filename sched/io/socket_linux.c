/* socket.h on Linux.
 *
 * libuv's sockets are not used. A uv_tcp_t or uv_udp_t owns its descriptor and belongs to the
 * loop's thread, so each call would cost two thread switches.
 *
 * As in descriptor_linux.c, the functions that read errno are out of line. */
#include "base/os/thread.h"
#include "sched/io/address.h"
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* ---- Addresses. ---- */

bool weft__ip_address_text(char text[WEFT_ADDRESS_TEXT_SIZE], const weft_address *address) {
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__sockaddr given = weft__address_unpack(address);
    return getnameinfo(&given.any, (socklen_t)address->size, text, WEFT_ADDRESS_TEXT_SIZE, NULL, 0,
                       NI_NUMERICHOST) == 0;
}

__attribute__((noinline)) int weft__socket_address(int descriptor, bool of_peer,
                                                   weft_address *address) {
    weft__sockaddr found;
    socklen_t size = sizeof found;
    if (of_peer ? getpeername(descriptor, &found.any, &size)
                : getsockname(descriptor, &found.any, &size))
        return -errno;
    *address = weft__address_pack(&found, size);
    return 0;
}

/* ---- Names. ---- */

static int type_of(weft_network network) { return network == WEFT_UDP ? SOCK_DGRAM : SOCK_STREAM; }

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
        if (!weft__addresses_copy(list, found)) status = EAI_MEMORY;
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
    int family = weft__address_unpack(address).any.sa_family;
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
    weft__sockaddr own = weft__address_unpack(address);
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
    weft__sockaddr to = weft__address_unpack(datagram->to);
    ptrdiff_t result = sendto(transfer->descriptor, transfer->data, transfer->size,
                              MSG_DONTWAIT | MSG_NOSIGNAL, &to.any, (socklen_t)datagram->to->size);
    return result < 0 ? -errno : result;
}

__attribute__((noinline)) ptrdiff_t weft__socket_try_receive(weft__datagram *datagram) {
    WEFT__DEFER_PTHREAD_CANCEL;
    weft__sockaddr from;
    struct iovec bytes = {datagram->transfer.data, datagram->transfer.size};
    struct msghdr message = {
        .msg_name = &from, .msg_namelen = sizeof from, .msg_iov = &bytes, .msg_iovlen = 1};
    ptrdiff_t result = recvmsg(datagram->transfer.descriptor, &message, MSG_DONTWAIT);
    if (result < 0) return -errno;
    datagram->truncated = message.msg_flags & MSG_TRUNC;
    if (datagram->from) *datagram->from = weft__address_pack(&from, message.msg_namelen);
    return result;
}
