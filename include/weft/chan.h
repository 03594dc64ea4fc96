/* Channels: first-in first-out queues of pointers. A value in a channel is a root. */
#pragma once
#include <weft/api.h>

typedef struct weft_chan weft_chan;

WEFT_API int weft_chan_new(weft_chan **chan, size_t capacity); /* 0: sender and receiver meet */

/* Waits for room or a receiver. WEFT_ECLOSED if the channel is closed first. */
WEFT_API int weft_chan_send(weft_chan *chan, void *value);
WEFT_API int weft_chan_send_until(weft_chan *chan, void *value, uint64_t deadline);

/* Waits for a value. WEFT_ECLOSED once closed and drained. value may be NULL. */
WEFT_API int weft_chan_recv(weft_chan *chan, void **value);
WEFT_API int weft_chan_recv_until(weft_chan *chan, void **value, uint64_t deadline);

/* Wakes all who wait on it. Closing again does nothing. */
WEFT_API void weft_chan_close(weft_chan *chan);

/* Nobody may be using the channel. NULL is ignored. */
WEFT_API void weft_chan_free(weft_chan *chan);
