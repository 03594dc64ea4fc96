/* Sockets by name, their addresses, and datagrams. A socket is an ordinary descriptor with
 * O_CLOEXEC set, for the calls of <weft/io.h>, whose rules hold here too.
 *
 * A host name may also be a numeric IPv4 or IPv6 address, with or without brackets. A service is a
 * name such as "http", or a port in decimal; NULL and "" mean port 0. A host or service that does
 * not exist gives WEFT_ENONAME, and a resolver that cannot answer gives WEFT_EIO. */
#pragma once
#include <weft/io.h>

typedef enum weft_network {
    WEFT_TCP = 1,
    WEFT_UDP = 2,
    /* A Unix-domain stream. `host` is a path, or "@" and one of Linux's abstract names. `service`
     * is NULL. */
    WEFT_UNIX = 3,
} weft_network;

/* Opens a socket for weft_accept or, with WEFT_UDP, for weft_receive_from. The caller owns it. A
 * host of NULL or "" means every interface, for both IPv4 and IPv6. If the host has several
 * addresses, the first usable one is taken, IPv4 before IPv6. Port 0 takes a free port, which
 * weft_local_address tells. A socket for weft_accept has O_NONBLOCK set.
 * Any thread; may wait. */
WEFT_API int weft_listen(int *descriptor, weft_network network, const char *host,
                         const char *service);
WEFT_API int weft_listen_until(int *descriptor, weft_network network, const char *host,
                               const char *service, uint64_t deadline);

/* Opens a connected socket, which the caller owns. If the host has several addresses, WEFT_TCP
 * tries the next one whenever an attempt fails or is slow, and keeps the first that answers.
 * WEFT_UDP chooses as weft_listen does.
 * Any thread; may wait. */
WEFT_API int weft_dial(int *descriptor, weft_network network, const char *host,
                       const char *service);
WEFT_API int weft_dial_until(int *descriptor, weft_network network, const char *host,
                             const char *service, uint64_t deadline);

/* The address of a socket. Weft zeroes the unused bytes, and gives an IPv4 address as such even on
 * an IPv6 socket, so memcmp can compare the addresses that it returns. */
typedef struct weft_address {
    unsigned char sockaddr[128]; /* a struct sockaddr, as for weft_connect or bind */
    size_t size;                 /* how many of those bytes are used */
} weft_address;

/* Looks up the host and the service. Stores up to `capacity` addresses, in the system's order of
 * preference, and how many it stored. On success there is at least one.
 * Any thread; may wait. */
WEFT_API int weft_resolve(const char *host, const char *service, weft_address *addresses,
                          size_t capacity, size_t *count);
WEFT_API int weft_resolve_until(const char *host, const char *service, weft_address *addresses,
                                size_t capacity, size_t *count, uint64_t deadline);

/* The address of any socket's own end, and of its peer. Any thread; never waits or collects. */
WEFT_API int weft_local_address(int descriptor, weft_address *address);
WEFT_API int weft_peer_address(int descriptor, weft_address *address);

enum { WEFT_ADDRESS_TEXT_SIZE = 128 }; /* enough for the text of any address */

/* These write the address in numbers, and return `text`, or NULL if it does not fit. The first
 * writes "127.0.0.1:80" or "[::1]:80", and the second "127.0.0.1" or "::1". For a Unix-domain
 * address both write its path, which is "" if it has none.
 * Any thread; never waits or collects. */
WEFT_API char *weft_address_text(char *text, size_t size, const weft_address *address);
WEFT_API char *weft_address_host(char *text, size_t size, const weft_address *address);

/* The port, or 0 if the address has none. Any thread; never waits or collects. */
WEFT_API uint16_t weft_address_port(const weft_address *address);

/* Sends one datagram, which may be empty. On a connected socket, weft_write does the same.
 * Any thread; may wait. */
WEFT_API int weft_send_to(int descriptor, const void *data, size_t size, const weft_address *to);
WEFT_API int weft_send_to_until(int descriptor, const void *data, size_t size,
                                const weft_address *to, uint64_t deadline);

/* Receives one datagram. *count is 0 for an empty one. Bytes beyond `size` are lost, and *truncated
 * says whether there were any. `truncated` and `from` may be NULL.
 * Any thread; may wait. */
WEFT_API int weft_receive_from(int descriptor, void *data, size_t size, size_t *count,
                               bool *truncated, weft_address *from);
WEFT_API int weft_receive_from_until(int descriptor, void *data, size_t size, size_t *count,
                                     bool *truncated, weft_address *from, uint64_t deadline);
