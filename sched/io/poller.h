/* Waiting for the host's descriptors. They are kept out of libuv's own polling, which would make
 * them non-blocking, allow one watcher each, and abort if one were closed at the wrong moment. */
#pragma once
#include <stdint.h>

/* 0 when the descriptor may have become ready for WEFT_READABLE or WEFT_WRITABLE, or cannot be
 * watched because it always is. The caller finds out by trying. */
int weft__poller_wait(int descriptor, unsigned events, uint64_t deadline);

/* Ends every wait for the descriptor with that result: 0 or WEFT_ECLOSED. */
void weft__poller_dismiss(int descriptor, int result);
