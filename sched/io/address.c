/* The addresses of sockets, whose layout is the same on every system. */
#include "sched/io/address.h"
#include "base/runtime/memory.h"
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static_assert(sizeof(weft__sockaddr) == sizeof((weft_address){0}.sockaddr), "any address fits");

enum { PATH_OFFSET = offsetof(weft__sockaddr, local.path) };

weft__sockaddr weft__address_unpack(const weft_address *address) {
    weft__sockaddr result = {.storage = {0}};
    if (address->size <= sizeof result) memcpy(&result, address->sockaddr, address->size);
    return result;
}

weft_address weft__address_pack(const void *sockaddr, size_t size) {
    static const unsigned char MAPPED[12] = {[10] = 0xff, 0xff};
    weft_address result = {.size = size};
    memcpy(result.sockaddr, sockaddr, size);
    weft__sockaddr given = weft__address_unpack(&result);
    const unsigned char *bytes = given.ipv6.sin6_addr.s6_addr;
    if (given.any.sa_family != AF_INET6 || memcmp(bytes, MAPPED, sizeof MAPPED) != 0) return result;
    struct sockaddr_in ipv4 = {AF_INET, given.ipv6.sin6_port};
    memcpy(&ipv4.sin_addr, bytes + sizeof MAPPED, sizeof ipv4.sin_addr);
    result = (weft_address){.size = sizeof ipv4};
    memcpy(result.sockaddr, &ipv4, sizeof ipv4);
    return result;
}

weft__family weft__address_family(const weft_address *address) {
    switch (weft__address_unpack(address).any.sa_family) {
    case AF_INET: return WEFT__IPV4;
    case AF_INET6: return WEFT__IPV6;
    case AF_UNIX: return WEFT__LOCAL;
    default: return WEFT__OTHER_FAMILY;
    }
}

/* Both families keep it in the same place, with its high byte first. */
uint16_t weft__address_port(const weft_address *address) {
    const unsigned char *port = address->sockaddr + offsetof(struct sockaddr_in, sin_port);
    weft__family family = weft__address_family(address);
    return family == WEFT__IPV4 || family == WEFT__IPV6 ? (uint16_t)(port[0] << 8 | port[1]) : 0;
}

bool weft__address_host(char text[WEFT_ADDRESS_TEXT_SIZE], const weft_address *address) {
    weft__sockaddr given = weft__address_unpack(address);
    if (given.any.sa_family != AF_UNIX) return weft__ip_address_text(text, address);
    char *path = given.local.path;
    if (address->size > PATH_OFFSET && !path[0]) path[0] = '@';
    snprintf(text, WEFT_ADDRESS_TEXT_SIZE, "%.*s", (int)sizeof given.local.path, path);
    return true;
}

/* An abstract name starts with a zero byte, and unlike a path does not end with one. */
int weft__address_of_path(weft_address *address, const char *path) {
    weft__sockaddr made = {.local = {AF_UNIX}};
    bool is_abstract = path[0] == '@';
    size_t size = strlen(path) + !is_abstract;
    if (size > sizeof made.local.path) return -ENAMETOOLONG;
    memcpy(made.local.path, path, size);
    if (is_abstract) made.local.path[0] = '\0';
    *address = weft__address_pack(&made, PATH_OFFSET + size);
    return 0;
}

/* The list repeats an address for each protocol, and for each line of /etc/hosts that has it. */
bool weft__addresses_copy(const struct addrinfo *list, weft__addresses *found) {
    size_t most = 1;
    for (const struct addrinfo *entry = list->ai_next; entry; entry = entry->ai_next) most++;
    *found = (weft__addresses){weft__alloc_no_error(most * sizeof(weft_address))};
    for (const struct addrinfo *entry = list; entry && found->each; entry = entry->ai_next) {
        weft_address address = weft__address_pack(entry->ai_addr, entry->ai_addrlen);
        size_t at = 0;
        while (at < found->count && memcmp(&found->each[at], &address, sizeof address) != 0) at++;
        if (at == found->count) found->each[found->count++] = address;
    }
    return found->each;
}
