/* socket.h on Winsock. libuv's sockets are not used, for the reason that socket_linux.c gives. */
#include "base/os/once.h"
#include "base/os/thread.h"
#include "sched/io/address.h"
#include "sched/io/descriptor_windows.h"
#include <mstcpip.h>

static void start_winsock(void) { WSAStartup(MAKEWORD(2, 2), &(WSADATA){0}); }

static void need_winsock(void) {
    static weft__once once;
    weft__once_run(&once, start_winsock);
}

/* For a descriptor that may be of any kind. */
static int failure_on(int descriptor) {
    return !weft__is_socket(descriptor) && weft__handle_of(descriptor) ? -ENOTSOCK
                                                                       : weft__socket_failure();
}

/* ---- Addresses. ---- */

bool weft__ip_address_text(char text[WEFT_ADDRESS_TEXT_SIZE], const weft_address *address) {
    need_winsock();
    weft__sockaddr given = weft__address_unpack(address);
    return getnameinfo(&given.any, (int)address->size, text, WEFT_ADDRESS_TEXT_SIZE, NULL, 0,
                       NI_NUMERICHOST) == 0;
}

int weft__socket_address(int descriptor, bool of_peer, weft_address *address) {
    need_winsock();
    SOCKET socket = weft_socket_of_descriptor(descriptor);
    weft__sockaddr found;
    int size = sizeof found;
    if (of_peer ? getpeername(socket, &found.any, &size) : getsockname(socket, &found.any, &size))
        return failure_on(descriptor);
    *address = weft__address_pack(&found, (size_t)size);
    return 0;
}

/* ---- Names. ---- */

static int type_of(weft_network network) { return network == WEFT_UDP ? SOCK_DGRAM : SOCK_STREAM; }

static int translate_status(int status, const char **reason) {
    switch (status) {
    case 0: return 0;
    case WSATYPE_NOT_FOUND: *reason = "there is no such service"; return WEFT_ENONAME;
    case WSAHOST_NOT_FOUND:
    case WSANO_DATA: *reason = "there is no such host"; return WEFT_ENONAME;
    case WSA_NOT_ENOUGH_MEMORY: *reason = "out of memory"; return WEFT_ENOMEM;
    default: *reason = "the resolver could not answer"; return WEFT_EIO;
    }
}

/* The wide form is the one that takes a name in any script. Its list has the layout of the other's,
 * but for a string that is not asked for. */
int weft__name_look_up(const weft__name *name, bool only_numeric, weft__addresses *found,
                       const char **reason) {
    need_winsock();
    wchar_t host[256], service[64];
    if (!MultiByteToWideChar(CP_UTF8, 0, name->host, -1, host, ARRAYSIZE(host)) ||
        !MultiByteToWideChar(CP_UTF8, 0, name->service, -1, service, ARRAYSIZE(service)))
        return translate_status(WSAHOST_NOT_FOUND, reason);
    ADDRINFOW hints = {only_numeric ? AI_NUMERICHOST | AI_NUMERICSERV : 0}, *list;
    if (name->network || only_numeric) hints.ai_socktype = type_of(name->network);
    int status = GetAddrInfoW(host, service, &hints, &list);
    if (status != 0) return translate_status(only_numeric ? WSAHOST_NOT_FOUND : status, reason);
    bool is_copied = weft__addresses_copy((const struct addrinfo *)list, found);
    FreeAddrInfoW(list);
    return translate_status(is_copied ? 0 : WSA_NOT_ENOUGH_MEMORY, reason);
}

/* ---- Opening. ---- */

static void set_option(SOCKET socket, int level, int option, int value) {
    setsockopt(socket, level, option, (const char *)&value, sizeof value);
}

/* socket_linux.c says why Nagle's algorithm is turned off. */
int weft__socket_open(weft_network network, const weft_address *address) {
    need_winsock();
    int family = weft__address_unpack(address).any.sa_family;
    SOCKET socket = WSASocketW(family, type_of(network), 0, NULL, 0,
                               WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    if (socket == INVALID_SOCKET) return -weft__last_errno();
    if (family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, false);
    if (network == WEFT_TCP) set_option(socket, IPPROTO_TCP, TCP_NODELAY, true);
    return weft_descriptor_of_socket(socket);
}

/* By default, a datagram that finds no receiver makes the sender's next receive fail, whoever that
 * is from. */
static void ignore_unreachable_peers(SOCKET socket) {
    WSAIoctl(socket, SIO_UDP_CONNRESET, &(BOOL){false}, sizeof(BOOL), NULL, 0, &(DWORD){0}, NULL,
             NULL);
}

/* Here a server can restart without SO_REUSEADDR, which would let another take over its port. */
int weft__socket_open_bound(weft_network network, const weft_address *address) {
    int descriptor = weft__socket_open(network, address);
    if (descriptor < 0) return descriptor;
    SOCKET socket = weft_socket_of_descriptor(descriptor);
    if (network == WEFT_UDP) ignore_unreachable_peers(socket);
    weft__sockaddr own = weft__address_unpack(address);
    if (bind(socket, &own.any, (int)address->size) == 0 &&
        (network == WEFT_UDP || listen(socket, SOMAXCONN) == 0))
        return descriptor;
    int result = -weft__last_errno();
    closesocket(socket);
    return result;
}

/* ---- Datagrams. ---- */

static int size_of(const weft__transfer *transfer) {
    return transfer->size < INT_MAX ? (int)transfer->size : INT_MAX;
}

static bool is_ipv6(SOCKET socket) {
    weft__sockaddr own;
    return getsockname(socket, &own.any, &(int){sizeof own}) == 0 && own.any.sa_family == AF_INET6;
}

/* An IPv6 socket takes an IPv4 address only in the form ::ffff:a.b.c.d. */
ptrdiff_t weft__socket_try_send(const weft__datagram *datagram) {
    const weft__transfer *transfer = &datagram->transfer;
    SOCKET socket = weft_socket_of_descriptor(transfer->descriptor);
    weft__sockaddr to = weft__address_unpack(datagram->to);
    int size = (int)datagram->to->size;
    if (to.any.sa_family == AF_INET && is_ipv6(socket)) {
        struct sockaddr_in6 mapped = {AF_INET6, to.ipv4.sin_port,
                                      .sin6_addr.s6_addr = {[10] = 0xff, 0xff}};
        memcpy(&mapped.sin6_addr.s6_addr[12], &to.ipv4.sin_addr, sizeof to.ipv4.sin_addr);
        to.ipv6 = mapped;
        size = sizeof mapped;
    }
    int sent = sendto(socket, transfer->data, size_of(transfer), 0, &to.any, size);
    return sent < 0 ? failure_on(transfer->descriptor) : sent;
}

ptrdiff_t weft__socket_try_receive(weft__datagram *datagram) {
    const weft__transfer *transfer = &datagram->transfer;
    weft__sockaddr from = {0};
    int size = sizeof from;
    int count = recvfrom(weft_socket_of_descriptor(transfer->descriptor), transfer->data,
                         size_of(transfer), 0, &from.any, &size);
    datagram->truncated = count < 0 && WSAGetLastError() == WSAEMSGSIZE;
    if (count < 0 && !datagram->truncated) return failure_on(transfer->descriptor);
    if (datagram->from)
        *datagram->from = weft__address_pack(&from, from.any.sa_family ? (size_t)size : 0);
    return datagram->truncated ? size_of(transfer) : count;
}
