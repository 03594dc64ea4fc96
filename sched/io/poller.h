/* Waiting until one of the host's descriptors is ready. libuv's polling is not used for this: it
 * would make the descriptor non-blocking, allow only one watcher for it, and abort if the host
 * closed it at the wrong moment. */
#pragma once
#include <stdint.h>

/* Waits for WEFT_READABLE, WEFT_WRITABLE or either, and returns one of Weft's error codes. 0 means
 * only that the descriptor may be ready, so the caller must try its call again. It returns 0 at
 * once for a descriptor that is always ready, such as a regular file's. A shutdown is refused
 * during the wait. */
int weft__poller_wait(int descriptor, unsigned events, uint64_t deadline);

/* Ends every wait for the descriptor. Those waits return `result`, which is 0 or WEFT_ECLOSED. */
void weft__poller_wake_all(int descriptor, int result);
