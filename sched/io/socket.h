/* System calls on sockets and their addresses: the platform's half of net.c and resolver.c. The
 * conventions are those of descriptor.h. */
#pragma once
#include "sched/io/descriptor.h"
#include <weft/net.h>

/* The addresses of a name, without repeats. The owner frees `each` with weft__free. */
typedef struct weft__addresses {
    weft_address *each;
    size_t count;
} weft__addresses;

/* A question for the resolver. A `network` of 0 takes a service of either protocol. */
typedef struct weft__name {
    weft_network network;
    const char *host, *service;
} weft__name;

/* Asks the system's resolver, which may block for many seconds. With `only_numeric` it never
 * blocks, and gives WEFT_ENONAME unless the host and the service are both numbers. Returns one of
 * Weft's error codes, and on failure sets *reason to a string that is never freed. */
int weft__name_look_up(const weft__name *name, bool only_numeric, weft__addresses *found,
                       const char **reason);

typedef enum weft__family { WEFT__OTHER_FAMILY, WEFT__IPV4, WEFT__IPV6, WEFT__LOCAL } weft__family;

weft__family weft__address_family(const weft_address *address);
uint16_t weft__address_port(const weft_address *address);

/* The address without its port. False if its family is not known. */
bool weft__address_host(char text[WEFT_ADDRESS_TEXT_SIZE], const weft_address *address);

/* The same for an IP address, which is the platform's part of that. */
bool weft__ip_address_text(char text[WEFT_ADDRESS_TEXT_SIZE], const weft_address *address);

/* Makes the Unix-domain address of a path. */
int weft__address_of_path(weft_address *address, const char *path);

/* The address of the socket's own end, or of its peer. */
int weft__socket_address(int descriptor, bool of_peer, weft_address *address);

/* Both return a new socket for the address. The second also binds it, and makes a stream listen.
 * Binding to a path may block, as creating any file may. */
int weft__socket_open(weft_network network, const weft_address *address);
int weft__socket_open_bound(weft_network network, const weft_address *address);

/* The sending or receiving of one datagram. */
typedef struct weft__datagram {
    weft__transfer transfer;
    const weft_address *to; /* for sending */
    weft_address *from;     /* for receiving; may be NULL */
    bool truncated;
} weft__datagram;

/* These return the number of bytes transferred, or -EAGAIN instead of blocking. */
ptrdiff_t weft__socket_try_send(const weft__datagram *datagram);
ptrdiff_t weft__socket_try_receive(weft__datagram *datagram);
