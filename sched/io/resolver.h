/* Turning a host and a service into addresses, with a deadline and cancellation. */
#pragma once
#include "sched/io/socket.h"

/* Takes the name as <weft/net.h> describes it. Returns one of Weft's error codes, for
 * weft__path_fail. *found has at least one address on success, and none on failure. */
int weft__resolve(weft__name name, weft__addresses *found, uint64_t deadline);
