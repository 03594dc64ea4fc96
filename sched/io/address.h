/* Converting between a weft_address and the system's structs, for the platform's half of socket.h.
 */
#pragma once
#include "sched/io/socket.h"
#include <uv.h> /* for the system's own headers of sockets */

typedef union weft__sockaddr {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct {
        uint16_t family;
        char path[108];
    } local; /* struct sockaddr_un */
    struct sockaddr_storage storage;
} weft__sockaddr;

weft__sockaddr weft__address_unpack(const weft_address *address);

/* An IPv6 socket sees an IPv4 peer as ::ffff:a.b.c.d. Packing makes that a plain IPv4 address. */
weft_address weft__address_pack(const void *sockaddr, size_t size);

/* Copies getaddrinfo's list, which is not empty. False when out of memory. */
bool weft__addresses_copy(const struct addrinfo *list, weft__addresses *found);
