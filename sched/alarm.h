/* A timer for the service thread's loop that any thread may set, to the nanosecond. libuv's own
 * count milliseconds, and belong to the loop's thread. */
#pragma once
#include <stdint.h>
#include <uv.h>

typedef struct weft__alarm {
    void (*ring)(void);
    int descriptor;
    uv_poll_t poll;
} weft__alarm;

/* Returns a libuv error. An open alarm is closed after its loop has closed its handles. */
int weft__alarm_open(weft__alarm *alarm, uv_loop_t *loop);
void weft__alarm_close(weft__alarm *alarm);

/* Replaces the time at which it rings. It takes no lock. */
void weft__alarm_set(weft__alarm *alarm, uint64_t deadline);
