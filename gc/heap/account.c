/* The heap's limit is the "heap_limit" setting, or by default a share of the memory that the
 * process may use. It never exceeds the reserved address space. */
#include "gc/heap/account.h"
#include "base/os/system.h"
#include "gc/heap/space.h"

weft__byte_counts weft__account;
static size_t default_limit;

/* Three quarters. The rest is left for stacks, the side tables, and the host's own memory. */
static size_t share_of_memory(void) {
    size_t machine = weft__physical_memory(), container = weft__cgroup_memory();
    return (container < machine ? container : machine) / 4 * 3;
}

/* The value that "auto" stands for. If the process's address space is limited, the value is unknown
 * (-1) until the page space has been reserved. */
static int64_t automatic_limit(void) {
    if (weft__space_size()) return (int64_t)weft__account_limit();
    return weft__address_space() == SIZE_MAX ? (int64_t)share_of_memory() : -1;
}

static const weft__setting_word automatic[] = {{"auto", 0}, {0}};
weft__setting weft__heap_limit = {
    "heap_limit", WEFT__SETTING_SIZE,          1 << 20, UINT64_C(1) << 44, automatic,
    .live = true, .automatic = automatic_limit};

size_t weft__account_start(void) {
    default_limit = share_of_memory();
    size_t machine = weft__physical_memory();
    /* Several times as much, since large objects fragment the address space, and sparse survivors
     * hold more addresses than memory. */
    return 4 * (weft__heap_limit.value > machine ? weft__heap_limit.value : machine);
}

size_t weft__account_limit(void) {
    size_t limit = weft__relaxed_load(&weft__heap_limit.value);
    if (limit == 0) limit = default_limit;
    return limit < weft__space_size() ? limit : weft__space_size();
}
